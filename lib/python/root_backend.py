# SPDX-License-Identifier: MIT
"""The build back end of setuptools, run in the repository's root."""

import os
from pathlib import Path

from setuptools.build_meta import build_sdist, build_wheel

__all__ = ["build_sdist", "build_wheel"]

os.chdir(Path(__file__).resolve().parents[2])
