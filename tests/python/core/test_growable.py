# SPDX-License-Identifier: MIT
import copy
import errno

import pytest
from support import MIB, Child, fails_with, noise

import pinpool


def test_pieces_follow_each_other_at_an_address_that_never_moves():
    host = pinpool.Growable("1T", prewarm="2M")
    address = host.address
    assert (len(host), bytes(host)) == (0, b"")
    assert [host.extend(size) for size in (5, "3M", 7)] == [0, 5, 3 * MIB + 5]
    host[-7:] = b"the end"
    host.settle()
    assert (host.address, bytes(host)[-7:]) == (address, b"the end")


def test_the_maximum_is_an_error_that_changes_nothing():
    host = pinpool.Growable("4M")
    host.extend("3M")
    with fails_with(errno.EFBIG):
        host.extend("2M")
    assert len(host) == 3 * MIB


@pytest.mark.parametrize("view_of", [memoryview, lambda host: host.view(3 * MIB)])
def test_memory_under_a_view_is_never_given_back(view_of):
    host = pinpool.Growable("16M")
    host.extend("1M")
    below = host.view()
    host.extend("5M")
    view = view_of(host)
    for cut in (lambda: host.truncate("1M"), lambda: host.replace_last(1)):
        with fails_with(errno.EBUSY, "view"):
            cut()
    del view
    host.truncate("1M")
    host.release()
    below[-1] = 1
    assert below[-1] == 1


def test_the_last_piece_is_replaced_in_place():
    host = pinpool.Growable("16M")
    host.extend(10)
    host.extend(100)
    host[10:] = noise(100)
    assert host.replace_last("4M", zero=True) == 10
    assert host[10:120] == noise(100) + bytes(10)
    host.truncate(10)
    assert (host.replace_last(3), len(host)) == (0, 3)


def test_a_forked_child_keeps_the_parent_from_cutting_its_memory():
    host = pinpool.Growable("16M")
    host.extend("4M")
    child = Child(lambda pipe: (pipe.recv(), pipe.send(host[-1])))
    host[-1] = 9
    with fails_with(errno.EBUSY):
        host.truncate(0)
    child.send()
    assert child.recv() == 9
    child.join()
    host.truncate(0)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_the_same_pieces_and_bytes_of_its_own(duplicate):
    host = pinpool.Growable("8M")
    assert len(duplicate(host)) == 0
    host.extend(3), host.extend(2)
    host[:] = b"abcde"
    twin = duplicate(host)
    host[0] = 0
    host.truncate(0)
    assert (bytes(twin), twin.replace_last(9)) == (b"abcde", 3)
