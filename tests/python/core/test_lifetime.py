# SPDX-License-Identifier: MIT
import ctypes
import itertools
import sys
import threading

import pytest
from support import Child, filled, is_mapped, noise, run_python, scribble, wait_for

import pinpool

DATA = noise(5000)
VIEWS = {
    "memoryview": memoryview,
    "view": pinpool.Buffer.view,
    "private_view": pinpool.Buffer.private_view,
    "ctypes": lambda buffer: (ctypes.c_char * len(buffer)).from_buffer(buffer),
}


@pytest.mark.parametrize("make", VIEWS.values(), ids=VIEWS)
def test_release_waits_for_the_last_view(pool, make):
    buffer = filled(pool, DATA)
    view = make(buffer)
    buffer.release()
    scribble(pool)
    assert bytes(view) == DATA
    del view
    assert pool.stats().buffers == 0


def test_a_view_survives_the_sending_and_claiming_of_its_buffer(pool):
    buffer = filled(pool, DATA)
    view = memoryview(buffer)
    pinpool.claim(buffer.send()).release()
    scribble(pool)
    assert view == DATA


def test_a_view_survives_any_order_of_letting_go():
    for order in itertools.permutations(["release", "close", "buffer", "pool"]):
        names = {"pool": pinpool.Pool("64K")}
        names["buffer"] = filled(names["pool"], DATA)
        view, address = memoryview(names["buffer"]), names["buffer"].address
        for step in order:
            if step in names:
                del names[step]
            elif owner := names.get({"release": "buffer", "close": "pool"}[step]):
                getattr(owner, step)()
                del owner
            assert view == DATA
        assert is_mapped(address)
        del view
        assert not is_mapped(address)


@pytest.mark.parametrize("tickets", ["none", "claimed", "unclaimed"])
def test_dropping_a_pool_runs_no_python_code_that_could_swallow_ctrl_c(tickets):
    pool, calls = pinpool.Pool("64K"), []
    address = pool.alloc(1).address
    ticket = None if tickets == "none" else filled(pool, DATA).send()
    if tickets == "claimed":
        pinpool.claim(ticket)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    del pool
    sys.setprofile(None)
    assert (calls, is_mapped(address)) == ([], tickets == "unclaimed")
    if tickets == "unclaimed":
        assert bytes(pinpool.claim(ticket)) == DATA
        wait_for(lambda: pinpool.flush() or not is_mapped(address))


def test_sends_without_a_pool_object_share_one_waiting_thread():
    before = len(sys._current_frames())
    buffer = pinpool.alloc(64)
    tickets = [buffer.send(keep=True) for _ in range(200)]
    wait_for(lambda: len(sys._current_frames()) <= before + 1)
    for ticket in tickets:
        ticket.revoke()
    wait_for(lambda: len(sys._current_frames()) <= before)


def test_a_forked_child_keeps_what_its_parent_releases(pool):
    def child(pipe):
        pipe.recv()
        pipe.send(bytes(held[0]))

    held = [memoryview(filled(pool, DATA))]
    other = Child(child)
    held.clear()
    scribble(pool)
    other.send()
    assert other.recv() == DATA
    other.join()
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_forked_child_cannot_release_for_its_parent(pool):
    buffer = filled(pool, DATA)
    Child(lambda _: (buffer.release(), scribble(pool), pool.close())).join()
    assert bytes(buffer) == DATA


def test_forking_while_threads_allocate_does_not_deadlock(pool):
    def churn():
        while not stop.is_set():
            pinpool.claim(pool.alloc(100).send())

    stop = threading.Event()
    threads = [threading.Thread(target=churn) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(10):
            Child(lambda _: pinpool.claim(pool.alloc(100).send())).join()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    wait_for(lambda: pool.stats().buffers == 0)


def test_views_work_to_the_end_of_the_interpreter():
    output = run_python("""
        import collections, itertools, os, threading, pinpool

        class Late:
            def __del__(self, write=os.write):
                write(1, self.view)

        pool = pinpool.Pool("2M")
        late = Late()
        late.cycle, late.view = late, memoryview(pool.alloc(4))
        late.view[:] = b"last"
        unclaimed = pool.alloc(1).send()
        churn = map(pool.alloc, itertools.repeat(64))
        threading.Thread(target=collections.deque, args=(churn, 1), daemon=True).start()
    """)
    assert output == "last"
