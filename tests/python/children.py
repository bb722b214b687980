# SPDX-License-Identifier: MIT
"""What spawned processes run. Kept apart so that they need not import pytest."""

import os
import signal

import pinpool


def answer_in_pool(pipe, pool):
    pipe.recv()[:] = b"seen"
    answer = pool.alloc(4)
    answer[:] = b"pong"
    pipe.send(answer)


def make_and_queue(queue, what):
    pool = pinpool.Pool("64K")
    buffer = pool.alloc(4)
    buffer[:] = b"mine"
    buffer.label("x")
    queue.put(pool if what == "pool" else buffer)


class OnLoad:
    """Calls function(*args) in the process that unpickles it."""

    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def read_all(pipe, *items):
    pipe.send([bytes(item) for item in items if item is not None])


def send_and_stay(pipe, pool):
    pipe.send(pool.alloc(1))
    pipe.recv()


def read_cache(pipe):
    cache, block = pipe.recv(), pipe.recv()
    pipe.send((cache.tag, bytes(cache.get("a")), bytes(block), block.read_only))
