"""Trains a full-batch model of PyG's `RGCNConv`, and times its epochs with their validation.

Usage: peer_rgcn.py ARRAYS FEED

ARRAYS is from `vrgnn export --sparse`. Each line on its input starts an epoch, for which it prints
the seconds.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import RGCNConv

HIDDEN = 64
DROPOUT = 0.3


class Network(nn.Module):
    def __init__(self, arrays: Path, feed: str) -> None:
        super().__init__()

        def load(name: str) -> Tensor:
            return torch.from_numpy(np.load(arrays / f"{name}.npy"))

        self.labels, self.train_nodes, self.val_nodes = map(load, ("y", "train_idx", "val_idx"))
        self.offsets, self.columns = load("x_indptr").long(), load("x_indices").long()
        self.values = load("x_data")
        nodes, features = load("x_shape").tolist()
        self.rows = None
        if "CSR" in feed:
            self.rows = torch.sparse_csr_tensor(
                self.offsets, self.columns, self.values, (nodes, features)
            )
        listed, kinds = load("edge_index"), load("edge_type")
        self.edges = torch.cat([listed, listed.flip(0)], dim=1)
        self.relations = torch.cat([2 * kinds, 2 * kinds + 1])
        if "sorted" in feed:
            order = (self.relations * nodes + self.edges[1]).argsort()
            self.edges, self.relations = self.edges[:, order], self.relations[order]

        count = int(self.relations.max()) + 1
        self.projection = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features, HIDDEN)))
        self.layers = nn.ModuleList(
            RGCNConv(HIDDEN, HIDDEN, count, is_sorted="sorted" in feed) for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(HIDDEN) for _ in range(2))
        self.head = nn.Linear(HIDDEN, int(self.labels.max()) + 1)

    def forward(self, nodes: Tensor) -> Tensor:
        if self.rows is None:
            x = functional.embedding_bag(
                self.columns,
                self.projection,
                self.offsets,
                mode="sum",
                per_sample_weights=self.values,
                include_last_offset=True,
            )
        else:
            x = self.rows @ self.projection
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = layer(functional.dropout(x, DROPOUT, self.training), self.edges, self.relations)
            x = functional.relu(norm(x), inplace=True)
        logits: Tensor = self.head(functional.dropout(x[nodes], DROPOUT, self.training))
        return logits


def main() -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    network = Network(Path(sys.argv[1]), sys.argv[2])
    adam = torch.optim.Adam(network.parameters(), lr=0.01, fused=True)
    train, val = network.train_nodes, network.val_nodes
    for _ in sys.stdin:
        since = time.perf_counter()
        adam.zero_grad()
        functional.cross_entropy(network.train()(train), network.labels[train]).backward()
        adam.step()
        with torch.no_grad():
            score = (network.eval()(val).argmax(dim=1) == network.labels[val]).float().mean()
        print(json.dumps({"seconds": time.perf_counter() - since, "val": float(score)}), flush=True)


if __name__ == "__main__":
    main()
