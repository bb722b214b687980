# SPDX-License-Identifier: MIT
"""The command "python -m pinpool run", alone and with the real torchrun."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

TRAIN = str(Path(__file__).with_name("train.py"))
RUN = ("-m", "pinpool", "run")
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
LOOPBACK = ("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
POOLED = ["train", "padded", "no workers"]

pytestmark = pytest.mark.patience(600)


def python(*arguments, status=0, env=None, **options):
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | (env or {})
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert done.returncode == status, done.stderr
    return done


def train(*arguments):
    """Each rank's results, each rank's loaders whose batches lay in a pool, and the report."""
    done = python(*arguments, TRAIN, "--baseline", "a b", "-h")
    ranks = sorted(map(json.loads, done.stdout.splitlines()), key=lambda rank: rank[0])
    report = re.findall(r"^pinpool: (.*)", done.stderr, re.MULTILINE)
    return [rank[1] for rank in ranks], [rank[2] for rank in ranks], report


@pytest.fixture
def script(tmp_path):
    def write(source, name="a script.py"):
        (tmp_path / name).write_text(textwrap.dedent(source))
        return str(tmp_path / name)

    return write


def test_an_unchanged_script_learns_the_same_from_batches_in_a_pool():
    expected, pooled, report = train()
    assert (pooled, report) == ([[]], []) and len(expected[0]["losses"]) == 16
    results, pooled, report = train(*RUN)
    assert (results, pooled) == (expected, [POOLED])
    assert [re.sub(r"\d+\.\d\d s", "T", line) for line in report[:5]] == [
        "TensorDataset in batches of 8, 2 workers: 16 batches, "
        "16 in pinpool's memory (0.5 MiB), 0 of them pinned for a GPU; waited T",
        "Rows in batches of 4, 1 worker: 2 batches, "
        "2 in pinpool's memory (0.0 MiB), 0 of them pinned for a GPU; waited T",
        "Tensor in batches of 64, 0 workers: 1 batch, "
        "1 in pinpool's memory (0.2 MiB), 0 of them pinned for a GPU; waited T",
        "Rows in batches of 8, 0 workers: 1 batch, left alone, "
        "since it has no workers and does not use the default collate_fn; waited T",
        "waited T for batches, in the T since the first loader started",
    ]
    assert len(report) == 6 and "on the memfd back end" in report[5]


def test_under_torchrun_each_rank_learns_the_same_and_reports():
    expected, pooled, report = train(*RUN, "--baseline", *TORCHRUN, *LOOPBACK)
    assert pooled == [[], []] and expected[0]["losses"] != expected[1]["losses"]
    assert sum("left alone for a baseline" in line for line in report) == 2 * 4
    results, pooled, report = train(*TORCHRUN, *LOOPBACK, *RUN)
    assert (results, pooled) == (expected, [POOLED, POOLED])
    for rank in "01":
        start = f"rank {rank}: TensorDataset in batches of 8, 2 workers: 8 batches, 8 in pinpool"
        assert sum(line.startswith(start) for line in report) == 1


def test_processes_that_the_script_starts_are_covered_and_a_failure_still_reports(script):
    path = script("""
        import multiprocessing, time, torch

        class Slow(list):
            def __getitem__(self, index):
                time.sleep(0.1)
                return index

        def read(count):
            loader = torch.utils.data.DataLoader(Slow(range(count)), num_workers=1,
                                                 multiprocessing_context="fork")
            assert [int(batch) for batch in loader] == list(range(count))

        if __name__ == "__main__":
            read(2)
            for count, method in (3, "fork"), (4, "spawn"):
                child = multiprocessing.get_context(method).Process(target=read, args=[count])
                child.start()
                child.join()
            raise KeyError("its own")
        """)
    said = python(*RUN, path, status=1).stderr
    counts = re.findall(r"(\d) batches, \1 in pinpool's memory.*waited (.*) s", said)
    assert [count for count, _ in counts] == ["3", "4", "2"]
    assert all(float(seconds) >= int(count) / 10 for count, seconds in counts)
    assert re.findall(r'File "(.*)"', said) == [path] and "KeyError: 'its own'" in said


@pytest.mark.parametrize(
    "start", [["-O", "-X", "utf8", "-m", "pinpool"], ["-Om", "pinpool"], ["-Ompinpool"], RUN[:2]]
)
def test_the_script_sees_what_it_would_see_without_pinpool(script, tmp_path, start):
    script("import builtins; builtins.greeting = 'hello'", "sitecustomize.py")
    path = script(
        """
        import sys
        print(__name__, __file__, sys.argv, sys.path, sys.flags, sys._xoptions, greeting, input())
        sys.exit("pinpool" in sys.modules or 7)
        """,
        "show.py",
    )
    env = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{tmp_path}"}
    flags = " ".join(start).replace("-Om", "-O -m").partition("-m")[0].split()
    for program in [path, "-m", ""], ["-m", "show", "run"]:
        expected = python(*flags, *program, status=7, env=env, input="typed\n")
        done = python(*start, "run", *program, status=7, env=env, input="typed\n")
        assert done.stdout == expected.stdout and "hello typed" in done.stdout
        assert done.stderr == "pinpool: the program's first process read from no DataLoader\n"


def test_a_signal_that_ends_the_script_is_the_commands_own_end(script):
    python(*RUN, script("import os; os.kill(os.getpid(), 15)"), status=-signal.SIGTERM)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (RUN[:2], "give a command"),
        ((*RUN[:2], "train.py"), "unknown command 'train.py'"),
        (RUN, "give a script"),
        ((*RUN, "--baseline", "-m"), "give a script"),
        ((*RUN, "--fast", "train.py"), "unknown option '--fast'"),
        ((*RUN, "absent.py"), "absent.py': [Errno 2]"),
        (("-S", *RUN, "train.py"), "cannot work under"),
    ],
)
def test_a_wrong_command_line_is_an_error_that_says_why(arguments, says):
    assert says in python(*arguments, status=2).stderr


def test_help():
    assert python(*RUN, "--help").stdout.startswith("usage: python -m pinpool run")
