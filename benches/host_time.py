"""Times the host's part of a job on a GPU, under a driver that does no work.

It prints a table with a column for each binary. docs/cuda.md gives the method.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

NULL_DRIVER = Path(__file__).resolve().parent.parent / "scripts/null-driver"
# Each with its epochs, which are many where one is over before its line is read.
JOBS = [
    ("arxiv", "--preset tuned-gcn", 200),
    ("arxiv", "--preset deep-gcn", 200),
    ("products", "--preset ogb-sage", 13),
    ("products", "--preset ogb-sage --eval-fanout 20", 13),
]
FEW_EPOCHS = 3


@dataclass(frozen=True)
class Run:
    # The mean from one epoch's line to the next, but for the last epoch, which scores all nodes.
    epoch_seconds: float
    last_evaluation_seconds: float
    waits: int


def run(binary: Path, store: Path, flags: str, epochs: int) -> Run:
    counts = store.parent / "counts.json"
    train = f"{flags} --epochs {epochs} --device cuda --json --quiet"
    with subprocess.Popen(
        [str(NULL_DRIVER), str(binary), "train", str(store), *train.split()],
        env=os.environ | {"VRGNN_NULL_DRIVER_COUNTS": str(counts)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout
        lines = [(time.perf_counter(), line) for line in process.stdout]
    if process.returncode != 0:
        raise SystemExit(f"{binary} failed under `{train}`")
    arrivals = [arrival for arrival, _ in lines[: epochs - 1]]
    return Run(
        epoch_seconds=(arrivals[-1] - arrivals[0]) / (len(arrivals) - 1),
        last_evaluation_seconds=json.loads(lines[epochs - 1][1])["eval_seconds"],
        waits=json.loads(counts.read_text())["waits"],
    )


def figures(binary: Path, store: Path, flags: str, epochs: int) -> dict[str, float]:
    short = run(binary, store, flags, FEW_EPOCHS)
    long = run(binary, store, flags, epochs)
    return {
        "waits an epoch": (long.waits - short.waits) / (epochs - FEW_EPOCHS),
        "an epoch, ms": 1e3 * long.epoch_seconds,
        "the last evaluation, ms": 1e3 * long.last_evaluation_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, nargs="+", help="the first writes the graphs")
    parser.add_argument("--scale", default="1", help="multiplies the graphs' sizes")
    options = parser.parse_args()
    print("| Job | Figure |", " | ".join(map(str, options.binaries)), "|")
    print("|---|---|" + "--:|" * len(options.binaries))
    with tempfile.TemporaryDirectory() as folder:
        for graph, flags, epochs in JOBS:
            store = Path(folder, graph)
            if not store.exists():
                generate = ["generate", graph, "--scale", options.scale, "--out", str(store)]
                subprocess.run([options.binaries[0], *generate], check=True, capture_output=True)
            columns = [figures(binary, store, flags, epochs) for binary in options.binaries]
            for name in columns[0]:
                cells = " | ".join(f"{column[name]:.2f}" for column in columns)
                print(f"| `{graph} {flags}` | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
