"""Compares vrgnn with PyG and DGL on this machine's CPU; docs/peers.md gives the method."""

import argparse
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import Bench
from plot import plot
from processes import HERE, BenchmarkError, Record
from report import markdown, ratios
from workloads import FULL_BATCH, PRECISIONS

FORMAT_VERSION = 1
PARTS = ("peers", "spsc", "threads", "growth", "full-batch", "cora", "accuracy")
ROOT = HERE.parents[1]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/peers/run",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--vrgnn", default=ROOT / "target/release/vrgnn", help="the binary")
    add("--out", type=Path, default=ROOT / "target/peers", help="the folder for the results")
    for flag, choices, meaning in (
        ("--parts", PARTS, "what to measure"),
        ("--workloads", ("W1", "W2"), "the ogb-sage preset, and the spsc preset as a GCN"),
        ("--graphs", ("arxiv", "reddit/4"), "the generated graphs"),
        ("--precisions", PRECISIONS, "for the parts peers and accuracy"),
    ):
        add(flag, nargs="+", choices=choices, default=list(choices), help=meaning)
    add("--rounds", type=int, default=3, help="turns that each side takes")
    add("--steps", type=int, default=2, help="timed steps a turn; twice as many without peers")
    add("--scale", type=float, default=1.0, help="multiplies the timed graphs' sizes")
    data = Path(os.environ.get("VRGNN_DATA", ROOT.parent / "shared/data"))
    add("--data", type=Path, default=data, help="the folder of data sets, for full-batch")
    add("--cora", type=Path, default=data / "arrays/cora.npz", help="Cora in the array layout")
    add("--render", type=Path, metavar="JSON", help="only redraw these earlier results")
    options = parser.parse_args()
    if not min(options.rounds, options.steps, options.scale) > 0:
        parser.error("--rounds, --steps and --scale must be positive")
    if options.render:
        return options
    if not shutil.which(options.vrgnn):
        parser.error(f"cannot run {options.vrgnn}; use `cargo build --release`, or give --vrgnn")
    if "cora" in options.parts and not options.cora.is_file():
        parser.error(f"{options.cora} is missing; give --cora, or leave cora out of --parts")
    if "full-batch" in options.parts:
        for name in ("musae-facebook", "arrays/minesweeper.npz", "arrays/amazon-computers.npz"):
            path = options.data / name
            if not path.exists():
                parser.error(f"{path} is missing; give --data, or leave full-batch out of --parts")
    return options


def setting(options: argparse.Namespace) -> Record:
    version = subprocess.check_output([options.vrgnn, "--version"], text=True)
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    cpu = (f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts)
    return {
        "format": "peers",
        "version": FORMAT_VERSION,
        "command": shlex.join(["benches/peers/run", *sys.argv[1:]]),
        "vrgnn": version.strip(),
        "cpu": ", ".join([facts.get("model name", os.uname().machine), *cpu]),
        "cores": len(os.sched_getaffinity(0)),
        "load": os.getloadavg()[0],
        "rounds": options.rounds,
        "scale": options.scale,
    }


def measure(options: argparse.Namespace, bench: Bench, results: Record) -> None:
    parts, cases = options.parts, list(itertools.product(options.graphs, options.workloads))
    if "peers" in parts:
        results["peak_gflops"] = {name: bench.peak_gflops(name) for name in options.precisions}
        for precision, (graph, workload) in itertools.product(options.precisions, cases):
            results["peers"].append(bench.against_peers(graph, workload, precision))
    if {"spsc", "threads", "growth"} & set(parts):
        for graph, workload in cases:
            results["variants"].append(bench.variants(graph, workload, parts))
    if "full-batch" in parts:
        for name in FULL_BATCH:
            results["full_batch"].append(bench.full_batch(name, options.data))
    if "cora" in parts:
        results["cora"] = bench.cora(options.cora)
    if "accuracy" in parts:
        for precision, workload in itertools.product(options.precisions, options.workloads):
            results["accuracy"].append(bench.accuracy(workload, precision))


def write(results: Record, out: Path) -> None:
    results["ratios"] = ratios(results)
    (out / "peers.json").write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    (out / "peers.md").write_text(markdown(results), "utf-8")
    if results["peers"]:
        (out / "peers.svg").write_text(plot(results), "utf-8")
    print(markdown(results), end="")
    print(f"the results are in {out}", file=sys.stderr)


def main() -> None:
    options = parse()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.render:
        write(json.loads(options.render.read_bytes()), options.out)
        return
    results = setting(options)
    results |= {"peak_gflops": {}, "peers": [], "variants": [], "cora": None, "accuracy": []}
    results["full_batch"] = []
    since = time.perf_counter()
    try:
        with tempfile.TemporaryDirectory(prefix="graphs-", dir=options.out) as work:
            bench = Bench(options.vrgnn, Path(work), options.scale, options.rounds, options.steps)
            measure(options, bench, results)
    finally:
        # A failure or Ctrl-C keeps what has been measured, or else the earlier results.
        if any(results[key] for key in ("peers", "variants", "full_batch", "cora", "accuracy")):
            write(results | {"seconds": time.perf_counter() - since}, options.out)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
