# SPDX-License-Identifier: MIT
import contextlib
import errno
import os
import select
import signal
import threading
import time

import pytest
from support import MIB, PATIENCE, Child, fails_with, wait_for

import pinpool


@contextlib.contextmanager
def signals(handler):
    """Calls handler(frame) from a signal, every few milliseconds."""
    before = signal.signal(signal.SIGALRM, lambda _, frame: handler(frame))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def assert_ctrl_c_ends(function_name, call):
    def interrupt(frame):
        if frame.f_code.co_name == function_name:
            raise KeyboardInterrupt

    with signals(interrupt), pytest.raises(KeyboardInterrupt):
        call()


def holding_lock(pool):
    def hold(pipe):
        with pool.lock(3):
            pipe.send(pool.stats().member)
            pipe.recv()

    child = Child(hold)
    return child, child.recv()


@pytest.fixture
def full():
    pool = pinpool.Pool("64K")
    with pool.alloc("64K") as buffer:
        yield pool, buffer


def test_a_waiting_allocation_lets_other_threads_run(full):
    pool, buffer = full
    threading.Timer(0.05, buffer.release).start()
    assert len(pool.alloc(100, timeout=PATIENCE)) == 100


def block(pool):
    """Start a member of a memfd pool, and stop it while it holds the pool's mutex."""

    def churn(_pipe):
        while True:
            pool.alloc(0).release()

    def stopped_in_mutex():
        os.kill(child.process.pid, signal.SIGSTOP)
        os.waitpid(child.process.pid, os.WUNTRACED)
        try:
            pool.alloc(0, timeout=0.001)
        except pinpool.OutOfMemoryError:
            return True
        os.kill(child.process.pid, signal.SIGCONT)
        return False

    child = Child(churn)
    wait_for(stopped_in_mutex)
    return child


@pytest.fixture
def blocked():
    pool = pinpool.Pool("64K", backend="memfd")
    buffer = pool.alloc(64)
    child = block(pool)
    yield pool, buffer, child.process.pid
    child.kill()


def test_a_sender_closes_and_exits_beside_a_stopped_process():
    def send_and_exit(pipe):
        closed = pinpool.join(invitation)
        closed.alloc(64).send()
        pipe.send(None)
        pipe.recv()
        closed.close()

    pool = pinpool.Pool("64K", backend="memfd")
    invitation = pool.invite()
    sender = Child(send_and_exit)
    sender.recv()
    child = block(pool)
    sender.send()
    sender.join()
    child.kill()


def test_tickets_of_other_pools_expire_beside_a_stopped_process():
    pools = [pinpool.Pool("64K", backend="memfd", claim_timeout=t) for t in (3600, 0.01)]
    ticket = pools[0].alloc(64).send()
    child = block(pools[0])
    pools[1].alloc(64).send()
    wait_for(lambda: not pools[1].stats().tickets)
    child.kill()
    pinpool.claim(ticket)


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_timeout_names_a_stopped_process_however_many_signals_come(blocked, timeout):
    pool, _, pid = blocked
    named = pytest.raises(pinpool.OutOfMemoryError, match=f"PID {pid}, stopped")
    with signals(lambda _: None), named:
        pool.alloc(64, timeout=timeout)


def test_ctrl_c_ends_a_wait_for_a_stopped_process(blocked):
    pool, buffer, _ = blocked
    assert_ctrl_c_ends("alloc", lambda: pool.alloc(64, timeout=None))
    assert_ctrl_c_ends("stats", pool.stats)
    assert_ctrl_c_ends("send", buffer.send)


def test_fork_and_release_do_not_wait_for_a_stopped_process(blocked):
    pool, buffer, _ = blocked
    buffer[:4] = b"mine"
    assert Child(lambda pipe: pipe.send(bytes(buffer[:4]))).recv() == b"mine"
    buffer.release()
    pool.close()


def test_ctrl_c_ends_a_waiting_allocation(full):
    assert_ctrl_c_ends("alloc", lambda: full[0].alloc(100, timeout=None))


def test_harmless_signals_neither_end_nor_prolong_a_wait(full):
    start = time.monotonic()
    with signals(lambda _: None), fails_with(errno.ENOSPC):
        full[0].alloc(100, timeout=0.1)
    assert time.monotonic() - start >= 0.099


def test_ctrl_c_cancels_a_growth_and_leaves_the_pool_as_it_was():
    pool = pinpool.Pool("2M", "1G", pages="base", threads=1)
    assert_ctrl_c_ends("grow", lambda: pool.grow("1G"))
    assert pool.stats().size == 2 * MIB


