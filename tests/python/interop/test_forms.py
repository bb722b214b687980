# SPDX-License-Identifier: MIT
"""Arguments in the forms that NumPy and PyTorch take, compared with what those make of them."""

import array

import numpy
import pytest
import torch

import pinpool
from pinpool.torch import as_tensor, empty, to_device

SHAPES = [
    6,
    (),
    [2, 0],
    range(2, 4),
    array.array("i", [2, 3]),
    torch.Size([2, 3]),
    numpy.int64(6),
    numpy.array(6),
    numpy.array([2, 3]),
    numpy.array([200, 200], dtype=numpy.uint8),
    (numpy.uint8(200), numpy.uint8(200)),
    torch.tensor(6),
    torch.tensor([6]),
    [torch.tensor(2), 3],
]


@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_a_shape_means_what_it_does_to_numpy(pool, shape):
    expected = numpy.empty(shape).shape
    assert empty(shape, pool=pool).shape == expected
    assert as_tensor(pool.alloc("64K"), shape).shape == expected


def test_a_shape_can_be_written_as_for_torch_empty(pool):
    for args, keywords in [
        ((2, 3), {}),
        ((3, 0), {}),
        ((2, 3, numpy.int32(4), 5), {"dtype": torch.int8}),
        ((), {"size": (2, 3)}),
    ]:
        ours, theirs = empty(*args, **keywords, pool=pool), torch.empty(*args, **keywords)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert empty(torch.tensor([2, 3]), pool=pool).shape == (2, 3)
    assert empty(2, torch.int8, "base").shape == (2,)


@pytest.mark.parametrize("shape", [-1, (-1, 3), (2, numpy.int64(-1), 1)], ids=repr)
def test_one_dimension_over_a_buffer_can_be_left_open(pool, shape):
    tensor = as_tensor(pool.alloc(56), shape, torch.int32, offset=8)
    assert tensor.shape == torch.empty(12).reshape(shape if shape != -1 else [-1]).shape


@pytest.mark.parametrize(
    "shape, form",
    [
        ("23", r"such as \(2, 3\)"),
        (2.0, r"such as \(2, 3\)"),
        ({2, 3}, r"such as \(2, 3\)"),
        (numpy.ones((2, 2), int), r"such as \(2, 3\)"),
        (torch.float32, "dtype="),
        ((2.0, 3), "whole number"),
        ((-1, -1), "only one"),
        ((-1, 5), "do not fill"),
        ((-1, 0), "do not fill"),
        (range(1, 10**12), "at most 1024"),
    ],
    ids=repr,
)
def test_a_refused_shape_is_shown_the_right_form(pool, shape, form):
    with pytest.raises((TypeError, pinpool.InvalidError), match=form):
        as_tensor(pool.alloc(12), shape)


@pytest.mark.parametrize("kind", [bool, int, float, complex, None])
def test_a_python_type_means_what_it_does_to_torch(pool, kind):
    assert empty(1, kind, pool=pool).dtype == torch.empty(1, dtype=kind).dtype


@pytest.mark.parametrize("code", "?bBhHiIlLqefdFD")
def test_a_numpy_dtype_means_what_it_does_to_from_numpy(pool, code):
    dtype = numpy.dtype(code)
    expected = torch.from_numpy(numpy.empty(1, dtype.name)).dtype
    for form in (dtype, dtype.type, dtype.name, str(expected)):
        assert empty(1, form, pool=pool).dtype == expected
        assert as_tensor(pool.alloc(16), dtype=form).dtype == expected


@pytest.mark.parametrize(
    "dtype", ["float", "int", "f4", "zeros", numpy.dtype(">f4"), numpy.str_, object, [1]], ids=repr
)
def test_an_ambiguous_or_foreign_dtype_is_shown_the_right_form(dtype):
    with pytest.raises(TypeError, match="such as 'float32'"):
        empty((1,), dtype)


def test_numpy_and_torch_numbers_serve_as_sizes_and_times(pool):
    for size in (numpy.uint8(200), numpy.array(200), torch.tensor(200), numpy.prod([10, 20])):
        assert len(pool.alloc(size)) == 200
    for time in (numpy.int8(100), numpy.float16(100), torch.tensor(100.0)):
        assert pinpool.Pool(0, 1, grace=time).stats().grace == 100
    with pytest.raises(TypeError, match="datetime.timedelta"):
        pool.alloc(1, timeout=numpy.timedelta64(5, "ns"))


def test_a_torch_device_names_a_gpu():
    for device, number in [("cuda:1", 1), ("cuda", 0)]:
        with pinpool.Pool("64K", cuda_device=torch.device(device)) as pool:
            assert pinpool._sender.cuda_options(pool._live()).get("cuda_device", 0) == number
    with pytest.raises(pinpool.InvalidError, match="'cuda:1'"):
        empty(1, cuda_device=torch.device("cpu"))
    with pytest.raises(pinpool.InvalidError, match="cuda_device="):
        empty(1, cuda=torch.device("cuda:1"))
    for device in (None, "0", "gpu", 1.0):
        with pytest.raises((TypeError, RuntimeError), match="'cuda:1'"):
            to_device([], device)


def test_a_tensor_or_a_cpu_stream_is_not_taken_for_an_address(pool):
    with pytest.raises(TypeError, match="data_ptr"):
        pool.alloc(8).copy_to_device(torch.tensor([4096]))
    with pytest.raises(TypeError, match="CUDA stream"):
        pool.alloc(8).release_after(torch.Stream(device="cpu"))
