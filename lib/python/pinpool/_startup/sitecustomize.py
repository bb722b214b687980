# SPDX-License-Identifier: MIT
"""Python imports this as it starts, in every process under "python -m pinpool run".

It imports neither PyTorch nor pinpool until the program imports PyTorch, because
programs set variables such as OMP_NUM_THREADS before they do that.
"""

from __future__ import annotations

import atexit
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

# Set by __main__.py: "pool" or "baseline", and the id of the first process.
_MODE, _, _FIRST_PID = os.environ.get("PINPOOL_RUN", "").partition(" ")
_DATALOADER = "torch.utils.data.dataloader"


class _Finder:
    """Has _adopt() called when PyTorch's dataloader module has been imported."""

    searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != _DATALOADER or self.searching:
            return None
        try:
            self.searching = True
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            vars(spec.loader)["exec_module"] = _then_adopt(spec.loader.exec_module)
        return spec


def _then_adopt(execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def execute_and_adopt(module: ModuleType) -> None:
        execute(module)
        if module.__name__ == _DATALOADER:
            _adopt(module)

    return execute_and_adopt


def _adopt(module: ModuleType) -> None:
    try:
        from pinpool import _loaders
    except ImportError as error:
        # The program has started a Python of another environment.
        print(f"pinpool: {sys.executable} runs without pinpool: {error}", file=sys.stderr)
    else:
        _loaders.adopt(module, measure_only=_MODE == "baseline")


def _say_if_idle() -> None:
    loaders = sys.modules.get("pinpool._loaders")
    if str(os.getpid()) == _FIRST_PID and not (loaders and loaders.has_tallies()):
        print("pinpool: the program's first process read from no DataLoader", file=sys.stderr)


def _import_the_hidden_module() -> None:
    """This file stands in front of the sitecustomize that the installation may have."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = this


if _MODE:
    sys.meta_path.insert(0, _Finder())
    atexit.register(_say_if_idle)
    if _DATALOADER in sys.modules:  # A .pth file has imported PyTorch already.
        _adopt(sys.modules[_DATALOADER])
_import_the_hidden_module()
