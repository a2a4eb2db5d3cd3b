"""Trains a full-batch model from PyG's stock layers, and times its epochs with their validation.

Usage: stock_pyg.py WORKLOAD ARRAYS [FEED]

It tries each way of feeding the layers and prints the fastest, unless FEED names one. Then each
line on its input starts a turn, for which it prints the mean seconds of an epoch.
"""

import itertools
import json
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch_geometric
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

from workloads import FULL_BATCH, FullBatch

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}


@dataclass(frozen=True)
class Targets:
    labels: Tensor
    train: Tensor
    val: Tensor


class Layer(nn.Module):
    def __init__(self, workload: FullBatch, inputs: int) -> None:
        super().__init__()
        # Adding the self loops once is as good as `cached`, which GATConv lacks.
        self.convolution = (
            GATConv(inputs, workload.hidden // workload.heads, workload.heads, add_self_loops=False)
            if workload.model == "gat"
            else GCNConv(inputs, workload.hidden, cached=True)
        )
        self.residual = (
            nn.Linear(inputs, workload.hidden, bias=False) if workload.residual else None
        )
        self.norm = NORMS[workload.norm](workload.hidden)

    def forward(self, x: Tensor, graph: Tensor) -> Tensor:
        products = self.convolution(x, graph)
        if self.residual is not None:
            products += self.residual(x)
        return functional.relu(self.norm(products), inplace=True)


class Trainer:
    def __init__(self, workload: FullBatch, x: Tensor, graph: Tensor, targets: Targets) -> None:
        self.workload = workload
        self.x = x
        self.graph = graph
        self.targets = targets
        widths = [x.shape[1]] + [workload.hidden] * (workload.layers - 1)
        self.layers = nn.ModuleList(Layer(workload, width) for width in widths)
        self.head = nn.Linear(workload.hidden, int(targets.labels.max()) + 1)
        parameters = [*self.layers.parameters(), *self.head.parameters()]
        self.adam = torch.optim.Adam(parameters, lr=0.01, fused=True)
        # The first epoch fills the layers' caches.
        self.epoch()

    def logits(self, nodes: Tensor, training: bool) -> Tensor:
        self.layers.train(training)
        x = self.x
        for index, layer in enumerate(self.layers):
            if index > 0:
                x = functional.dropout(x, self.workload.dropout, training)
            x = layer(x, self.graph)
        logits: Tensor = self.head(functional.dropout(x[nodes], self.workload.dropout, training))
        return logits

    def epoch(self) -> float:
        """Takes a step, and gives the validation score."""
        targets = self.targets
        self.adam.zero_grad()
        logits = self.logits(targets.train, training=True)
        functional.cross_entropy(logits, targets.labels[targets.train]).backward()
        self.adam.step()
        with torch.no_grad():
            logits = self.logits(targets.val, training=False)
        return score(self.workload.metric, logits, targets.labels[targets.val])

    def epoch_seconds(self, epochs: int) -> float:
        since = time.perf_counter()
        for _ in range(epochs):
            self.epoch()
        return (time.perf_counter() - since) / epochs


def score(metric: str, logits: Tensor, labels: Tensor) -> float:
    if metric == "accuracy":
        return float((logits.argmax(dim=1) == labels).float().mean())
    is_positive = labels[(logits[:, 1] - logits[:, 0]).argsort()] == 1
    negatives_below = (~is_positive).cumsum(0)
    return float(negatives_below[is_positive].float().mean() / negatives_below[-1])


def fastest(
    workload: FullBatch, arrays: Path, only: str | None
) -> tuple[str, Trainer, dict[str, float]]:
    """The best way of feeding the layers, its trainer, and the seconds of each way tried."""

    def load(name: str) -> Tensor:
        return torch.as_tensor(np.load(arrays / f"{name}.npy"), device=torch.get_default_device())

    x = load("x")
    edges = load("edge_index")
    if workload.model == "gat":
        edges = add_self_loops(edges, num_nodes=len(x))[0]
    targets = Targets(load("y"), load("train_idx"), load("val_idx"))
    features = {"dense": x}
    if workload.sparse_features:
        rows = x.to_sparse_csr()
        features = {"CSR": rows, "COO": rows.to_sparse_coo().coalesce(), "dense": x}
    graphs = {"CSR": to_torch_csr_tensor(edges.flip(0), size=len(x)), "edge list": edges}

    name = "{} features, {} graph".format
    for layout, graph in itertools.product(features, graphs):
        if name(layout, graph) == only:
            return only, Trainer(workload, features[layout], graphs[graph], targets), {}

    # The two choices cost time apart, so each is varied with the other at its best so far.
    trainers: dict[tuple[str, str], Trainer] = {}
    seconds: dict[tuple[str, str], float] = {}

    def attempt(layout: str, graph: str) -> float:
        way = (layout, graph)
        if way not in seconds:
            trainers[way] = Trainer(workload, features[layout], graphs[graph], targets)
            seconds[way] = trainers[way].epoch_seconds(1)
            # Only a close contender is worth a second epoch, as a guard against noise.
            if seconds[way] < 2 * min(seconds.values()):
                seconds[way] = min(seconds[way], trainers[way].epoch_seconds(1))
        return seconds[way]

    graph = min(graphs, key=lambda graph: attempt(next(iter(features)), graph))
    layout = min(features, key=lambda layout: attempt(layout, graph))
    tried = {name(*way): value for way, value in seconds.items()}
    return name(layout, graph), trainers[layout, graph], tried


def main() -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    workload = FULL_BATCH[sys.argv[1]]
    only = sys.argv[3] if len(sys.argv) > 3 else None
    feed, trainer, tried = fastest(workload, Path(sys.argv[2]), only)
    version = f"PyG {torch_geometric.__version__} on PyTorch {torch.__version__}"
    print(json.dumps({"version": version, "feed": feed, "tried": tried}), flush=True)
    for _ in sys.stdin:
        print(json.dumps({"seconds": trainer.epoch_seconds(workload.epochs)}), flush=True)


if __name__ == "__main__":
    main()
