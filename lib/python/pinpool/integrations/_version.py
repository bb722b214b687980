# SPDX-License-Identifier: MIT
"""Tells the user when an adapter meets a version of its program that it was not tested with."""

from __future__ import annotations

import warnings
from importlib import metadata


def _installed(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def check(distribution: str, tested: str, found: str | None = None) -> None:
    """Warn unless the installed version, or `found` if it is given, is the tested one.

    A local suffix, as in 1.0.1+cu129, names a build of the same source and is ignored.
    """
    found = found or _installed(distribution)
    if found is None or found.partition("+")[0] != tested:
        warnings.warn(
            f"pinpool's adapter was tested with {distribution} {tested}, and this is "
            f"{found or 'an unknown version'}. Check that your results are the same without it.",
            RuntimeWarning,
            stacklevel=2,
        )
