"""Sets one build of vrgnn against another, in turns; docs/performance.md gives the method."""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from measure import Bench
from processes import BenchmarkError
from report import spread
from workloads import PRECISIONS

PARTS = ("steps", "job", "eval-fanout")


def compare(name: str, rounds: int, sides: list[Callable[[], float]]) -> None:
    """Prints a row of a table. Each side gives its seconds."""
    turns = [[side() for side in sides] for _ in range(rounds)]
    before, after = ([turn[side] for turn in turns] for side in range(2))
    ratio = median(before) / median(after)
    print(f"| {name} | {spread(before)} | {spread(after)} | {ratio:.2f} |", flush=True)


def whole_seconds(bench: Bench, *arguments: object) -> float:
    since = time.perf_counter()
    bench.vrgnn(*arguments, "--device", "cpu").finish()
    return time.perf_counter() - since


def steps(old: Bench, new: Bench, precisions: list[str]) -> None:
    for precision, graph, workload in itertools.product(
        precisions, ("arxiv", "reddit/4"), ("W1", "W2")
    ):
        # The older build writes the store, since the newer one opens that too.
        data = old.data(graph, workload, old.steps)
        sides: list[Callable[[], float]] = [
            partial(bench.step_seconds, data, workload, precision=precision) for bench in (old, new)
        ]
        compare(f"{workload}, {graph}, {precision}", old.rounds, sides)


def job(old: Bench, new: Bench) -> None:
    store = old.work / "products"
    old.vrgnn("generate", "products", "--scale", 0.2 * old.scale, "--out", store).finish()
    train = ("train", store, "--preset", "spsc", "--epochs", 3)
    sides: list[Callable[[], float]] = [partial(whole_seconds, side, *train) for side in (old, new)]
    compare("Three epochs on products/5", old.rounds, sides)


def eval_fanout(old: Bench, new: Bench) -> None:
    store = old.work / "papers"
    run = old.work / "run"
    old.vrgnn("generate", "papers100m", "--scale", 0.01 * old.scale, "--out", store).finish()
    old.train(store, "--preset", "spsc", "--max-steps", 1, "--out", run, threads=0).finish()
    sampled = partial(whole_seconds, new, "evaluate", run, store, "--eval-fanout", 10)
    for name, bench in (("the older build's", old), ("its own", new)):
        exact = partial(whole_seconds, bench, "evaluate", run, store)
        compare(f"`--eval-fanout 10` against {name} exact pass", old.rounds, [exact, sampled])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the binary to compare with")
    parser.add_argument("new", type=Path, help="the binary to measure")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--steps", type=int, default=3, help="timed steps a turn")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the graphs' sizes")
    options = parser.parse_args()
    print("| Work | Before, ms | After, ms | Times as fast |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="graphs-") as work:
        old = Bench(options.old, Path(work), options.scale, options.rounds, options.steps)
        new = replace(old, binary=options.new)
        if "steps" in options.parts:
            steps(old, new, options.precisions)
        if "job" in options.parts:
            job(old, new)
        if "eval-fanout" in options.parts:
            eval_fanout(old, new)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
