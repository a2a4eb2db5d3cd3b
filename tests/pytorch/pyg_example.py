"""Checks that examples/pyg_model.py gives the logits of `vrgnn predict`.

Usage: python tests/pytorch/pyg_example.py PATH/TO/vrgnn
"""

import itertools
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "pyg_model.py"
TOLERANCE = 1e-4
NODES, FEATURES, CLASSES = 90, 11, 5
FURTHER_CASES = [
    ("", "--model gcn --residual --norm batch --dropout-first --layers 3 --head"),
    ("--directed", "--model gcn --residual --norm none --dense-layers 2 --head=false"),
    ("", "--model gcn --residual --layers 1 --head=false"),
    ("--directed", "--model gcn --norm batch --dense-layers 2 --head=false"),
    ("", "--model sage --residual --norm batch --dropout-first"),
    ("", "--model mlp --residual --norm batch --dense-layers 2 --head"),
    ("", "--model mlp --norm layer --head=false"),
    ("", "--model gat --head=false"),
    ("--directed", "--model gat --heads 13 --residual --head=false --estimator cv"),
    ("--feature-layout sparse", "--model gat --heads 13 --residual --dense-layers 2 --norm batch"),
    ("--feature-layout sparse", "--model gcn --residual --normalize row"),
    ("--feature-layout sparse", "--model sage --normalize standardize"),
    ("--edge-weight w", "--model gcn --residual --normalize quantile"),
    ("--edge-weight w --directed --identity-features", "--model sage --normalize quantile"),
    ("--edge-weight count", "--model gat --heads 13 --layers 3 --head=false"),
    ("", "--model sage --relations direction --project 7"),
    ("--edge-weight w", "--model gcn --relations kind --head=false"),
    ("--directed", "--model gcn --relations direction --residual"),
    ("", "--model gat --project 4"),
    ("--feature-layout sparse", "--model mlp --project 4 --head=false"),
]
TABLE_CASES = [
    ("", "--model sage --relations kind"),
    ("--edge-weight none", "--model sage --relations kind --project 5"),
    ("--edge-weight count", "--model gcn --relations kind"),
    ("", "--model gcn --relations direction"),
    ("", "--model sage"),
    ("--edge-weight count", "--model gcn --normalize standardize"),
    ("--edge-weight none --directed", "--model gat --heads 13 --normalize quantile"),
    ("--identity-features", "--model sage --normalize by-column"),
    ("--feature-precision bf16", "--model gcn --normalize row"),
]


def write_graph(path: Path) -> None:
    """A graph with isolated nodes, a hub, self loops, a row of zeros and a constant column."""
    random = np.random.default_rng(0)
    edges = random.integers(0, NODES - 5, size=(2, 300))
    edges[1, :40] = 0
    x = random.normal(1.0, 2.0, size=(NODES, FEATURES)).astype(np.float32)
    x[3], x[:, 4] = 0, 0
    ids = random.permutation(NODES)
    y = random.integers(0, CLASSES, size=NODES)
    split = {"train_idx": ids[:60], "val_idx": ids[60:75], "test_idx": ids[75:]}
    np.savez(path, edge_index=edges, x=x, y=y, w=random.exponential(size=300), **split)


def write_tables(folder: Path) -> None:
    """Two kinds of node with gaps, categories and text, and weighted edges of two kinds."""
    random = np.random.default_rng(2)
    words = ["red", "green", "blue", "salt", "iron", "wool", "clay", "oak"]
    users = {
        "user_id": range(NODES),
        "age": np.where(random.random(NODES) < 0.1, np.nan, random.normal(40, 9, NODES)),
        "seen": 1.7e9 + random.integers(1000, size=NODES),
        "land": random.choice(["fr", "vn"], NODES),
        "note": [" ".join(random.choice(words, 7)) for _ in range(NODES)],
        "label": np.arange(NODES) % CLASSES,
    }
    shops = {"shop_id": range(20), "sales": random.lognormal(8, 2, 20)}
    orders = {
        "user_id": random.integers(NODES, size=300),
        "shop_id": random.integers(20, size=300),
        "kind": random.choice(["cash", "card"], 300),
        "weight": random.exponential(size=300),
    }
    folder.mkdir()
    for name, table in {"users": users, "shops": shops, "orders": orders}.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)


def cases() -> list[tuple[str, str]]:
    """The import's flags and the model's, for every combination that changes the tensors' use."""
    choices = itertools.product(
        ("gcn", "sage"),
        ("none", "layer"),
        ("false", "true"),
        (1, 2),
        ("none", "row", "standardize"),
    )
    random = np.random.default_rng(1)
    combinations = [
        (
            f"--directed={random.choice(['false', 'true'])}",
            f"--model {model} --norm {norm} --head={head} --dense-layers {dense}"
            f" --normalize {scaling} --layers {random.integers(1, 4)}"
            f" --activation {random.choice(['relu', 'elu'])}",
        )
        for model, norm, head, dense, scaling in choices
    ]
    return combinations + FURTHER_CASES


def vrgnn(arguments: str) -> None:
    done = subprocess.run([BINARY, *arguments.split()], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"vrgnn {arguments}: {done.stderr}"


def check_tables(importing: str, model: str) -> float:
    tables = "--nodes tables/users.csv --nodes tables/shops.csv --edges tables/orders.csv"
    vrgnn(f"import {tables} --text note {importing} --out store --force")
    return check("store", model)


def check_fewer_kinds(names: list[str]) -> float:
    """The model sees three kinds of edge, and the export has the last two or the last alone."""
    edges = pd.read_csv("tables/orders.csv")[["user_id", "shop_id"]]
    edges = edges.set_axis(["source", "target"], axis=1).assign(kind=names * (len(edges) // 3))
    for count in (1, 2, 3):
        edges[edges.kind.isin(names[-count:])].to_csv("kinds.csv", index=False)
        vrgnn(f"import --nodes tables/users.csv --edges kinds.csv --out kinds{count} --force")
    return max(check(f"kinds{count}", "--relations kind", "kinds3") for count in (1, 2))


def check(data: str, model: str, trained_on: str | None = None) -> float:
    vrgnn(f"export {data} --out arrays --force")
    # A few steps move the biases and the norms off their initial zeros and ones.
    training = "--hidden 13 --epochs 1 --batch-size 12 --lr 0.03 --device cpu --threads 1"
    vrgnn(f"train {trained_on or data} {model} {training} --out run --force")
    vrgnn(f"predict run {data} --device cpu --out expected.npy")
    # In this process, because importing PyG takes seconds.
    with mock.patch("sys.argv", [EXAMPLE, "run/model.safetensors", "arrays", "found.npy"]):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    expected, found = np.load("expected.npy"), np.load("found.npy")
    assert found.shape == expected.shape == (NODES, CLASSES), model
    assert np.ptp(expected, axis=0).max() > 100 * TOLERANCE, f"{model}: the logits are constant"
    error = float(np.abs(found - expected).max())
    assert error <= TOLERANCE, f"{data} {model}: the logits differ by {error}"
    return error


if __name__ == "__main__":
    BINARY = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["VRGNN_HOME"] = folder
        write_graph(Path("graph.npz"))
        write_tables(Path("tables"))
        errors = [check(f"graph.npz {importing}", model) for importing, model in cases()]
        errors += [check_tables(*case) for case in TABLE_CASES]
        kinds = [["a", "b", "c"], ["-1", "0", "1"], ["a", "1", "2"], ["01", "02", "10"]]
        errors += map(check_fewer_kinds, kinds)
    print(f"{len(errors)} models agree with PyG; the largest difference is {max(errors):.1e}")