@pytest.mark.parametrize("how", ["alloc", "grow", "extend", "name", "load"])
def test_a_handler_is_refused_the_lock_that_its_own_thread_holds(tmp_path, how):
    options = {"pages": "base", "threads": 1}
    other = pinpool.Pool("2M")
    with open(tmp_path / "file", "wb") as file:
        file.truncate(256 * MIB)

    def is_refused():
        """A signal may also come just outside the library's call, and then all is allowed."""
        pool, host = pinpool.Pool(max_size="1G", **options), pinpool.Growable("1G", **options)
        call, nested = {
            "alloc": (lambda: pool.alloc("256M"), lambda: pool.alloc("4M")),
            "grow": (lambda: pool.grow("256M"), lambda: pool.grow("4M")),
            "extend": (lambda: host.extend("256M"), lambda: host.extend("4M")),
            "name": (
                lambda: pinpool.Pool("256M", name="nested", **options),
                lambda: pinpool.Pool("4M", name="nested", **options),
            ),
            "load": (lambda: pinpool.load(tmp_path / "file", **options),) * 2,
        }[how]
        handling = threading.Lock()

        def nest(frame):
            if frame.f_code.co_name in (how, "__init__") and handling.acquire(blocking=False):
                other.alloc(1), pool.stats()
                nested()

        try:
            with signals(nest):
                call()
        except OSError as error:
            assert error.errno == errno.EDEADLK and "signal handler" in str(error)
            assert (len(pool.alloc(1)), host.extend(1)) == (1, 0)
            return True
        return False

    wait_for(is_refused)


@pytest.mark.parametrize("how", ["create", "name", "grow", "load"])
def test_another_thread_can_fork_while_memory_is_committed(tmp_path, how):
    """A commit takes the GIL to check for signals, and a fork takes the library's locks."""

    def fork_often():
        while not done.is_set():
            Child(lambda _: None).join()
        finished.set()

    (tmp_path / "file").write_bytes(bytes(4 * MIB))
    commit = {
        "create": lambda: pinpool.Pool("4M", pages="base"),
        "name": lambda: pinpool.Pool("4M", pages="base", name=str(time.monotonic())),
        "grow": lambda: pinpool.Pool(max_size="4M", pages="base").alloc("4M"),
        "load": lambda: (pinpool.load(tmp_path / "file"), pinpool.unload(tmp_path / "file")),
    }[how]
    done, deadline = threading.Event(), time.monotonic() + 0.2
    finished = threading.Event()
    threading.Thread(target=fork_often).start()
    try:
        while time.monotonic() < deadline:
            commit()
    finally:
        done.set()
    assert finished.wait(PATIENCE)


def test_locks_and_events_say_that_they_need_the_module():
    pool = pinpool.Pool("64K", backend="memfd")
    for call in (pool.lock, pool.heartbeat, pool.events):
        with fails_with(errno.EOPNOTSUPP, "module"):
            call()


def test_a_lock_tells_who_had_it_last(module, pool):
    with pool.lock(3) as first:
        with pool.lock(3) as nested:
            assert nested.already_held
        assert pool.members()[0].locks == 1
    second = pool.lock(3)
    pool.unlock(3)
    assert (first.previous, first.held_last, second.held_last) == (None, False, True)
    assert second.sequence == first.sequence + 1
    with pytest.raises(PermissionError):
        pool.unlock(3)


def test_a_held_lock_is_waited_for_until_its_holder_dies(module, pool):
    child, member = holding_lock(pool)
    with pytest.raises(TimeoutError, match="has held it"):
        pool.lock(3, timeout=0)
    with signals(lambda _: None), pytest.raises(TimeoutError):
        pool.lock(3, timeout=0.05)
    assert_ctrl_c_ends("lock", lambda: pool.lock(3))
    threading.Timer(0.05, child.process.kill).start()
    with pool.lock(3) as turn:
        assert (turn.holder_died, turn.previous) == (True, member)


def test_events_tell_a_death_with_its_status(module, pool):
    events = pool.events()
    with pytest.raises(TimeoutError):
        events.get(0)
    assert_ctrl_c_ends("get", events.get)
    child, member = holding_lock(pool)
    child.kill()
    assert select.select([events], [], [], PATIENCE)[0]
    joined, died = next(events), events.get(PATIENCE)
    assert (joined.change, joined.member, died.change) == ("joined", member, "died")
    assert (died.pid, os.WTERMSIG(died.status)) == (child.process.pid, signal.SIGKILL)


def test_a_heartbeat_resets_the_members_age(module, pool):
    wait_for(lambda: pool.members()[0].heartbeat_age > 0.2)
    assert pool.members()[0].has_heartbeat is False
    wait_for(lambda: pool.heartbeat() or pool.members()[0].heartbeat_age < 0.2)
    assert pool.members()[0].has_heartbeat is True
