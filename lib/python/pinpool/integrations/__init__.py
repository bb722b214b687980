# SPDX-License-Identifier: MIT
"""Adapters that put pinpool under other programs, one module for each program.

This package imports none of them, so a program is needed only by those who use its adapter.
"""

__all__: list[str] = []
