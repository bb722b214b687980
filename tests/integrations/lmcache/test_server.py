# SPDX-License-Identifier: MIT
"""LMCache's whole server and its benchmarks, started from the command line."""

import json
import re
import socket
import subprocess
import sys
import urllib.request

import pytest
from servers import manual_settings
from support import PATIENCE, wait_for

pytestmark = pytest.mark.patience(10 * PATIENCE)

LMCACHE = [sys.executable, "-m", "lmcache.cli.main"]
ADAPTER = ["--l2-adapter", json.dumps(manual_settings("LMCache", "64M"))]


def run(*arguments):
    result = subprocess.run(
        [*LMCACHE, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [str(listener.getsockname()[1]) for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


class Server:
    def __init__(self, log):
        self.port, self.http_port = free_ports(2)
        options = (
            f"--host 127.0.0.1 --port {self.port} --http-port {self.http_port} "
            "--l1-size-gb 0.125 --eviction-policy LRU "
            "--disable-observability --supported-transfer-mode auto"
        )
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*LMCACHE, "server", *options.split(), *ADAPTER], stdout=output, stderr=output
            )

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return "Uvicorn running" in self.log.read_text()

    def cache_status(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.http_port}/status") as reply:
            return json.load(reply)["storage_manager"]["l2_adapters"][0]

    def serve(self, requests):
        """Runs LMCache's client, and returns the first hits and the checksum of each request."""
        options = (
            f"--rpc-url tcp://127.0.0.1:{self.port} --url http://127.0.0.1:{self.http_port} "
            f"--mode cpu --end {requests} --interval 0 "
            "--num-blocks 128 --kvcache-shape-spec (2,128,16,2,64):float16:4"
        )
        output = run("bench", "server", *options.split())
        hits = re.findall(r"/cold\] LOOKUP: (\d)/2 chunks hit", output)
        checksums = re.findall(r"/warm\] CHECKSUM: (\w+)", output)
        assert len(hits) == len(checksums) == requests, output
        return list(map(int, hits)), checksums

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(tmp_path):
    servers = []

    def start():
        servers.append(Server(tmp_path / f"server-{len(servers)}.log"))
        wait_for(servers[-1].is_ready, 3 * PATIENCE)
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


def test_two_servers_share_chunks_and_a_killed_ones_successor_gets_hits(start):
    first, second = start(), start()
    hits, checksums = first.serve(2)
    assert hits == [0, 0] and len(set(checksums)) == 2
    wait_for(lambda: second.cache_status()["keys"] == 4)
    assert second.serve(2) == ([2, 2], checksums)

    first.kill()
    hits, again = start().serve(3)
    assert hits == [2, 2, 0] and again[:2] == checksums


def test_the_l2_benchmark_verifies_its_round_trip(tmp_path):
    report = tmp_path / "report.json"
    options = "--no-skip-verify --in-flight 2 --rounds 2 --lookup-max-hit-rate 0.5 --format json"
    run("bench", "l2", *ADAPTER, *options.split(), "--output", report)
    sections = json.loads(report.read_text())["metrics"].values()
    successes = {s["operation"]: s["total_success"] for s in sections if "operation" in s}
    assert successes == {"Store": 128, "Lookup": 64, "Load": 128}
