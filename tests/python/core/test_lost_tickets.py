# SPDX-License-Identifier: MIT
"""Buffers in messages that never arrive come back, and those in slow ones do not."""

import _thread
import concurrent.futures
import gc
import io
import multiprocessing
import os
import pickle
import signal
import threading
import time
from multiprocessing.reduction import ForkingPickler

import pytest
from children import OnLoad, die, read_all, send_and_stay
from support import FORK, PATIENCE, Child, filled, scribble, wait_for

import pinpool

GRACE = 0.05
# Long enough for the watch to have revoked a ticket, if it were going to.
SLOW = 0.5


@pytest.fixture
def pool():
    with pinpool.Pool("1M", grace=GRACE) as made:
        yield made


def wait_until_empty(pool):
    wait_for(lambda: (pool.stats().buffers, pool.stats().tickets) == (0, 0))


class Channel:
    """One interface over a queue or a pipe of either direction."""

    def __init__(self, kind):
        if "Queue" in kind:
            queue = getattr(FORK, kind)()
            self.put, self.get, self.ends = queue.put, queue.get, [queue]
            self.reader = queue._reader
        else:
            self.reader, writer = FORK.Pipe(duplex=kind == "socket")
            self.put, self.get, self.ends = writer.send, self.reader.recv, [writer, self.reader]

    def close(self):
        for end in self.ends:
            end.close()
            time.sleep(0.1 * (len(self.ends) - 1))


@pytest.fixture(params=["socket", "pipe", "Queue", "SimpleQueue"])
def channel(request):
    return Channel(request.param)


def test_messages_to_a_killed_consumer_come_back(pool, channel):
    consumer = Child(lambda pipe: (channel.get(), pipe.send(None), pipe.recv()))
    for _ in range(3):
        channel.put(pool.alloc(100))
    consumer.recv()
    wait_for(lambda: pool.stats().tickets == 2)
    consumer.kill()
    channel.close()
    wait_until_empty(pool)


def test_the_watch_works_even_if_its_thread_runs_before_its_starter_goes_on(pool):
    def in_a_new_process(pipe):
        start = _thread.start_new_thread
        _thread.start_new_thread = lambda *arguments: (start(*arguments), time.sleep(0.1))
        reader, writer = FORK.Pipe()
        writer.send(pool.alloc(100))
        reader.close()
        pipe.send(None)
        pipe.recv()

    sender = Child(in_a_new_process)
    sender.recv()
    wait_until_empty(pool)


@pytest.mark.parametrize("duplex", [True, False])
@pytest.mark.parametrize("has_read", [True, False])
def test_the_producer_need_not_close_its_end(pool, duplex, has_read):
    reader, writer = FORK.Pipe(duplex)
    consumer = Child(lambda pipe: (has_read and reader.recv_bytes(), pipe.send(None), pipe.recv()))
    reader.close()
    writer.send([pool.alloc(100), pool])
    consumer.recv()
    time.sleep(SLOW)
    assert pool.stats().tickets == 2
    consumer.kill()
    wait_until_empty(pool)


def test_a_consumer_killed_while_unpickling_leaves_the_channel_usable(pool, channel):
    consumer = Child(lambda _: channel.get())
    channel.put([OnLoad(die), pool.alloc(100), pool])
    channel.put(filled(pool, b"next"))
    consumer.process.join(PATIENCE)
    assert consumer.process.exitcode == -signal.SIGKILL
    wait_for(lambda: (pool.stats().buffers, pool.stats().tickets) == (1, 1))
    time.sleep(SLOW)
    assert bytes(channel.get()) == b"next"


def test_bytes_that_a_killed_consumer_read_come_back_with_the_channel(pool, channel):
    consumer = Child(lambda _: (channel.reader.recv_bytes(), die()))
    channel.put(pool.alloc(100))
    consumer.process.join(PATIENCE)
    assert pool.stats().tickets == 1
    # The reading end goes first, as the watch ends if it could only delay the end of the file.
    channel.ends.reverse()
    channel.close()
    wait_until_empty(pool)


def test_a_message_that_cannot_be_unpickled_holds_nothing(pool, channel):
    channel.put([pool.alloc(1), OnLoad(int, "x"), pool.alloc(1), pool])
    with pytest.raises(ValueError, match="invalid literal"):
        channel.get()
    wait_until_empty(pool)


