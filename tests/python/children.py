# SPDX-License-Identifier: MIT
"""What spawned processes run. Kept apart so that they need not import pytest."""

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
