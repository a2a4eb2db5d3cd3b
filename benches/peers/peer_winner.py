"""Trains a full-batch run's model again in PyG's stock layers, as a whole process.

Usage: peer_winner.py RUN ARRAYS

It takes as many epochs and validations as the run did, from new weights, and prints the test score
of the best one. The graph is a cached CSR tensor, and features that are mostly zeros are sparse.
"""

import json
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor

from stock_pyg import score

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
from pyg_model import build, scale

MOST_SPARSE_SHARE = 0.15


def dropped(x: Tensor, rate: float, is_training: bool) -> Tensor:
    if x.layout == torch.strided:
        return functional.dropout(x, rate, is_training)
    values = functional.dropout(x.values(), rate, is_training)
    return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)


def main() -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    run, arrays = map(Path, sys.argv[1:])
    settings = tomllib.loads((run / "config.toml").read_text())
    done = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    if settings["sampler"] != "full" or settings["relations"] != "none":
        sys.exit("error: this script trains only full batches without relations")
    with safe_open(run / "model.safetensors", framework="pt") as file:
        description = json.loads(file.metadata()["vrgnn"])
    model = build(description["architecture"], load_file(run / "model.safetensors"))
    torch.manual_seed(settings["seed"])
    for module in model.modules():
        getattr(module, "reset_parameters", lambda: None)()
        if isinstance(module, GCNConv):
            module.cached = True

    names = ("x", "y", "edge_index", "train_idx", "val_idx", "test_idx")
    x, y, edges, train, val, test = (
        torch.from_numpy(np.load(arrays / f"{it}.npy")) for it in names
    )
    graph = to_torch_csr_tensor(edges.flip(0), size=len(x))
    x = scale(x, description["scaling"])
    # SAGEConv takes only dense features.
    if settings["model"] != "sage" and x.count_nonzero() < MOST_SPARSE_SHARE * x.numel():
        x = x.to_sparse_csr()

    def logits(is_training: bool) -> Tensor:
        model.train(is_training)
        rows = x
        for index, step in enumerate(model.steps):
            rate = settings["dropout" if index else "input-dropout"]
            rows = step(dropped(rows, rate, is_training) if rate else rows, graph, None)
        return rows

    decay = settings["weight-decay"]
    adam = torch.optim.Adam(model.parameters(), settings["lr"], weight_decay=decay, fused=True)
    best = (0.0, 0.0)
    for epoch in range(1, done["epochs"] + 1):
        adam.zero_grad()
        functional.cross_entropy(logits(True)[train], y[train]).backward()
        adam.step()
        if epoch % settings["eval-every"] == 0:
            with torch.no_grad():
                exact = logits(False)
            of_val, of_test = (score(done["metric"], exact[part], y[part]) for part in (val, test))
            best = max(best, (of_val, of_test), key=lambda scores: scores[0])
    print(json.dumps({"val": best[0], "test": best[1]}))


if __name__ == "__main__":
    main()
