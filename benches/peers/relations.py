"""Times a full-batch epoch of a model with relations, against PyG's `RGCNConv` on one thread.

The model projects sparse features to 64 columns, and has two layers of 64 with layer norm and a
head. An epoch includes its validation. PyG gets its best time, and its least memory, of all feeds.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from processes import Process, start_peer

FEEDS = ["CSR features, edges as listed", "bags of features, sorted edges"]
MODEL = """--model sage --relations kind --project 64 --layers 2 --hidden 64 --norm layer --head
    --dropout 0.3 --dropout-first --input-dropout 0 --normalize none --sampler full --batch-size all
    --device cpu --threads 1 --json"""


def with_vrgnn(binary: Path, store: Path, epochs: int) -> tuple[float, int]:
    """The median seconds of an epoch after the first, and the peak resident bytes."""
    # It trains on past the last epoch that is read, so that its memory can be.
    with Process([binary, "train", store, *MODEL.split(), "--epochs", epochs + 99], {}) as run:
        lines = [run.read() for _ in range(epochs + 1)][1:]
        seconds = [line["train_seconds"] + line["eval_seconds"] for line in lines]
        return statistics.median(seconds), run.peak_resident_bytes()


def with_pyg(arrays: Path, feed: str, epochs: int, keeps_heap: bool) -> tuple[float, int]:
    with start_peer("pyg", "peer_rgcn.py", arrays, feed, keeps_heap=keeps_heap) as peer:
        seconds = [peer.seconds_of_turn() for _ in range(epochs + 1)]
        return statistics.median(seconds[1:]), peer.peak_resident_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="a store with kinds of edge")
    parser.add_argument("--vrgnn", type=Path, default=Path("target/release/vrgnn"))
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays")
        export = [arguments.vrgnn, "export", arguments.store, "--sparse", "--out", arrays]
        subprocess.run(export, check=True, capture_output=True)
        own_seconds, own_bytes = with_vrgnn(arguments.vrgnn, arguments.store, arguments.epochs)
        peers = {feed: with_pyg(arrays, feed, arguments.epochs, keeps_heap=True) for feed in FEEDS}
        # Keeping freed memory makes PyG faster, and larger.
        peers[f"{FEEDS[0]}, usual allocator"] = with_pyg(arrays, FEEDS[0], 1, keeps_heap=False)
    for name, (seconds, peak) in {"vrgnn": (own_seconds, own_bytes), **peers}.items():
        print(json.dumps({"who": name, "epoch_seconds": seconds, "peak_resident_bytes": peak}))
    times, peaks = zip(*peers.values(), strict=True)
    ratios = {"time": min(times) / own_seconds, "memory": min(peaks) / own_bytes}
    print(json.dumps({"pyg_over_vrgnn": ratios}))


if __name__ == "__main__":
    main()
