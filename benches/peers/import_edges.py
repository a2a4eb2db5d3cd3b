"""Times `vrgnn import` on a CSV of edges with text ids, against pandas and SciPy on the same file.

Both end with the symmetric graph in compressed rows, without repeats or self loops, and their
edge counts must agree. vrgnn also reads a node table and writes its store to disk.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

EDGES_A_NODE = 10


def write_tables(folder: Path, edges: int) -> None:
    folder.mkdir()
    random = np.random.default_rng(0)
    nodes = edges // EDGES_A_NODE
    ids = np.array([f"user_{number:x}" for number in random.permutation(nodes) * 4099], object)
    columns = {"id": ids, "label": random.integers(5, size=nodes), "f": random.random(nodes)}
    pd.DataFrame(columns).to_csv(folder / "nodes.csv", index=False)
    sources, targets = ids[random.integers(nodes, size=(2, edges))]
    with (folder / "edges.csv").open("w") as file:
        file.write("source,target\n")
        file.writelines(f"{s},{t}\n" for s, t in zip(sources, targets, strict=True))


def with_vrgnn(binary: Path, folder: Path) -> int:
    command = [str(binary), "import", str(folder), "--out", str(folder / "store"), "--force"]
    done = subprocess.run([*command, "--json"], check=True, capture_output=True)
    return int(json.loads(done.stdout)["edges"])


def with_pandas(engine: Literal["c", "pyarrow"], folder: Path) -> int:
    table = pd.read_csv(folder / "edges.csv", engine=engine)
    ends, ids = pd.factorize(pd.concat([table["source"], table["target"]]))
    sources, targets = ends.astype(np.int32).reshape(2, -1)
    kept = sources != targets
    entries = (np.ones(kept.sum(), bool), (targets[kept], sources[kept]))
    matrix = csr_matrix(entries, shape=(len(ids), len(ids)))
    return int((matrix + matrix.T).nnz)


def measure(binary: Path, sizes: list[int], repeats: int) -> list[dict[str, float]]:
    """Each importer's median seconds at each size. All take turns, so noise meets them alike."""
    importers: dict[str, Callable[[Path], int]] = {
        "vrgnn": partial(with_vrgnn, binary),
        "pandas": partial(with_pandas, "c"),
        "pandas_pyarrow": partial(with_pandas, "pyarrow"),
    }
    seconds = defaultdict(list)
    counts: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as root:
        for size in sizes:
            write_tables(Path(root, str(size)), size)
        for _, name, size in product(range(repeats), importers, sizes):
            start = time.perf_counter()
            count = importers[name](Path(root, str(size)))
            seconds[name, size].append(time.perf_counter() - start)
            if counts.setdefault(size, count) != count:
                raise SystemExit(f"{name} finds {count} edges, not {counts[size]}")
    return [{name: float(np.median(seconds[name, size])) for name in importers} for size in sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vrgnn", type=Path, default=Path("target/release/vrgnn"))
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sizes = [arguments.edges // 10, arguments.edges]
    small, large = measure(arguments.vrgnn, sizes, arguments.repeats)
    for edges, seconds in zip(sizes, (small, large), strict=True):
        ratios = {name: round(value / seconds["vrgnn"], 2) for name, value in seconds.items()}
        print(json.dumps({"edges": edges, "seconds": seconds, "over_vrgnn": ratios}))
    growth = {name: round(large[name] / small[name], 1) for name in large}
    print(json.dumps({"growth_for_ten_times_the_edges": growth}))


if __name__ == "__main__":
    main()