def test_a_slow_consumer_loses_nothing(pool, channel):
    def consume(pipe):
        pipe.recv()
        first = channel.get()
        raw = channel.reader.recv_bytes()
        time.sleep(SLOW)
        pipe.send([bytes(first[1]), bytes(pickle.loads(raw)), bytes(channel.get())])

    consumer = Child(consume)
    channel.put([OnLoad(time.sleep, SLOW), filled(pool, b"one")])
    channel.put(filled(pool, b"two"))
    channel.put(filled(pool, b"three"))
    wait_for(lambda: pool.stats().tickets == 3)
    channel.close()
    time.sleep(SLOW)
    scribble(pool)
    consumer.send()
    assert consumer.recv() == [b"one", b"two", b"three"]


@pytest.mark.parametrize("duplex", [True, False])
def test_a_reader_still_sees_the_end_of_the_file(pool, duplex):
    reader, writer = FORK.Pipe(duplex)
    writer.send(filled(pool, b"last"))
    # A child that is forked now must not keep the watch's descriptor open.
    bystander = Child(lambda pipe: (writer.close(), pipe.send(None), pipe.recv()))
    bystander.recv()
    writer.close()
    raw = reader.recv_bytes()
    with pytest.raises(EOFError):
        reader.recv_bytes()
    time.sleep(SLOW)
    assert bytes(pickle.loads(raw)) == b"last"


def test_a_peer_that_writes_to_a_closed_connection_is_not_left_blocked(pool):
    ours, theirs = FORK.Pipe()
    ours.send(pool.alloc(1))
    ours.close()
    with pytest.raises(OSError):
        theirs.send_bytes(bytes(8 << 20))


