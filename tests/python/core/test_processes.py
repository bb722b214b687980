# SPDX-License-Identifier: MIT
import multiprocessing
import multiprocessing.util
import time
import types
from multiprocessing.reduction import ForkingPickler

import pytest
from children import answer_in_pool, make_and_queue
from support import FORK, PATIENCE, Child, filled, is_mapped, wait_for

import pinpool


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_and_buffers_cross_processes_without_a_copy(pool, method):
    child = Child(answer_in_pool, pool, context=multiprocessing.get_context(method))
    with filled(pool, b"ping") as buffer:
        child.send(buffer)
        answer = child.recv()
        assert (bytes(buffer), bytes(answer)) == (b"seen", b"pong")
    child.join()
    answer.release()
    wait_for(lambda: (pool.stats().buffers, pool.stats().tickets) == (0, 0))


def test_a_queued_buffer_outlives_its_sender(pool):
    queue = FORK.Queue()
    Child(lambda _: queue.put(filled(pool, b"posthumous"))).join()
    assert bytes(queue.get(timeout=PATIENCE)) == b"posthumous"
    assert pool.stats().buffers == 0


@pytest.mark.parametrize(
    "what, method", [("pool", "fork"), ("buffer", "fork"), ("buffer", "spawn")]
)
def test_a_senders_own_pool_survives_its_exit(what, method):
    context = multiprocessing.get_context(method)
    queue = context.Queue()
    child = context.Process(target=make_and_queue, args=(queue, what))
    child.start()
    wait_for(lambda: not queue.empty())
    # Time enough to exit, which on memfd the child puts off instead.
    child.join(0.3)
    received = queue.get()
    child.join()
    assert bytes(received.lookup("x") if what == "pool" else received) == b"mine"


def test_senders_that_exit_together_do_not_count_on_each_other(tmp_path):
    def load_and_send(pipe):
        def hold_exit(seconds):
            """Keeps each a member until both have decided whether to wait."""
            if not decided:
                decided.append(True)
                barrier.wait(PATIENCE)
            time.sleep(seconds)

        decided = []
        kept = []
        multiprocessing.util.Finalize(None, hold_exit, [0], exitpriority=-20)
        kept.append(pinpool.load(tmp_path / "file"))
        pipe.send(kept[0])
        loaded.wait(PATIENCE)
        pinpool._sender.time = types.SimpleNamespace(monotonic=time.monotonic, sleep=hold_exit)

    (tmp_path / "file").write_bytes(b"both")
    loaded, barrier = FORK.Barrier(2), FORK.Barrier(3)
    children = [Child(load_and_send) for _ in range(2)]
    barrier.wait(PATIENCE)
    for child in children:
        child.process.join(0.3)
    assert [bytes(child.recv()) for child in children] == [b"both"] * 2
    for child in children:
        child.join()


@pytest.mark.parametrize("what", ["pool", "buffer"])
def test_what_a_living_sender_dropped_waits_past_the_grace_and_then_goes(what):
    pool = pinpool.Pool("64K", grace=0.001)
    buffer = filled(pool, b"mine")
    buffer.label("x")
    address = buffer.address
    message = ForkingPickler.dumps(pool if what == "pool" else buffer)
    del pool, buffer
    time.sleep(0.2)
    received = ForkingPickler.loads(message)
    assert bytes(received.lookup("x") if what == "pool" else received) == b"mine"
    del received
    wait_for(lambda: pinpool.flush() or not is_mapped(address))


def test_an_unread_message_comes_back_after_the_grace():
    pool = pinpool.Pool("64K", grace=0.05)
    Child(lambda pipe: pipe.send(pool.alloc(100))).join()
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_killed_process_holds_nothing(pool):
    def hold(pipe):
        with pool.alloc(100):
            pipe.send(None)
            pipe.recv()

    child = Child(hold)
    child.recv()
    assert {member.pid: member.buffers for member in pool.members()}[child.process.pid] == 1
    child.kill()
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_read_only_ticket_gives_a_read_only_buffer():
    def reader(pipe):
        buffer = pinpool.claim(pipe.recv())
        with pytest.raises(TypeError):
            buffer[0] = 1
        pipe.send((buffer.read_only, bytes(buffer)))

    child = Child(reader)
    pool = pinpool.Pool("64K")
    child.send(filled(pool, b"look").send(read_only=True))
    assert child.recv() == (True, b"look")
    child.join()


def test_an_addressed_ticket_is_for_its_member_alone(pool):
    def addressee(pipe):
        pipe.send(pool.stats().member)
        pipe.send(bytes(pinpool.claim(pipe.recv())))

    child = Child(addressee)
    ticket = filled(pool, b"yours").send(to=child.recv())
    with pytest.raises(PermissionError):
        pinpool.claim(ticket)
    child.send(ticket)
    assert child.recv() == b"yours"
