# SPDX-License-Identifier: MIT
"""What callers write, checked and turned into what the library takes."""

import contextlib
import datetime
import errno
import io
import math
import operator
import os
import re
import reprlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Protocol, SupportsFloat, SupportsIndex, TypeAlias, TypedDict

from . import _core


class HasFileno(Protocol):
    def fileno(self) -> int: ...


class HasCudaStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class SpeaksCudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


Size: TypeAlias = SupportsIndex | str
Seconds: TypeAlias = SupportsFloat | datetime.timedelta
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
File: TypeAlias = SupportsIndex | HasFileno | Path
Device: TypeAlias = SupportsIndex | str | TorchDevice | None
Stream: TypeAlias = SupportsIndex | HasCudaStream | SpeaksCudaStream | None
Opts: TypeAlias = dict[str, int | bytes]

INT_MAX = 2**31 - 1
SIZE_MAX = 2**63 - 1
_DAY_MS = 24 * 3600 * 1000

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
# Their fileno() is that of the compressed file, whose bytes are not the ones that they read.
_DECOMPRESSORS = {"gzip", "bz2", "lzma", "compression"}
# Other libraries' keywords, with the one that does their job here.
_OUR_KEYWORDS = {"pin_memory": "cuda", "device": "cuda_device", "gpu": "cuda_device"}


class CudaOptions(TypedDict, total=False):
    """How memory is registered with CUDA."""

    cuda_device: Device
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
    grace: Seconds


class ReadOptions(TypedDict, total=False):
    """How a file is read."""

    io: Literal["auto", "buffered", "direct"]
    drop_cache: bool
    threads: int


def invalid(sentence: str) -> _core.InvalidError:
    return _core.InvalidError(errno.EINVAL, sentence)


def wrong_type(value: object, what: str, form: str) -> TypeError:
    return TypeError(f"{what} must be {form}, not {type(value).__name__}")


def number(value: Any, what: str, limit: int = INT_MAX, form: str = "a whole number") -> int:
    try:
        result = operator.index(value)
    except TypeError:
        raise wrong_type(value, what, form) from None
    if not 0 <= result <= limit:
        shown = result if result.bit_length() < 128 else "a far larger number"
        raise invalid(f"{what} must be from 0 to {limit}, not {shown}")
    return result


def size(value: Size, what: str) -> int:
    if type(value) is int and 0 <= value <= SIZE_MAX:
        return value
    if isinstance(value, str):
        value = _core.parse_size(text(value, what))
    form = "a whole number of bytes, such as 4096 or int(1e9), or a text such as '1.5G'"
    return number(value, what, SIZE_MAX, form)


def text(value: Path, what: str) -> bytes:
    try:
        result = os.fsencode(value)
    except UnicodeEncodeError as error:
        raise invalid(f"{what} cannot be encoded: {error.reason}") from None
    except TypeError:
        hint = " (for an open file, pass its name)" if hasattr(value, "fileno") else ""
        raise wrong_type(value, what, f"a str, bytes or os.PathLike{hint}") from None
    if b"\0" in result:
        raise invalid(f"{what} must not hold a NUL character")
    return result


def milliseconds(time: Seconds, what: str, limit: int = INT_MAX, endless: bool = False) -> int:
    """With `endless`, infinity gives FOREVER."""
    if isinstance(time, datetime.timedelta):
        time = time.total_seconds()
    # NumPy's timedelta64 would convert too, to a count of its own unit.
    if not hasattr(time, "__float__") or type(time).__name__ in ("timedelta64", "str_"):
        raise wrong_type(time, what, "a number of seconds or a datetime.timedelta")
    try:
        seconds = float(time)
    except OverflowError:
        seconds = math.nan
    if endless and seconds == math.inf:
        return _core.FOREVER
    if not 0 <= seconds * 1000 <= limit:
        other = ", or None for no limit" if endless else ""
        raise invalid(f"{what} must be from 0 to {limit // 1000} seconds{other}")
    return math.ceil(seconds * 1000)


def timeout(seconds: Seconds | None, what: str = "the timeout") -> int:
    if type(seconds) is int and not seconds:
        return 0
    return _core.FOREVER if seconds is None else milliseconds(seconds, what, endless=True)


def claim_timeout(seconds: Seconds | None) -> float | None:
    limit = timeout(seconds, "claim_timeout")
    if not limit:
        raise invalid("claim_timeout must be more than 0 seconds, or None for no limit")
    return None if limit == _core.FOREVER else limit / 1000


def _pointer(value: Any, what: str, form: str) -> int:
    # A tensor of one integer would otherwise pass for that integer.
    if hasattr(value, "data_ptr") or hasattr(value, "__cuda_array_interface__"):
        raise wrong_type(value, what, form)
    ctypes = sys.modules.get("ctypes")
    if ctypes and isinstance(value, ctypes.c_void_p):
        value = value.value or 0
    return number(value, what, 2**64 - 1, form)


def address(value: SupportsIndex) -> int:
    result = _pointer(value, "a device address", "a number, such as tensor.data_ptr()")
    if not result:
        raise invalid("a device address must not be 0")
    return result


