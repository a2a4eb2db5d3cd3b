"""Times `vrgnn train DATA` on six public graphs, against PyG running the model that it finds.

Each is a whole process on one thread. It prints the table of docs/peers.md.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean

from processes import Process, start_peer

# Each graph's file below the folder of data sets, and the flags that name its metric.
GRAPHS = {
    "Cora": ("cora", []),
    "Citeseer": ("citeseer", []),
    "PubMed": ("pubmed", []),
    "Amazon Computers": ("arrays/amazon-computers.npz", []),
    "Tolokers": ("tolokers/tolokers.npz", []),
    "Minesweeper": ("arrays/minesweeper.npz", ["--metric", "roc-auc"]),
}


def timed(start: Callable[[], Process]) -> tuple[float, float]:
    """The process's seconds, and its test score in percent."""
    since = time.perf_counter()
    done = start().finish()[-1]
    return time.perf_counter() - since, 100 * done["test"]


def measure(binary: Path, source: Path, flags: list[str], seeds: int) -> list[float]:
    """The mean scores of vrgnn and PyG, and the seconds of the search, the winner alone and PyG."""

    def vrgnn(*arguments: object) -> Process:
        return Process([binary, *arguments, "--json"], {})

    with tempfile.TemporaryDirectory() as folder:
        store, arrays, run = (Path(folder, name) for name in ("store", "arrays", "run"))
        vrgnn("import", source, "--out", store).finish()
        vrgnn("export", store, "--out", arrays).finish()
        os.sync()
        train = partial(vrgnn, "train", store, "--device", "cpu", "--threads", 1)
        rows = []
        for seed in range(seeds):
            search, ours = timed(partial(train, *flags, "--seed", seed, "--out", run, "--force"))
            winner, _ = timed(partial(train, "--config", run / "config.toml"))
            pyg, theirs = timed(partial(start_peer, "pyg", "peer_winner.py", run, arrays))
            rows.append([ours, theirs, search, winner, pyg])
    return [mean(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vrgnn", type=Path, default=Path("target/release/vrgnn"))
    parser.add_argument("--data", type=Path, default=os.environ.get("VRGNN_DATA", "data"))
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("| Graph | vrgnn's score | PyG's | Search, s | Winner alone, s | PyG, s |")
    print("|---|--:|--:|--:|--:|--:|")
    seconds = []
    for name in options.graphs:
        source, flags = GRAPHS[name]
        figures = measure(options.vrgnn, options.data / source, flags, options.seeds)
        seconds.append(figures[2:])
        scores = [f"{score:.1f}" for score in figures[:2]]
        print(
            "|", " | ".join([name, *scores, *(f"{it:.2f}" for it in figures[2:])]), "|", flush=True
        )
    totals = (f"{sum(column):.1f}" for column in zip(*seconds, strict=True))
    print("| All | | |", " | ".join(totals), "|")


if __name__ == "__main__":
    main()
