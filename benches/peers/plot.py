"""Draws step times as an SVG with no background, in tones that show on light and dark pages."""

from html import escape

from processes import Record
from report import NAMES, fastest_peer, step_seconds

COLORS = {"vrgnn": "#2f81f7", "pyg": "#c97a1e", "dgl": "#8b8f98"}
INK = "#747d88"
TITLES = {"f32": "float32", "bf16": "bf16"}
MODELS = {"W1": "GraphSAGE, neighbours", "W2": "GCN, LADIES, SpSC"}
LABELS, PANEL, LONGEST_BAR, BAR, GAP, TOP = 170, 340, 240, 16, 16, 78


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, system: str) -> str:
    size = f'width="{width:.1f}" height="{BAR - 3}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} rx="2" fill="{COLORS[system]}"/>'


def plot(results: Record) -> str:
    cases, bold = results["peers"], 'font-weight="600"'
    rows = sorted({(case["workload"], case["graph"]) for case in cases})
    panels = list(dict.fromkeys(case["precision"] for case in cases))
    longest = max(max(step_seconds(case).values()) for case in cases)
    group = len(NAMES) * BAR + GAP
    width, height = LABELS + len(panels) * PANEL, TOP + len(rows) * group + 8

    title = "Milliseconds a training step on one CPU thread (shorter is better)"
    parts = [f"<title>{title}</title>", text(0, 16, title, f'{bold} font-size="15"')]
    for index, (system, name) in enumerate(NAMES.items()):
        parts += [bar(80 * index, 28, BAR - 3, system), text(80 * index + 19, 39, name)]
    for index, precision in enumerate(panels):
        parts.append(text(LABELS + index * PANEL, TOP - 10, TITLES[precision], bold))
    for index, (workload, graph) in enumerate(rows):
        y = TOP + index * group
        parts += [
            text(0, y + 19, f"{workload} on {graph}", bold),
            text(0, y + 36, MODELS[workload]),
        ]
    for case in cases:
        x, seconds = LABELS + panels.index(case["precision"]) * PANEL, step_seconds(case)
        for index, system in enumerate(NAMES):
            y = TOP + rows.index((case["workload"], case["graph"])) * group + index * BAR
            length, label = LONGEST_BAR * seconds[system] / longest, f"{1e3 * seconds[system]:,.0f}"
            style = ""
            if system == "vrgnn":
                label += f" ({seconds[fastest_peer(case)] / seconds[system]:.1f}×)"
                style = f'{bold} fill="{COLORS[system]}"'
            parts += [bar(x, y, length, system), text(x + length + 6, y + 11, label, style)]
    parts.append(text(0, height - 6, f"Generated graphs; {results['cpu']}", 'font-size="11"'))
    body = "\n".join(parts)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="13"'
        f' fill="{INK}">\n{body}\n</svg>\n'
    )
