"""Checks that `--relations kind` trains as PyG's `RGCNConv` does.

Usage: rgcn.py PATH_TO_VRGNN [TRAIN_FLAG...]

From the same weights, on three kinds of edge in both directions, eight full-batch steps must give
PyG's losses. Further flags go to `vrgnn train`, so `--device cuda` checks a GPU.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import RGCNConv

NODES, EDGES, KINDS, FEATURES, HIDDEN, CLASSES, TRAIN = 400, 2500, 3, 41, 47, 5, 250
STEPS = 8
LEARNING_RATE = 0.01
TOLERANCE = 1e-4


class Network(nn.Module):
    def __init__(self, project: int) -> None:
        super().__init__()
        self.projection = nn.Linear(FEATURES, project, bias=False) if project else nn.Identity()
        self.layers = nn.ModuleList(
            [RGCNConv(project or FEATURES, HIDDEN, 2 * KINDS), RGCNConv(HIDDEN, CLASSES, 2 * KINDS)]
        )

    def forward(self, x: Tensor, edges: Tensor, relations: Tensor) -> Tensor:
        hidden = functional.elu(self.layers[0](self.projection(x), edges, relations))
        return self.layers[1](hidden, edges, relations)

    def tensors(self) -> dict[str, Tensor]:
        """The weights under vrgnn's names."""
        tensors = self.projection.state_dict(prefix="projection.")
        for index, layer in enumerate(self.layers):
            tensors[f"layers.{index}.dense.0.weight"] = torch.cat([layer.root, *layer.weight]).T
            tensors[f"layers.{index}.dense.0.bias"] = layer.bias
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


def pyg_losses(network: Network, x: Tensor, y: Tensor, listed: Tensor) -> list[float]:
    """`listed` has a source, a target and a kind in each column."""
    source, target, kind = listed[:, listed[0] != listed[1]].unique(dim=1)
    edges = torch.stack([torch.cat([source, target]), torch.cat([target, source])])
    relations = torch.cat([2 * kind, 2 * kind + 1])
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(x, edges, relations)[:TRAIN], y[:TRAIN])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def largest_error(binary: Path, machine: list[str], project: int, folder: Path) -> float:
    torch.manual_seed(0)
    x = torch.randn(NODES, FEATURES)
    y = x[:, :CLASSES].argmax(1)
    # Skewed ends give hubs, self loops, repeated edges, and pairs that have several kinds.
    ends = (torch.rand(2, EDGES) ** 3 * NODES).long()
    kinds = (torch.rand(EDGES) ** 2 * KINDS).long()
    np.savez(
        folder / "graph.npz", x=x, y=y, edge_index=ends, edge_type=kinds, train_idx=np.arange(TRAIN)
    )
    network = Network(project)
    save_file(network.tensors(), folder / "init.safetensors")
    flags = f"""train graph.npz --init init.safetensors --json --precision f32 --model sage
        --relations kind --project {project} --layers 2 --hidden {HIDDEN} --norm none --head=false
        --activation elu --dropout 0 --normalize none --sampler full --batch-size all
        --epochs {STEPS} --lr {LEARNING_RATE}"""
    done = subprocess.run(
        [binary, *flags.split(), *machine],
        cwd=folder,
        env=os.environ | {"VRGNN_HOME": str(folder / "home")},
        text=True,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    events = map(json.loads, done.stdout.splitlines())
    found = [event["loss"] for event in events if event["event"] == "epoch"]
    expected = pyg_losses(network, x, y, torch.cat([ends, kinds[None]]))
    assert len(found) == STEPS and expected[-1] < expected[0] / 2, expected
    return float(np.abs(np.subtract(found, expected)).max())


if __name__ == "__main__":
    for columns in (0, 12):
        with tempfile.TemporaryDirectory() as name:
            error = largest_error(Path(sys.argv[1]).resolve(), sys.argv[2:], columns, Path(name))
        assert error <= TOLERANCE, f"--project {columns}: the losses differ by {error}"
        print(f"ok RGCNConv with --project {columns}: losses within {error:.1e}")
