"""Turns a run's measurements into ratios and Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import mean, median
from typing import NamedTuple

from processes import Record

NAMES = {"vrgnn": "vrgnn", "pyg": "PyG", "dgl": "DGL"}


class Target(NamedTuple):
    title: str
    at_least: bool
    must: float
    aim: float | None


TARGETS = {
    "speed_f32": Target("Speed against the fastest peer, float32", True, 1.5, 3),
    "floor": Target("Time over the floor, float32", False, 2, 1.3),
    "speed_bf16": Target("Speed against the fastest peer, bf16", True, 1.5, 3),
    "memory": Target("Peak resident set against that peer's", False, 0.5, 0.25),
    "musae-facebook": Target("Speed against PyG, a full-batch epoch", True, 4, 8),
    "minesweeper": Target("Speed against PyG, a full-batch epoch", True, 3, 6),
    "amazon-computers": Target("Speed against PyG, a full-batch GAT epoch", True, 5, None),
    "gat_memory": Target("Peak resident set against PyG's, GAT", False, 0.25, None),
    "cora": Target("Speed against PyG, whole process", True, 25, 50),
    "spsc": Target("An `spsc` step over a `plain` one", False, 1.1, 1.05),
    "threads": Target("Speed of two threads against one", True, 1.7, 1.9),
    "growth": Target("A step on a graph ten times as large", False, 1.5, None),
}


def case_name(case: Record) -> str:
    return ", ".join(case[key] for key in ("workload", "graph", "precision") if key in case)


def step_seconds(case: Record) -> dict[str, float]:
    return {name: median(system["seconds"]) for name, system in case["systems"].items()}


def fastest_peer(case: Record) -> str:
    seconds = step_seconds(case)
    return min(seconds.keys() - {"vrgnn"}, key=lambda peer: seconds[peer])


def floor_seconds(results: Record, case: Record) -> float:
    return float(case["flops"] / results["peak_gflops"][case["precision"]] / 1e9)


def values(results: Record) -> Iterator[tuple[str, str, float]]:
    for case in results["peers"]:
        name, seconds, peer = case_name(case), step_seconds(case), fastest_peer(case)
        yield f"speed_{case['precision']}", name, seconds[peer] / seconds["vrgnn"]
        if case["precision"] == "f32":
            yield "floor", name, seconds["vrgnn"] / floor_seconds(results, case)
        ours, theirs = (case["systems"][side]["peak_resident_bytes"] for side in ("vrgnn", peer))
        yield "memory", name, ours / theirs
    for case in results.get("full_batch", []):
        seconds = step_seconds(case)
        yield case["graph"], case["graph"], seconds["pyg"] / seconds["vrgnn"]
        if case["graph"] == "amazon-computers":
            ours, theirs = (case["systems"][side]["peak_resident_bytes"] for side in seconds)
            yield "gat_memory", case["graph"], ours / theirs
    if cora := results["cora"]:
        yield "cora", "Cora", median(cora["pyg"]["seconds"]) / median(cora["vrgnn"]["seconds"])
    for case in results["variants"]:
        seconds = {name: median(times) for name, times in case["seconds"].items()}
        for ratio, above, below in (
            ("spsc", "base", "plain"),
            ("threads", "base", "threads"),
            ("growth", "growth", "base"),
        ):
            if above in seconds and below in seconds:
                yield ratio, case_name(case), seconds[above] / seconds[below]


def ratios(results: Record) -> list[Record]:
    found = list(values(results))
    return [
        {
            "ratio": ratio,
            "case": case,
            "value": value,
            "must": target.must,
            "aim": target.aim,
            "met": value >= target.must if target.at_least else value <= target.must,
        }
        for ratio, target in TARGETS.items()
        for kind, case, value in found
        if kind == ratio
    ]


def table(
    caption: str, header: Sequence[str], rows: Iterable[Sequence[str]], texts: int = 1
) -> str:
    """Nothing if there are no rows. All but the first `texts` columns are numbers."""
    body = list(rows)
    rule = ["---"] * texts + ["--:"] * (len(header) - texts)
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))
    return f"\n{caption}\n\n{lines}" if body else ""


def spread(seconds: list[float]) -> str:
    return f"{1e3 * median(seconds):,.0f} ({1e3 * min(seconds):,.0f}–{1e3 * max(seconds):,.0f})"


def mebibytes(count: int) -> str:
    return f"{count / 2**20:,.0f}"


def ratio_row(ratio: Record) -> list[str]:
    return [TARGETS[ratio["ratio"]].title, ratio["case"], f"{ratio['value']:.2f}"]


def introduction(results: Record) -> str:
    versions = [results["vrgnn"]]
    for case in (results["peers"] or results.get("full_batch", []))[:1]:
        versions += [
            system["version"] for system in case["systems"].values() if "version" in system
        ]
    peaks = [f"{peak:.0f} GFLOP/s in {name}" for name, peak in results["peak_gflops"].items()]
    facts = {
        "Command": f"`{results['command']}`, {results['seconds']:.0f} s",
        "Machine": f"{results['cpu']}; {results['cores']} cores;"
        f" load {results['load']:.1f} at the start",
        "One core's peak": ", ".join(peaks),
        "Versions": "; ".join(versions),
    }
    return "".join(f"- {name}: {fact}\n" for name, fact in facts.items() if fact)


def markdown(results: Record) -> str:
    peers, cora = results["peers"], results["cora"] or {}
    variants = {"base": "One thread", "threads": "Two", "plain": "`plain`", "growth": "10× graph"}
    tables = [
        table(
            "Ratios of medians, on one thread unless stated:",
            ["Ratio", "Case", "Measured"],
            map(ratio_row, ratios(results)),
            texts=2,
        ),
        table(
            f"Milliseconds a step: the median of {results['rounds']} turns, and their range.",
            ["Case", *NAMES.values(), "GFLOP", "Floor"],
            (
                [
                    case_name(case),
                    *(spread(case["systems"][name]["seconds"]) for name in NAMES),
                    f"{case['flops'] / 1e9:.1f}",
                    f"{1e3 * floor_seconds(results, case):.0f}",
                ]
                for case in peers
            ),
        ),
        table(
            "Peak resident set in MiB, without evaluation; and vrgnn's `peak_bytes`, with it.",
            ["Case", *NAMES.values(), "`peak_bytes`"],
            (
                [
                    case_name(case),
                    *(mebibytes(case["systems"][name]["peak_resident_bytes"]) for name in NAMES),
                    mebibytes(case["systems"]["vrgnn"]["peak_bytes"]),
                ]
                for case in peers
            ),
        ),
        table(
            "vrgnn against itself, in float32 and milliseconds a step:",
            ["Case", *variants.values()],
            (
                [case_name(case), *(spread(times[v]) if v in times else "–" for v in variants)]
                for case in results["variants"]
                if (times := case["seconds"])
            ),
        ),
        table(
            "Milliseconds a full-batch epoch with its validation, against PyG's stock layers:",
            ["Graph", "PyG's fastest input", "vrgnn", "PyG", "Peak MiB: vrgnn / PyG"],
            (
                [
                    case["graph"],
                    case["systems"]["pyg"]["feed"],
                    *(spread(case["systems"][name]["seconds"]) for name in ("vrgnn", "pyg")),
                    " / ".join(
                        mebibytes(system["peak_resident_bytes"])
                        for system in case["systems"].values()
                    ),
                ]
                for case in results.get("full_batch", [])
            ),
            texts=2,
        ),
        table(
            "Training Cora, as a whole process:",
            ["System", "Milliseconds", "Mean test accuracy"],
            (
                [NAMES[name], spread(system["seconds"]), f"{mean(system['test']):.1%}"]
                for name, system in cora.items()
            ),
        ),
        table(
            "Test accuracy at the best of equally many epochs, from one seed:",
            ["Case", "Epochs", *NAMES.values()],
            (
                [case_name(case), str(case["epochs"]), *(f"{case['test'][s]:.1%}" for s in NAMES)]
                for case in results["accuracy"]
            ),
        ),
    ]
    return introduction(results) + "".join(tables)
