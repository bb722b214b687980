# SPDX-License-Identifier: MIT
"""Checkpoints of several files, as the hub's own client writes and caches them."""

import codecs
import errno
import json
import os
import pty
import re
import signal
import sys
import threading
import time

import huggingface_hub
import pytest
import safetensors.torch
import torch
from support import PATIENCE, fails_with, wait_for
from tensors import describe

import pinpool
from pinpool import _shards
from pinpool.torch import _safetensors, load_safetensors, unload_safetensors

INDEX = "model.safetensors.index.json"
SHARDS = [f"model-{number:05}-of-00010.safetensors" for number in range(1, 11)]
WEIGHTS = {f"layer.{number}": torch.arange(1000.0) + number for number in range(20)}


def assert_loads(source, expected=WEIGHTS):
    loaded = load_safetensors(source)
    assert loaded.keys() == expected.keys()
    assert describe([loaded[name] for name in expected]) == describe(list(expected.values()))


def edit_index(folder, changes):
    index = json.loads((folder / INDEX).read_text())
    index["weight_map"] |= changes
    (folder / INDEX).write_text(json.dumps(index))


def copies():
    """How many pools this process has mapped."""
    with open("/proc/self/maps") as maps:
        return len({line.split()[4] for line in maps if "pinpool" in line and "(deleted)" in line})


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "a model é").mkdir()
    huggingface_hub.save_torch_state_dict(dict(WEIGHTS), made, max_shard_size=8000)
    assert sorted(os.listdir(made)) == [*SHARDS, INDEX]
    return made


def test_a_folder_an_index_and_a_list_give_the_same_tensors(folder, monkeypatch):
    paths = [folder / name for name in SHARDS]
    for source in folder, bytes(folder), folder / INDEX, paths, paths * 2, folder.glob("*rs"):
        assert_loads(source)
    monkeypatch.chdir(folder)
    for source in ".", INDEX, tuple(SHARDS):
        assert_loads(source)


def test_the_hubs_cache_is_followed_and_its_revisions_share_their_blobs(folder, tmp_path):
    top = tmp_path / "models--someone--model"
    for part in "blobs", "refs", "snapshots/abc", "snapshots/def":
        (top / part).mkdir(parents=True)
    (top / "refs/main").write_text("abc")
    for number, name in enumerate([*SHARDS, INDEX]):
        (folder / name).rename(top / f"blobs/{number:064x}")
        for commit in "abc", "def":
            (top / "snapshots" / commit / name).symlink_to(f"../../blobs/{number:064x}")
    for source in top, top / "snapshots/abc", top / "snapshots/def" / INDEX:
        assert_loads(source)
    first, second = (
        load_safetensors(top / "snapshots" / commit, copy_on_write=False)
        for commit in ("abc", "def")
    )
    assert [first[name].data_ptr() for name in first] == [second[name].data_ptr() for name in first]

    (top / f"blobs/{3:064x}").unlink()
    with fails_with(errno.ENOENT, SHARDS[3]):
        load_safetensors(top)


def test_other_files_in_the_folder_are_left_alone(folder):
    safetensors.torch.save_file({"other": torch.ones(1)}, folder / "consolidated.safetensors")
    (folder / "model.safetensors.index.fp16.json").write_text("{}")
    (folder / f"._{SHARDS[0]}").write_text("from a Mac")
    assert_loads(folder)
    for name in "consolidated.safetensors", "model.safetensors.index.fp16.json", INDEX:
        (folder / name).unlink()
    assert_loads(folder)


def test_a_folder_with_one_file_needs_no_index(tmp_path):
    safetensors.torch.save_file(WEIGHTS, tmp_path / "adapter_model.safetensors")
    assert_loads(tmp_path)


def test_a_folder_with_no_checkpoint_or_with_two_is_an_error_that_lists_its_files(tmp_path):
    (tmp_path / "pytorch_model.bin").touch()
    with fails_with(errno.ENOENT, "no safetensors file.*'pytorch_model.bin'"):
        load_safetensors(tmp_path)
    for name in "a", "b":
        safetensors.torch.save_file({name: torch.ones(1)}, tmp_path / f"{name}.safetensors")
    with fails_with(errno.EINVAL, "several checkpoints: 'a.safetensors', 'b.safetensors'"):
        load_safetensors(tmp_path)


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("number", [0, 9])
@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (os.unlink, "No such file.*{}"),
        (lambda path: os.truncate(path, 5000), "{}.*cut short"),
        (lambda path: os.truncate(path, 0), "{}.*only 0 bytes"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "{}.*LFS"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "{}.*not a regular file"),
    ],
)
def test_a_bad_shard_is_named_before_any_is_loaded(folder, indexed, number, damage, says):
    if not indexed:
        (folder / INDEX).unlink()
    damage(folder / SHARDS[number])
    with pytest.raises(OSError, match=says.format(SHARDS[number])):
        load_safetensors(folder)
    assert os.listdir(os.environ["PINPOOL_DIR"]) == []


