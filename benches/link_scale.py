"""Shows how the work on links grows with the graph, on generated graphs without features.

It times a sampled step at two sizes, and then finds the top 20 for a thousand nodes of the larger
graph under a memory limit. All of it takes one thread.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

LINKS_A_NODE = 10
STEPS = 400
# The first steps also wait for the system to hand out the pages of the weights' moments.
WARM_UP_STEPS = 50
RECIPE = "--model light --layers 2 --fanout 5 --batch-size 512 --eval-every 0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--nodes", type=int, default=1_000_000, help="of the larger graph")
    parser.add_argument("--memory-limit", default="1GiB")
    parser.add_argument("flags", nargs="*", help="further flags of train, after --")
    arguments = parser.parse_intermixed_args()
    binary = str(arguments.binary.resolve())
    with tempfile.TemporaryDirectory() as folder:

        def vrgnn(command: str) -> list[dict[str, Any]]:
            words = [binary, *command.split(), "--threads", "1", "--json", "--quiet"]
            printed = subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE)
            return [json.loads(line) for line in printed.stdout.splitlines()]

        step_seconds = {}
        for nodes in [arguments.nodes // 10, arguments.nodes]:
            ends = np.random.default_rng(0).integers(nodes, size=(2, LINKS_A_NODE * nodes // 2))
            ends[0, :nodes] = np.arange(nodes)
            np.savez(Path(folder, "edges.npz"), edge_index=ends)
            vrgnn("import edges.npz --task links --split-shares 100,0,0 --out graph --force")
            train = f"train graph {RECIPE} {' '.join(arguments.flags)} --out run --force"
            lengths = [WARM_UP_STEPS, WARM_UP_STEPS + STEPS]
            rounds = [
                [vrgnn(f"{train} --max-steps {steps}")[0]["train_seconds"] for steps in lengths]
                for _ in range(3)
            ]
            step_seconds[nodes] = statistics.median(long - short for short, long in rounds) / STEPS
        small, large = step_seconds.values()
        print(json.dumps({"step_seconds": step_seconds, "ratio": large / small}), flush=True)

        Path(folder, "nodes.txt").write_text("".join(f"{node}\n" for node in range(1000)))
        since = time.perf_counter()
        [done] = vrgnn(
            "predict run graph --top 20 --nodes nodes.txt --out top.csv "
            f"--memory-limit {arguments.memory_limit}"
        )
        figures = {key: done[key] for key in ["rows", "peak_bytes"]}
        print(json.dumps({"top_seconds": time.perf_counter() - since, **figures}))


if __name__ == "__main__":
    main()
