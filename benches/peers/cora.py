"""Trains the `vrgcn-citation` model on Cora in PyG, on every edge, validating after each epoch.

Like vrgnn it aggregates the features once, and computes only the rows that a split's nodes reach.
"""

import copy
import json
import sys
import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import Linear
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import spmm, to_torch_coo_tensor, to_undirected

EPOCHS, HIDDEN, DROPOUT = 200, 32, 0.5


class Split:
    def __init__(self, nodes: Tensor, propagation: Tensor, sums: Tensor, labels: Tensor) -> None:
        rows = propagation.index_select(0, nodes).coalesce()
        reached = rows.indices()[1].unique()
        self.edges = rows.index_select(1, reached).to_sparse_csr()
        self.sums, self.labels = sums[reached], labels[nodes]


class Gcn(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = (
            Linear(*shape, weight_initializer="glorot", bias_initializer="zeros")
            for shape in ((features, HIDDEN), (HIDDEN, classes))
        )

    def forward(self, split: Split) -> Tensor:
        hidden = self.first(functional.dropout(split.sums, DROPOUT, self.training)).relu()
        sums = spmm(split.edges, hidden)
        logits: Tensor = self.second(functional.dropout(sums, DROPOUT, self.training))
        return logits

    @torch.no_grad()
    def accuracy(self, split: Split) -> float:
        return float((self.eval()(split).argmax(dim=1) == split.labels).float().mean())


def main() -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(int(sys.argv[2]))
    data = {name: torch.from_numpy(array) for name, array in np.load(sys.argv[1]).items()}
    features, labels = functional.normalize(data["x"], p=1), data["y"]
    edges, weights = gcn_norm(to_undirected(data["edge_index"]), num_nodes=len(labels))
    propagation = to_torch_coo_tensor(edges, weights, len(labels))
    sums = propagation @ features
    train, val, test = (
        Split(data[f"{part}_idx"], propagation, sums, labels) for part in ("train", "val", "test")
    )

    model = Gcn(features.shape[1], int(labels.max()) + 1)
    adam = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4, fused=True)
    best, best_model = -1.0, model
    for _ in range(EPOCHS):
        adam.zero_grad()
        functional.cross_entropy(model.train()(train), train.labels).backward()
        adam.step()
        if (score := model.accuracy(val)) > best:
            best, best_model = score, copy.deepcopy(model)
    print(json.dumps({"event": "done", "val": best, "test": best_model.accuracy(test)}))


if __name__ == "__main__":
    main()
