# SPDX-License-Identifier: MIT
"""A program on a pseudo-terminal."""

import fcntl
import os
import re
import select
import struct
import termios

from harness import TIMEOUT, cleanup, start


class Terminal:
    def __init__(self, *argv, rows=24, columns=80):
        self.master, self.slave = os.openpty()
        cleanup.callback(os.close, self.master)
        cleanup.callback(os.close, self.slave)
        self.resize(rows, columns)
        self.unread = ""
        self.process = start(
            *argv,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def echoes(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)

    def expect(self, pattern):
        """Returns the output up to the end of the match."""
        while not (match := re.search(pattern, self.unread)):
            ready = select.select([self.master], [], [], TIMEOUT)[0]
            assert ready, f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        text, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return text

    def finish(self):
        """Returns the rest of the output of a program that must succeed."""
        assert self.process.wait(TIMEOUT) == 0
        os.write(self.slave, b"<end>")
        return self.expect("<end>").removesuffix("<end>")
