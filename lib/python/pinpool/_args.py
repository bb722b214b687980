# SPDX-License-Identifier: MIT
"""What callers write, checked and turned into what the library takes."""

import errno
import math
import operator
import os
import reprlib
from collections.abc import Mapping
from typing import Literal, Protocol, SupportsIndex, TypeAlias, TypedDict

from . import _core


class HasFileno(Protocol):
    def fileno(self) -> int: ...


class HasCudaStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


Size: TypeAlias = SupportsIndex | str
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
File: TypeAlias = int | HasFileno
Stream: TypeAlias = int | HasCudaStream | None
Opts: TypeAlias = dict[str, int | bytes]

INT_MAX = 2**31 - 1
SIZE_MAX = 2**63 - 1

BACKENDS = {
    "auto": _core.BACKEND_AUTO,
    "module": _core.BACKEND_MODULE,
    "memfd": _core.BACKEND_MEMFD,
}
PAGES = {
    "auto": _core.PAGES_AUTO,
    "thp": _core.PAGES_THP,
    "hugetlb": _core.PAGES_HUGETLB,
    "base": _core.PAGES_BASE,
}
_IO = {"auto": _core.IO_AUTO, "buffered": _core.IO_BUFFERED, "direct": _core.IO_DIRECT}
_NODES = {"gpu": _core.PLACE_PREFER, "interleave": _core.PLACE_INTERLEAVE}


class CudaOptions(TypedDict, total=False):
    """How memory is registered with CUDA."""

    cuda_device: int
    cuda_block: Size
    cuda_chunk: Size


class Options(CudaOptions, total=False):
    """What new memory is made of."""

    require_pages: bool
    node: int | Literal["gpu", "interleave"] | None
    require_node: bool
    backend: Literal["auto", "module", "memfd"]
    threads: int
    title: str
    grace: float


class ReadOptions(TypedDict, total=False):
    """How a file is read."""

    io: Literal["auto", "buffered", "direct"]
    drop_cache: bool
    threads: int


def invalid(sentence: str) -> _core.InvalidError:
    return _core.InvalidError(errno.EINVAL, sentence)


def number(value: SupportsIndex, what: str, limit: int = INT_MAX) -> int:
    result = operator.index(value)
    if not 0 <= result <= limit:
        shown = result if result.bit_length() < 128 else "a far larger number"
        raise invalid(f"{what} must be from 0 to {limit}, not {shown}")
    return result


def size(value: Size, what: str) -> int:
    if isinstance(value, str):
        value = _core.parse_size(text(value, what))
    return number(value, what, SIZE_MAX)


def text(value: Path, what: str) -> bytes:
    try:
        result = os.fsencode(value)
    except UnicodeEncodeError as error:
        raise invalid(f"{what} cannot be encoded: {error.reason}") from None
    if b"\0" in result:
        raise invalid(f"{what} must not hold a NUL character")
    return result


def milliseconds(seconds: float, what: str, limit: int = INT_MAX) -> int:
    if not 0 <= seconds * 1000 <= limit:
        raise invalid(f"{what} must be from 0 to {limit // 1000} seconds")
    return math.ceil(seconds * 1000)


def timeout(seconds: float | None, what: str = "the timeout") -> int:
    if seconds is None or seconds == math.inf:
        return _core.FOREVER
    return milliseconds(seconds, what)


def claim_timeout(seconds: float | None) -> float | None:
    limit = timeout(seconds, "claim_timeout")
    if not limit:
        raise invalid("claim_timeout must be more than 0 seconds, or None for no limit")
    return None if limit == _core.FOREVER else limit / 1000


def address(value: int) -> int:
    if not number(value, "a device address", 2**64 - 1):
        raise invalid("a device address must not be 0")
    return value


def stream(value: Stream) -> int:
    if value is None:
        return 0
    return number(value if isinstance(value, int) else value.cuda_stream, "a stream", 2**64 - 1)


