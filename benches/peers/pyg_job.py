"""Trains a preset's model from PyG's stock layers on any device, with validation after each epoch.

It prints JSON lines like those of `vrgnn train --json`. PyG's own sampler needs pyg-lib and runs on
the host, so the sampled model gets its blocks from the faster one in peer_torch.py.
"""

import argparse
import itertools
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import SAGEConv

import stock_pyg
from blocks import Csr, Graph
from peer_torch import Torch
from workloads import DEEP_GCN, OGB_SAGE


def as_tensor(matrix: Csr) -> Tensor:
    return torch.sparse_csr_tensor(
        matrix.offsets.long(),
        matrix.indices.long(),
        matrix.weights,
        (matrix.rows, matrix.columns),
        check_invariants=False,
    )


class SampledSage:
    """The `ogb-sage` preset. Its edges' weights make a mean of the layers' sums."""

    def __init__(self, arrays: Path, device: str) -> None:
        self.graph = Graph(arrays, OGB_SAGE, torch.float32, device)
        self.sampler = Torch(self.graph)
        self.every_edge = as_tensor(self.graph.propagation(torch.float32))
        inner = [OGB_SAGE.hidden] * (len(OGB_SAGE.hops) - 1)
        widths = [self.graph.features.shape[1], *inner, self.graph.classes]
        layers = [SAGEConv(*pair, aggr="sum") for pair in itertools.pairwise(widths)]
        self.layers = nn.ModuleList(layers).to(device)
        self.adam = torch.optim.Adam(self.layers.parameters(), OGB_SAGE.learning_rate, fused=True)

    def logits(self, x: Tensor, blocks: list[Tensor]) -> Tensor:
        for index, (layer, block) in enumerate(zip(self.layers, blocks, strict=True)):
            if index > 0:
                x = functional.dropout(x.relu(), OGB_SAGE.dropout, torch.is_grad_enabled())
            x = layer((x, x[: block.shape[0]]), block)
        return x

    def step(self, batch: Tensor) -> None:
        blocks: list[Tensor] = []
        nodes = batch
        for fanout in OGB_SAGE.hops:
            edges, nodes = self.sampler.neighbor(nodes, fanout, relabel=True)
            blocks.insert(0, as_tensor(edges))
        self.adam.zero_grad()
        logits = self.logits(self.graph.features[nodes], blocks)
        functional.cross_entropy(logits, self.graph.labels[batch]).backward()
        self.adam.step()

    def epoch(self) -> float:
        """Gives the validation score."""
        graph = self.graph
        order = graph.train[torch.randperm(len(graph.train), device=graph.train.device)]
        for batch in order.split(OGB_SAGE.batch_size):
            self.step(batch)
        with torch.no_grad():
            logits = self.logits(graph.features, [self.every_edge] * len(self.layers))
        return stock_pyg.score("accuracy", logits[graph.val], graph.labels[graph.val])


def epoch_of(preset: str, arrays: Path, device: str) -> Callable[[], float]:
    if preset == "ogb-sage":
        return SampledSage(arrays, device).epoch
    with torch.device(device):
        return stock_pyg.fastest(DEEP_GCN, arrays, "dense features, CSR graph")[1].epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrays", type=Path, help="the folder that `vrgnn export` wrote")
    parser.add_argument("--preset", choices=("deep-gcn", "ogb-sage"), required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()

    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    epoch = epoch_of(options.preset, options.arrays, options.device)
    for done in range(options.epochs):
        since = time.perf_counter()
        # The score is a number on the host, so the device has finished.
        record = {"event": "epoch", "epoch": done + 1, "val": epoch()}
        print(json.dumps(record | {"seconds": time.perf_counter() - since}), flush=True)


if __name__ == "__main__":
    main()