def test_the_watch_leaves_no_thread_or_descriptor(pool):
    def counts(pipe):
        def count():
            return [len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd")]

        reader, writer = FORK.Pipe()
        pool.stats()
        before = count()
        for _ in range(100):
            writer.send(pool.alloc(1))
        assert count() == [before[0] + 1, before[1] + 1]
        for _ in range(100):
            reader.recv()
        wait_for(lambda: count() == before)

    Child(counts).join()


@pytest.mark.parametrize("kind", ["socket", "SimpleQueue"])
def test_failed_pickling_takes_its_tickets_back_at_once(kind):
    pool, channel = pinpool.Pool("1M"), Channel(kind)
    kept = filled(pool, b"kept")
    with pytest.raises(TypeError, match="pickle"):
        channel.put([kept, pool, pool.alloc(1), threading.Lock(), kept])
    assert pool.stats().tickets == 0
    channel.put(kept)
    assert bytes(channel.get()) == b"kept"


def test_failed_pickling_in_a_queue_s_thread_takes_its_tickets_back(pool, capfd):
    queue = FORK.Queue()
    queue.put([pool.alloc(1), threading.Lock()])
    queue.put("after")
    assert queue.get(timeout=PATIENCE) == "after"
    assert "cannot pickle" in capfd.readouterr().err
    wait_until_empty(pool)


def test_a_failed_message_spares_one_that_was_sent_while_pickling_it(pool):
    class Chatty:
        def __reduce__(self):
            writer.send(filled(pool, b"inner"))
            raise KeyboardInterrupt

    reader, writer = FORK.Pipe()
    with pytest.raises(KeyboardInterrupt):
        writer.send([pool.alloc(1), Chatty()])
    assert pool.stats().tickets == 1
    assert bytes(reader.recv()) == b"inner"


def test_a_failed_write_takes_its_tickets_back_at_once():
    pool, queue = pinpool.Pool("1M"), FORK.SimpleQueue()
    reader, writer = FORK.Pipe()
    reader.close()
    queue.close()
    for put in (writer.send, queue.put):
        with pytest.raises(OSError):
            put(pool.alloc(1))
        assert pool.stats().tickets == 0


def test_a_pickle_that_was_kept_is_not_taken_for_another_message(pool):
    kept = bytes(ForkingPickler.dumps(filled(pool, b"kept")))
    reader, writer = FORK.Pipe()
    reader.close()
    with pytest.raises(BrokenPipeError):
        writer.send_bytes(b"something else")
    assert bytes(pickle.loads(kept)) == b"kept"


@pytest.mark.parametrize("loads", [pickle.loads, pickle._loads])
@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_message_keeps_its_shape_in_every_protocol(pool, protocol, loads):
    buffer, shared = filled(pool, b"same"), ["x" * 100_000]
    message = ForkingPickler.dumps((shared, buffer, pool, buffer, shared), protocol)
    del buffer
    got = loads(bytes(message))
    assert got[0] is got[4] and got[0] == shared and got[1] is got[3]
    assert (bytes(got[1]), got[2].stats().id) == (b"same", pool.stats().id)
    with pytest.raises(OSError, match="already"):
        loads(bytes(message))
    del got
    wait_until_empty(pool)


def test_a_pickler_that_is_used_directly_is_followed_too(pool):
    reader, writer = FORK.Pipe()
    for data in (b"read", b"lost"):
        file = io.BytesIO()
        ForkingPickler(file).dump(filled(pool, data))
        writer.send_bytes(file.getvalue())
    assert bytes(reader.recv()) == b"read"
    reader.close()
    wait_until_empty(pool)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_arguments_of_a_process_that_dies_as_it_starts_come_back(pool, method):
    context = multiprocessing.get_context(method)
    process = context.Process(target=print, args=(OnLoad(die), pool.alloc(1), pool))
    process.start()
    process.join(PATIENCE)
    process.close()
    wait_until_empty(pool)
    with pytest.raises(TypeError, match="pickle"):
        context.Process(target=print, args=(pool.alloc(1), threading.Lock())).start()
    assert pool.stats().tickets == 0


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_process_that_starts_slowly_gets_its_arguments(pool, method):
    slow = OnLoad(time.sleep, SLOW)
    context = multiprocessing.get_context(method)
    assert Child(read_all, slow, filled(pool, b"late"), context=context).recv() == [b"late"]


def test_a_process_pool_loses_nothing_to_killed_workers_or_bad_tasks(pool):
    with FORK.Pool(1) as workers:
        workers.apply_async(len, [[OnLoad(die), pool.alloc(100)]])
        workers.apply_async(time.sleep, [SLOW])
        assert workers.apply(bytes, [filled(pool, b"waited")]) == b"waited"
        with pytest.raises(TypeError, match="pickle"):
            workers.apply(len, [[pool.alloc(100), threading.Lock()]])
        wait_for(lambda: pool.stats().tickets == 0)
        workers.apply_async(time.sleep, [PATIENCE])
        for _ in range(3):
            workers.apply_async(len, [pool.alloc(100)])
        wait_for(lambda: pool.stats().tickets == 3)
    # Unfinished tasks refer to their pool in a cycle, which keeps its pipes open.
    del workers
    gc.collect()
    wait_until_empty(pool)


def test_an_executor_that_breaks_loses_nothing(pool):
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as executor:
        bad = executor.submit(len, [pool.alloc(100), threading.Lock()])
        assert isinstance(bad.exception(PATIENCE), TypeError)
        assert pool.stats().tickets == 0
        pid = executor.submit(os.getpid).result(PATIENCE)
        executor.submit(time.sleep, PATIENCE)
        waiting = executor.submit(len, pool.alloc(100))
        wait_for(lambda: pool.stats().tickets == 1)
        os.kill(pid, signal.SIGKILL)
        assert isinstance(waiting.exception(PATIENCE), concurrent.futures.BrokenExecutor)
    wait_for(lambda: pool.stats().tickets == 0)


def test_a_claim_timeout_takes_back_what_could_still_be_read():
    pool, queue = pinpool.Pool("1M", claim_timeout=0.1), FORK.SimpleQueue()
    queue.put(pool.alloc(1))
    by_hand = pool.alloc(1).send()
    wait_until_empty(pool)
    for claim in (queue.get, lambda: pinpool.claim(by_hand)):
        with pytest.raises(OSError, match="revoked"):
            claim()


def test_a_claim_timeout_spares_what_is_claimed_in_time():
    pool = pinpool.Pool("1M", claim_timeout=PATIENCE, grace=GRACE)
    ticket = filled(pool, b"soon").send()
    time.sleep(SLOW)
    assert bytes(pinpool.claim(ticket)) == b"soon"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_claim_timeout_goes_with_the_pool_to_other_processes(method):
    pool = pinpool.Pool("1M", claim_timeout=0.1)
    child = Child(send_and_stay, pool, context=multiprocessing.get_context(method))
    assert child.pipe.poll(PATIENCE)
    wait_until_empty(pool)
    assert child.process.is_alive()
