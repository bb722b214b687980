# SPDX-License-Identifier: MIT
"""When and how pinpool registers memory for PyTorch unasked."""

import pickle

import pytest
import torch
from late import stalled
from safetensors.torch import save_file
from support import MIB, Child, run_python, scribble, wait_for

import pinpool
from pinpool.torch import _cuda

VALUES = torch.arange(3 * MIB // 4, dtype=torch.int32)


def test_empty_is_pinned_unless_told_not_to():
    ours, theirs = pinpool.torch.empty(MIB), pinpool.torch.empty(MIB, cuda=False)
    assert (ours.is_pinned(), theirs.is_pinned()) == (True, False)


def test_a_trainer_that_has_not_started_cuda_is_left_that_way():
    run_python("""
        import torch, pinpool.torch
        collate = pinpool.torch.Collate()
        assert len(list(torch.utils.data.DataLoader(range(4), num_workers=1, collate_fn=collate)))
        assert not torch.cuda.is_initialized() and not collate.pool.stats().cuda
    """)


@pytest.mark.parametrize("why", ["unknown version", "silent hook", "refusal"])
def test_what_cannot_be_made_safe_is_not_registered(request, pool, monkeypatch, why):
    if why == "unknown version":
        monkeypatch.setattr(torch, "__version__", "2.11.0a0+nightly")
        monkeypatch.setattr(_cuda, "_hooked", _cuda._install_hook())
    elif why == "silent hook":
        monkeypatch.setattr(_cuda, "_proven", False)
        monkeypatch.setattr(pinpool._core, "last_copy", lambda: (0, 0))
    else:
        request.getfixturevalue("standin").set("registers_left", 0)
    collate = pinpool.torch.Collate(pool)
    with pytest.warns(UserWarning, match="not pinned") as caught:
        batches = [collate([VALUES[:9]]) for _ in range(3)]
    assert len(caught) == 1 and not any(batch.is_pinned() for batch in batches)
    assert torch.equal(batches[0].to("cuda", non_blocking=True).cpu()[0], VALUES[:9])


def test_the_trial_copy_waits_until_a_capture_is_over(pool, graphs, monkeypatch):
    monkeypatch.setattr(_cuda, "_proven", False)
    source, target = VALUES.pin_memory(), VALUES.cuda()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        target.copy_(source, non_blocking=True)
        pinpool.torch.empty(9, pool=pool)
    assert not pool.stats().cuda and pinpool.torch.empty(9, pool=pool).is_pinned()


def test_a_range_registered_by_hand_only_puts_the_pools_turn_off(pool):
    with pool.alloc(4096) as by_hand:
        by_hand.register()
        assert not pinpool.torch.empty(9, pool=pool).is_pinned()
    assert pinpool.torch.empty(9, pool=pool).is_pinned()


WAYS = {
    "Collate": "pinpool.torch.Collate(pool)([1])",
    "empty from a pool": "pinpool.torch.empty(9, pool=pool)",
    "empty": "pinpool.torch.empty(9, cuda_device=1)",
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_pools_cuda_device_is_the_only_one_that_gets_a_context(standin, way):
    run_python(f"""
        import torch, pinpool.torch
        torch.cuda.init()
        pool = pinpool.Pool("2M", cuda_device=1)
        tensor = {way}
        assert [torch._C._cuda_hasPrimaryContext(gpu) for gpu in (0, 1)] == [False, True]
        assert tensor.is_pinned()
    """)


def test_a_pools_block_and_chunk_decide_its_cuts():
    pool = pinpool.Pool("8M", cuda_block="768K", cuda_chunk="2M")
    assert pinpool.torch.Collate(pool)([1]).is_pinned()
    assert pool.alloc("8M").cuts() == list(range(1536 << 10, 8 * MIB, 1536 << 10))


def test_a_pools_options_travel_with_it():
    pool = pinpool.Pool("8M", cuda_chunk="4M")
    program = """
        import pickle, sys, pinpool.torch
        pool = pickle.loads(bytes.fromhex(sys.argv[1]))
        pinpool.torch.empty(1, pool=pool)
        print(pool.alloc("8M").cuts())
    """
    assert run_python(program, pickle.dumps(pool).hex()) == f"[{4 * MIB}]\n"


def test_a_tensor_with_cuts_of_its_makers_choice_is_pinned():
    assert pinpool.torch.empty(MIB, cuda_block="1M", cuda_chunk="1M").is_pinned()


@pytest.mark.parametrize("cut", ["planned", "forced"])
def test_a_batch_across_a_cut_is_not_pinned_and_can_be_copied(request, cut):
    if cut == "forced":
        request.getfixturevalue("standin").set("max_register", 4 * MIB)
    pool = pinpool.Pool("8M", cuda_chunk="4M" if cut == "planned" else 0)
    whole, across = (pinpool.torch.Collate(pool)([VALUES]) for _ in range(2))
    assert (whole.is_pinned(), across.is_pinned(), across.is_shared()) == (True, False, True)
    for copy in across.cuda(), across.pin_memory().cuda(), pinpool.torch.to_device(across):
        assert torch.equal(copy.cpu()[0], VALUES)
    copy = across.to("cuda", non_blocking=True)
    del whole, across
    scribble(pool)
    assert torch.equal(copy.cpu()[0], VALUES)
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_tensor_across_a_forced_cut_is_still_the_shared_memory(standin):
    standin.set("max_register", 2 * MIB)
    tensor = pinpool.torch.empty(VALUES.shape, VALUES.dtype)
    assert not tensor.is_pinned()
    tensor.copy_(VALUES.cuda())
    child = Child(lambda pipe: pipe.send(pipe.recv()[-2:].neg_().tolist()))
    child.send(tensor)
    assert child.recv() == tensor[-2:].tolist() == VALUES[-2:].neg().tolist()


def test_a_batch_across_a_cut_is_copied_out_where_it_cannot_be_mapped_twice(monkeypatch):
    def refuse(_):
        raise OSError(22, "as for reserved huge pages")

    monkeypatch.setattr(pinpool._core, "map_alias", refuse)
    collate = pinpool.torch.Collate(pinpool.Pool("8M", cuda_chunk="2M"))
    assert torch.equal(collate([VALUES]).cuda().cpu()[0], VALUES)


def test_to_device_holds_a_strided_batch_without_the_hook(pool, monkeypatch):
    pool.register()
    batch = pinpool.torch.Collate(pool)([VALUES[:999]] * 3).t()
    monkeypatch.setattr(torch.Tensor, "to", lambda _, device, **options: options)
    with stalled():
        assert pinpool.torch.to_device(batch) == {"non_blocking": True}
        del batch
        assert pool.stats().buffers == 1


def test_weights_go_from_the_pinned_copy_unless_they_were_written_to(standin, tmp_path):
    weights = {name: torch.rand(MIB // 4) for name in "abc"}
    save_file(weights, tmp_path / "model")
    loaded = pinpool.torch.load_safetensors(tmp_path / "model", cuda=True)
    loaded["c"].numpy()[-1] = weights["c"][-1] = -1
    staged = standin.get("pageable_copies")
    copied = pinpool.torch.to_device(loaded)
    assert standin.get("pageable_copies") == staged + 1
    assert all(torch.equal(copied[name].cpu(), weights[name]) for name in weights)


def test_torch_s_devices_and_streams_are_understood():
    last = torch.cuda.device_count() - 1
    with torch.cuda.device(last):
        for device in ("cuda", torch.device("cuda"), torch.device(last), torch.cuda.device(last)):
            assert pinpool._args.device(device) == last
    stream = torch.cuda.Stream()
    generic = torch.Stream(stream.stream_id, stream.device_index, stream.device_type)
    assert pinpool._args.stream(stream) == stream.cuda_stream != 0
    if hasattr(torch.Stream, "native_handle"):
        assert pinpool._args.stream(generic) == stream.cuda_stream
