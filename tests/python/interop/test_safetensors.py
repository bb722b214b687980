# SPDX-License-Identifier: MIT
import json
import random
import signal

import pytest
import safetensors.torch
import samples
import torch
from support import Child, wait_for
from tensors import describe, raw

import pinpool

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def assert_loads_as_the_package_does(path):
    ours, theirs = pinpool.torch.load_safetensors(path), safetensors.torch.load_file(path)
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert describe(ours[name]) == describe(theirs[name])


def write(path, header, data=b"", align=8):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + align % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.fixture
def path(tmp_path):
    weights = {str(dtype): (torch.rand(50, 50) * 9).to(dtype) for dtype in samples.DTYPES}
    weights |= {"empty": torch.empty(0, 3), "scalar é": torch.tensor(1.5), "w": torch.ones(5000)}
    safetensors.torch.save_file(weights, tmp_path / "model", metadata={"format": "pt"})
    return tmp_path / "model"


def test_every_dtype_loads_as_the_package_loads_it(path):
    assert_loads_as_the_package_does(path)


def test_a_real_model_loads_as_the_package_loads_it():
    hub = pytest.importorskip("huggingface_hub")
    try:
        model = hub.hf_hub_download(MODEL, "model.safetensors")
    except Exception as error:
        pytest.skip(f"cannot download {MODEL}: {type(error).__name__}")
    assert_loads_as_the_package_does(model)


ODD = {
    "no tensors": (b"{}", 0),
    "a repeated name": (b'{"t": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}, "t": @}', 8),
    "repeated metadata": (b'{"__metadata__": {"a": "b", "a": "c"}, "t": @}', 8),
    "null metadata": (b'\n {"__metadata__": null, "": @}', 8),
    "fields in an array": ({"t": ["F32", [2], [0, 8]]}, 8),
    "a dtype in an object": ({"t": entry({"F32": None}) | {"unknown": 1}}, 8),
    "100 dimensions": ({"t": entry(shape=[1] * 99 + [2])}, 8),
    "huge but empty": ({"t": entry(shape=[2**62, 0, 4], offsets=[0, 0])}, 0),
    "F4": ({"t": entry("F4", [2, 8])}, 8),
    **{
        code: ({"t": entry(code, [8 // size])}, 8)
        for size, codes in {
            1: ["F8_E4M3", "F8_E4M3FNUZ", "F8_E5M2", "F8_E5M2FNUZ", "F8_E8M0"],
            2: ["U16"],
            4: ["U32"],
            8: ["U64", "C64"],
        }.items()
        for code in codes
    },
}


@pytest.mark.parametrize("kind", ODD)
def test_an_odd_file_that_the_package_loads_is_loaded_alike(tmp_path, kind):
    header, size = ODD[kind]
    if isinstance(header, bytes):
        header = header.replace(b"@", json.dumps(entry()).encode())
    assert_loads_as_the_package_does(write(tmp_path / "odd", header, bytes(range(size))))


def test_a_misaligned_tensor_is_shared_and_usable(tmp_path):
    data = raw(torch.arange(1000.0))
    path = write(tmp_path / "odd", {"t": entry(shape=[1000], offsets=[0, 4000])}, data, 1)
    tensor = pinpool.torch.load_safetensors(path)["t"]
    assert (tensor.data_ptr() % 4, tensor.add_(1).sum()) == (1, 500500)


def test_tensors_are_views_of_the_one_shared_copy(path):
    weights = pinpool.torch.load_safetensors(path)
    writable = pinpool.load(path, writable=True)
    at = bytes(writable).index(raw(weights["w"]))
    writable[at : at + 4] = raw(torch.tensor(5.0))
    assert weights["w"][0] == 5


def test_a_write_neither_crashes_nor_reaches_anybody_else(path):
    def other(pipe):
        weights = pinpool.torch.load_safetensors(path)
        pipe.send(float(weights["w"].add_(2).sum()))

    ours = pinpool.torch.load_safetensors(path)
    ours["w"].mul_(2)
    assert Child(other).recv() == 15000
    assert (ours["w"].sum(), pinpool.torch.load_safetensors(path)["w"].sum()) == (10000, 5000)
    assert bytes(pinpool.load(path)) == path.read_bytes()


@pytest.mark.parametrize("written", [False, True])
def test_a_weight_crosses_processes_with_the_values_that_its_sender_sees(path, written):
    def other(pipe):
        tensor = pipe.recv()
        pipe.send((tensor.is_shared(), float(tensor.sum())))

    child = Child(other)
    tensor = pinpool.torch.load_safetensors(path)["w"]
    if written:
        tensor.numpy()[:] = 2
    child.send(tensor)
    assert child.recv() == (written, 10000 if written else 5000)


def test_without_copy_on_write_tensors_lie_in_the_protected_copy(path):
    def write_to_it(_):
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        tensor.zero_()

    tensor, buffer = (
        pinpool.torch.load_safetensors(path, copy_on_write=False)["w"],
        pinpool.load(path),
    )
    assert buffer.address < tensor.data_ptr() < buffer.address + len(buffer)
    child = Child(write_to_it)
    wait_for(lambda: child.process.exitcode == -signal.SIGSEGV)
    assert tensor.sum() == 5000


CORRUPT = {
    "not JSON": b"{nope",
    "header is not JSON": b"\xff\xfe",
    "not a JSON object": [],
    "not described": {"t": 1},
    "dtype": {"t": entry(dtype="F33")},
    "bad shape": {"t": entry(shape=[-2, -1])},
    r"bad shape \[True": {"t": entry(shape=[True, 2])},
    r"bad shape \[0": {"t": entry(shape=[0, 2**62, 2**62], offsets=[0, 0])},
    "bad data_offsets": {"t": entry(offsets=[0])},
    "needs 8 bytes": {"t": entry(offsets=[8, 0])},
    "overlaps": {"a": entry(), "b": entry()},
    "gap": {"t": entry(shape=[1], offsets=[4, 8])},
    "end at byte": {"t": entry(shape=[4], offsets=[0, 16])},
    "recursion": b"[" * 100_000,
}


@pytest.mark.parametrize("reason", CORRUPT)
def test_a_corrupt_header_is_an_error_that_says_why(tmp_path, reason):
    with pytest.raises(pinpool.InvalidError, match=f"bad' is not a valid .* file: .*{reason}"):
        pinpool.torch.load_safetensors(write(tmp_path / "bad", CORRUPT[reason], bytes(8)))


@pytest.mark.parametrize("data", [b"", b"short", b"version https://", bytes([9] + [0] * 7) + b"{}"])
def test_a_file_that_is_too_short_for_its_header_is_an_error(tmp_path, data):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(pinpool.InvalidError, match="bytes"):
        pinpool.torch.load_safetensors(tmp_path / "bad")


def test_a_damaged_header_is_refused_or_read_as_the_package_reads_it(tmp_path):
    header = {"a": entry(), "b": entry("I16", [2, 2], [8, 16])}
    good, rng = write(tmp_path / "good", header, bytes(range(16))).read_bytes(), random.Random(8)
    accepted = 0
    for number in range(200):
        data = bytearray(good)
        data[rng.randrange(len(good) - 16)] = rng.choice(b'0128-,"[]{} FI\x00')
        (path := tmp_path / str(number)).write_bytes(data)
        try:
            assert_loads_as_the_package_does(path)
            accepted += 1
        except pinpool.InvalidError:
            with pytest.raises(safetensors.SafetensorError):
                safetensors.torch.load_file(path)
    assert 0 < accepted < 200
