"""Times an epoch on links, and the search for each source's best targets, against PyTorch.

Both take one thread. The store has two kinds of node and no features. PyTorch gets its best time of
all feeds and block sizes. It is also spared the last few links of an epoch, and in the search it is
given the embeddings and writes nothing, whereas vrgnn's time is that of the whole command.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from processes import Process, start_peer

LAYERS = 3
WIDTH = 128
NEGATIVES = 256
GROUP_LINKS = 512
STEPS = 12
TOP = 20
FEEDS = ["CSR product", "bags of rows"]
BLOCKS = ["128", "512", "2048"]
MACHINE = "--device cpu --threads 1 --json"
RECIPE = f"""--model light --layers {LAYERS} --hidden {WIDTH} --sampler full --negatives {NEGATIVES}
    --popular-negatives 0.5 --link-score dot --hide-links=false --eval-every 0 {MACHINE}"""


def with_vrgnn(binary: Path, store: Path, run: Path, links: int, repeats: int) -> dict[str, float]:
    """The median seconds of an epoch after the first, and of a search."""
    batch = -(-links // STEPS)
    train = [binary, "train", store, *RECIPE.split(), "--batch-size", batch, "--out", run]
    lines = Process([*train, "--epochs", repeats + 1], {}).finish()
    epochs = [line["train_seconds"] for line in lines if line["event"] == "epoch"]
    searches = []
    for _ in range(repeats):
        since = time.perf_counter()
        predict = [binary, "predict", run, store, "--top", TOP, "--out", run / "top.parquet"]
        Process([*predict, *MACHINE.split()], {}).finish()
        searches.append(time.perf_counter() - since)
    return {"epoch": statistics.median(epochs[1:]), "top": statistics.median(searches)}


def with_pytorch(arrays: Path, feed: str, repeats: int) -> float:
    with start_peer("pyg", "peer_light.py", arrays, feed) as peer:
        seconds = []
        for _ in range(repeats + 1):
            peer.resume()
            seconds.append(peer.read()["seconds"])
        return float(statistics.median(seconds[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="a store of links between two kinds of node")
    parser.add_argument("--vrgnn", type=Path, default=Path("target/release/vrgnn"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    repeats = arguments.repeats
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays")
        export = [arguments.vrgnn, "export", arguments.store, "--sparse", "--out", arrays]
        subprocess.run(export, check=True, capture_output=True)
        links = np.load(arrays / "train_links.npy", mmap_mode="r").shape[1]
        own = with_vrgnn(arguments.vrgnn, arguments.store, Path(folder, "run"), links, repeats)
        peers = {
            work: {feed: with_pytorch(arrays, feed, repeats) for feed in feeds}
            for work, feeds in [("epoch", FEEDS), ("top", BLOCKS)]
        }
    print(json.dumps({"vrgnn_seconds": own, "pytorch_seconds": peers}))
    ratios = {work: min(peers[work].values()) / own[work] for work in own}
    print(json.dumps({"pytorch_over_vrgnn": ratios}))


if __name__ == "__main__":
    main()
