"""Starts vrgnn and the peers, and reads their JSON lines and their peak memory."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

HERE = Path(__file__).resolve().parent
PEER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Freed tensors stay in the heap, so a step does not fault its pages in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    # vrgnn asks for huge pages too.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "DGLBACKEND": "pytorch",
}

Record = dict[str, Any]


class BenchmarkError(Exception):
    pass


class Process:
    """A running command, which ends with its `with` block."""

    def __init__(self, command: list[object], environment: dict[str, str]) -> None:
        self.command = [str(word) for word in command]
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed on exit)
        self.child = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
            env=os.environ | environment,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()
        self.errors.close()

    def failure(self) -> BenchmarkError:
        status = self.child.wait()
        self.errors.seek(0)
        return BenchmarkError(
            f"`{shlex.join(self.command)}` ended with status {status}:\n{self.errors.read()}"
        )

    def read(self) -> Record:
        assert self.child.stdout
        line = self.child.stdout.readline()
        if not line:
            raise self.failure()
        record: Record = json.loads(line)
        return record

    def resume(self) -> None:
        """Lets a paced peer go on."""
        print(file=self.child.stdin, flush=True)

    def seconds_of_turn(self) -> float:
        """Lets a paced peer do its work once."""
        self.resume()
        return float(self.read()["seconds"])

    def finish(self) -> list[Record]:
        """Waits for the end, and gives the remaining lines."""
        assert self.child.stdout
        with self:
            records = [json.loads(line) for line in self.child.stdout]
            if self.child.wait():
                raise self.failure()
        return records

    def peak_resident_bytes(self) -> int:
        """So far."""
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        found = re.search(r"VmHWM:\s*(\d+) kB", status)
        if not found:
            raise self.failure()
        return int(found[1]) * 1024


def start_peer(peer: str, script: str, *arguments: object, keeps_heap: bool = True) -> Process:
    """In the peer's own environment, or without `run` in this Python."""
    peers = os.environ.get("VRGNN_PEERS")
    python = Path(peers) / peer / "bin" / "python" if peers else sys.executable
    threads = {key: value for key, value in PEER_ENVIRONMENT.items() if "THREADS" in key}
    return Process([python, HERE / script, *arguments], PEER_ENVIRONMENT if keeps_heap else threads)