def stream(value: Any) -> int:
    if value is None:
        return 0
    if hasattr(value, "cuda_stream"):  # torch.cuda.Stream
        value = value.cuda_stream
    elif hasattr(value, "__cuda_stream__"):  # NVIDIA's protocol: a version and a handle
        value = value.__cuda_stream__()[1]
    elif getattr(getattr(value, "device", None), "type", None) == "cuda":  # torch.Stream
        value = getattr(value, "native_handle", value)
    elif hasattr(value, "wait_event"):  # CuPy's
        value = getattr(value, "ptr", value)
    return _pointer(
        value, "a stream", "a CUDA stream, such as torch.cuda.current_stream(), or its number"
    )


def device(value: Any) -> int:
    """A GPU's number. "cuda" alone is PyTorch's current GPU, once it has one, and otherwise 0."""
    form = "a GPU's number, a text such as 'cuda:1', or a torch.device"
    if value is None:
        return 0
    if isinstance(getattr(value, "type", None), str):  # torch.device
        value = str(value)
    if not isinstance(value, str):
        # torch.cuda.device and CuPy's Device
        value = getattr(value, "idx", getattr(value, "id", value))
        return number(value, "cuda_device", form=form)
    if value == "cuda":
        cuda = sys.modules.get("torch.cuda")
        return int(cuda.current_device()) if cuda and cuda.is_initialized() else 0
    if named := re.fullmatch("cuda:([0-9]{1,9})", value):
        return int(named[1])
    raise invalid(f"cuda_device must be {form}, not {reprlib.repr(value)}")


def cuda(wanted: object) -> int:
    """The flag for cuda=. A device there would count as True, and pick the wrong GPU."""
    if wanted not in (True, False, None):
        raise invalid("cuda must be True or False; cuda_device= picks the GPU")
    return _core.CUDA if wanted else 0


@contextlib.contextmanager
def descriptor(file: Any) -> Iterator[int]:
    """That of an open file, or of a path, which is opened for the length of the block."""
    form = "a path, a descriptor, or an open file that is on a disk and not compressed"
    if isinstance(file, str | bytes | os.PathLike):
        # Opening a FIFO would otherwise wait for a writer, only to be refused.
        opened = os.open(os.fsdecode(text(file, "the path")), os.O_RDONLY | os.O_NONBLOCK)
        try:
            yield opened
        finally:
            os.close(opened)
        return
    if type(file).__module__.partition(".")[0] in _DECOMPRESSORS:
        raise wrong_type(file, "the file", form)
    if hasattr(file, "fileno"):
        try:
            fd = file.fileno()
        except (AttributeError, io.UnsupportedOperation):
            raise wrong_type(file, "the file", form) from None
        # What was written to it may still be in Python's buffer.
        if hasattr(file, "writable") and file.writable():
            file.flush()
    else:
        fd = file
    yield number(fd, "the file", form=form)


def flag(wanted: object, bit: int) -> int:
    return bit if wanted else 0


def name_of(names: Mapping[str, int], value: int) -> str:
    return next(name for name, known in names.items() if known == value)


def _choice(value: str, names: Mapping[str, int], what: str, others: str = "") -> int:
    if not isinstance(value, str) or value not in names:
        known = ", ".join(map(repr, names))
        raise invalid(f"{what} must be one of {known}{others}, not {reprlib.repr(value)}")
    return names[value]


def _given(options: Mapping[str, object], known: frozenset[str]) -> dict[str, Any]:
    """The options without those that are None, which stands for the default."""
    for name in options.keys() - known:
        ours = _OUR_KEYWORDS.get(name)
        hint = f"; use {ours}=" if ours and "cuda_device" in known else ""
        raise TypeError(f"unexpected keyword argument {name!r}{hint}")
    return {name: value for name, value in options.items() if value is not None}


def _pages(pages: Size | None) -> Opts:
    if pages is None:
        return {}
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
    return {
        "placement": placement,
        "node": number(node, "node", form="a number, 'gpu' or 'interleave'"),
    }


def cuda_opts(options: CudaOptions, known: frozenset[str] = CudaOptions.__optional_keys__) -> Opts:
    given = _given(options, known)
    return {
        "cuda_device": device(given.get("cuda_device")),
        "cuda_block": size(given.get("cuda_block", 0), "cuda_block"),
        "cuda_chunk": size(given.get("cuda_chunk", 0), "cuda_chunk"),
    }


def opts(options: Options, pages: Size, use_cuda: bool, flags: int = 0) -> Opts:
    given = _given(options, Options.__optional_keys__)
    result: Opts = {
        **cuda_opts(options, Options.__optional_keys__),
        **_pages(pages),
        **_placement(given.get("node"), given.get("require_node", False)),
        "flags": flags
        | cuda(use_cuda)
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


def idle_limit_ms(idle: Seconds | None) -> int:
    limit = _core.FOREVER if idle is None else milliseconds(idle, "idle", SIZE_MAX, endless=True)
    return 0 if limit == _core.FOREVER else max(limit, 1)


def trim_after_ms(time: Seconds | None) -> int:
    limit = _core.FOREVER if time is None else milliseconds(time, "trim_after", _DAY_MS, True)
    return 0 if limit == _core.FOREVER else max(limit, 1)


def read_opts(options: ReadOptions) -> Opts:
    given = _given(options, ReadOptions.__optional_keys__)
    return {
        "flags": flag(given.get("drop_cache"), _core.DROP_CACHE),
        "io": _choice(given.get("io", "auto"), _IO, "io"),
        "threads": number(given.get("threads", 0), "threads"),
    }
