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
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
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


def epoch_of_vrgnn(binary: Path, store: Path, run: Path, links: int) -> float:
    """The seconds of a run's second epoch, since the first warms up."""
    batch = -(-links // STEPS)
    train = [binary, "train", store, *RECIPE.split(), "--batch-size", batch, "--epochs", 2]
    lines = Process([*train, "--out", run, "--force"], {}).finish()
    return float([line["train_seconds"] for line in lines if line["event"] == "epoch"][-1])


def top_of_vrgnn(binary: Path, store: Path, run: Path) -> float:
    since = time.perf_counter()
    predict = [binary, "predict", run, store, "--top", TOP, "--out", run / "top.parquet"]
    Process([*predict, *MACHINE.split()], {}).finish()
    return time.perf_counter() - since


def in_turns(
    own: Callable[[], float], arrays: Path, feeds: list[str], repeats: int
) -> dict[str, float]:
    """Each side's median seconds. They take turns, so that a slow minute hits them all."""
    with ExitStack() as stack:
        sides = {"vrgnn": own}
        for feed in feeds:
            peer = stack.enter_context(start_peer("pyg", "peer_light.py", arrays, feed))
            peer.seconds_of_turn()
            sides[feed] = peer.seconds_of_turn
        rounds = [{name: side() for name, side in sides.items()} for _ in range(repeats)]
    return {name: statistics.median(seconds[name] for seconds in rounds) for name in sides}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="a store of links between two kinds of node")
    parser.add_argument("--vrgnn", type=Path, default=Path("target/release/vrgnn"))
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays")
        export = [arguments.vrgnn, "export", arguments.store, "--sparse", "--out", arrays]
        subprocess.run(export, check=True, capture_output=True)
        links = np.load(arrays / "train_links.npy", mmap_mode="r").shape[1]
        job = (arguments.vrgnn, arguments.store, Path(folder, "run"))
        works = [
            ("epoch", partial(epoch_of_vrgnn, *job, links), FEEDS),
            ("top", partial(top_of_vrgnn, *job), BLOCKS),
        ]
        for work, own, feeds in works:
            seconds = in_turns(own, arrays, feeds, arguments.repeats)
            ratio = min(seconds[feed] for feed in feeds) / seconds["vrgnn"]
            print(json.dumps({"work": work, "seconds": seconds, "pytorch_over_vrgnn": ratio}))


if __name__ == "__main__":
    main()