def descriptor(file: File) -> int:
    if not isinstance(file, int) and not hasattr(file, "fileno"):
        raise TypeError(f"expected an open file or a descriptor, not {type(file).__name__}")
    return number(file if isinstance(file, int) else file.fileno(), "a descriptor")


def flag(wanted: object, bit: int) -> int:
    return bit if wanted else 0


def name_of(names: Mapping[str, int], value: int) -> str:
    return next(name for name, known in names.items() if known == value)


def _choice(value: str, names: Mapping[str, int], what: str, others: str = "") -> int:
    if value not in names:
        known = ", ".join(map(repr, names))
        raise invalid(f"{what} must be one of {known}{others}, not {reprlib.repr(value)}")
    return names[value]


def _refuse_unknown(given: Mapping[str, object], known: frozenset[str]) -> None:
    for name in given.keys() - known:
        raise TypeError(f"unexpected keyword argument {name!r}")


def _pages(pages: Size) -> Opts:
    if isinstance(pages, str) and not pages.lstrip()[:1].isdigit():
        name = pages.strip().lower()
        return {"pages": _choice(name, PAGES, "pages", " or a page size such as '2M'")}
    page_size = size(pages, "the page size")
    if page_size == os.sysconf("SC_PAGE_SIZE"):
        return {"pages": _core.PAGES_BASE}
    if not page_size:
        raise invalid("the page size must not be 0")
    return {"pages": _core.PAGES_HUGETLB, "page_size": page_size}


def _placement(node: int | str | None, required: bool) -> Opts:
    if required and node in (None, "interleave"):
        raise invalid("require_node needs node= to be a number or 'gpu'")
    if node is None:
        return {}
    placement = _core.PLACE_REQUIRE if required else _core.PLACE_PREFER
    if isinstance(node, str):
        named = _choice(node, _NODES, "node", " or a number")
        return {"placement": placement if required else named}
    return {"placement": placement, "node": number(node, "node")}


def cuda_opts(given: CudaOptions, known: frozenset[str] = CudaOptions.__optional_keys__) -> Opts:
    _refuse_unknown(given, known)
    return {
        "cuda_device": number(given.get("cuda_device", 0), "cuda_device"),
        "cuda_block": size(given.get("cuda_block", 0), "cuda_block"),
        "cuda_chunk": size(given.get("cuda_chunk", 0), "cuda_chunk"),
    }


def opts(given: Options, pages: Size, cuda: bool, flags: int = 0) -> Opts:
    if cuda not in (True, False):
        raise invalid("cuda must be True or False; cuda_device= picks the GPU")
    result: Opts = {
        **cuda_opts(given, Options.__optional_keys__),
        **_pages(pages),
        **_placement(given.get("node"), given.get("require_node", False)),
        "flags": flags
        | flag(cuda, _core.CUDA)
        | flag(given.get("require_pages"), _core.REQUIRE_PAGES)
        | flag(given.get("node") == "gpu", _core.NEAR_GPU),
        "backend": _choice(given.get("backend", "auto"), BACKENDS, "backend"),
        "threads": number(given.get("threads", 0), "threads"),
    }
    if "grace" in given:
        # To the library, zero means the default.
        result["grace_ms"] = max(milliseconds(given["grace"], "grace"), 1)
    if "title" in given:
        result["title"] = text(given["title"], "the title")
    return result


def idle_limit_ms(idle: float | None) -> int:
    return 0 if idle is None else max(milliseconds(idle, "idle", SIZE_MAX), 1)


def read_opts(given: ReadOptions) -> Opts:
    _refuse_unknown(given, ReadOptions.__optional_keys__)
    return {
        "flags": flag(given.get("drop_cache"), _core.DROP_CACHE),
        "io": _choice(given.get("io", "auto"), _IO, "io"),
        "threads": number(given.get("threads", 0), "threads"),
    }