@pytest.mark.parametrize("name", ["../outside", "sub/../../outside", "ABSOLUTE"])
def test_an_index_cannot_name_a_file_outside_its_folder(folder, name):
    safetensors.torch.save_file({"x": torch.ones(1)}, folder.parent / "outside")
    (folder / "sub").mkdir()
    name = name.replace("ABSOLUTE", str(folder.parent / "outside"))
    edit_index(folder, {"x": name})
    with fails_with(errno.EINVAL, f"'{re.escape(name)}' is outside"):
        load_safetensors(folder)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "recursion"),
        ("[]", "weight_map"),
        ('{"weight_map": {}}', "weight_map"),
        ('{"weight_map": {"a": ["b"]}}', "tensor 'a' has"),
        ('{"weight_map": {"a": ""}}', "not the name of a file"),
        ('{"weight_map": {"a": "b\\u0000"}}', "not the name of a file"),
        ('{"weight_map": {"a": "\\ud800"}}', "encode"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_index_is_an_error_that_says_why(folder, text, says):
    (folder / INDEX).write_text(text)
    with fails_with(errno.EINVAL, f"{INDEX}' is not a valid .*{says}"):
        load_safetensors(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_windows_saved_is_read(folder, encoding):
    text = (folder / INDEX).read_text().replace("\n", "\r\n")
    (folder / INDEX).write_bytes(codecs.encode(text, encoding))
    assert_loads(folder)


def test_only_an_index_decides_between_two_tensors_of_one_name(folder):
    (folder / "new").mkdir()
    newer = {"layer.0": torch.zeros(2), "not in the index": torch.ones(3)}
    safetensors.torch.save_file(newer, folder / "new/part")
    with fails_with(errno.EINVAL, f"'layer.0' is in both .*{SHARDS[0]}.*new/part"):
        load_safetensors([folder / SHARDS[0], folder / "new/part"])
    edit_index(folder, {"layer.0": "./new/part"})
    assert_loads(folder, WEIGHTS | newer)
    edit_index(folder, {"layer.5": "new/part"})
    with fails_with(errno.EINVAL, "'layer.5' in .*new/part', which lacks it"):
        load_safetensors(folder)


def test_an_empty_or_endless_list_is_refused():
    for paths in [], iter(lambda: "shard", None):
        with fails_with(errno.EINVAL, "from 1 to 100000"):
            load_safetensors(paths)


def before_each_load(monkeypatch, action):
    def load(path, **options):
        action(path)
        return pinpool.load(path, **options)

    monkeypatch.setattr(_safetensors, "load", load)


def test_shards_are_loaded_at_the_same_time(folder, monkeypatch):
    barrier = threading.Barrier(5, timeout=PATIENCE)
    before_each_load(monkeypatch, lambda _: barrier.wait())
    assert_loads(folder)


def test_one_thread_loads_the_shards_in_turn(folder, monkeypatch):
    seen = []
    before_each_load(monkeypatch, lambda path: seen.append((path, threading.current_thread())))
    load_safetensors(folder, threads=1)
    assert seen == [(str(folder / name), threading.main_thread()) for name in SHARDS]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, FileNotFoundError])
def test_a_failure_cancels_the_other_shards_and_keeps_none(folder, monkeypatch, failure):
    outcomes, barrier = [], threading.Barrier(_shards.AT_ONCE, timeout=PATIENCE)

    def load(path, **options):
        barrier.wait()
        if threading.current_thread() is threading.main_thread():
            if failure is KeyboardInterrupt:
                signal.raise_signal(signal.SIGINT)
            raise failure
        with pytest.raises(OSError) as caught:
            wait_for(lambda: pinpool.load(path, **options).release())
        outcomes.append(caught.value.errno)
        return pinpool.alloc(1)

    monkeypatch.setattr(_safetensors, "load", load)
    before = copies()
    with pytest.raises(failure) as kept:
        load_safetensors(folder)
    wait_for(lambda: all(thread.name != "pinpool-load" for thread in threading.enumerate()))
    assert outcomes == [errno.ECANCELED] * (_shards.AT_ONCE - 1)
    assert kept.traceback and copies() == before


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_load_shows_progress_only_on_a_terminal(folder, monkeypatch, terminal):
    reader, writer = pty.openpty() if terminal else os.pipe()
    monkeypatch.setattr(_shards, "_QUIET_SECONDS", 0)
    before_each_load(monkeypatch, lambda _: time.sleep(0.3))
    with open(writer, "w") as stream, open(reader, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", stream)
        load_safetensors(folder)
        print("end", file=stream, flush=True)
        shown = b""
        while b"end" not in shown:
            shown += screen.read(4096)
    percents = [int(number) for number in re.findall(rb"(\d+)%", shown)]
    if terminal:
        assert percents == sorted(percents) and percents[0] < percents[-1] == 100
    else:
        assert shown == b"end\n"


def test_a_persistent_checkpoint_is_unloaded_in_one_call(folder, module):
    load_safetensors(folder, persistent=True)
    assert unload_safetensors(folder) >= sum(map(os.path.getsize, folder.glob("*rs")))
    assert unload_safetensors(folder) == 0
