"""Checks that `--lazy-adam` trains as PyTorch's `SparseAdam` does.

Usage: sparse_adam.py PATH_TO_VRGNN [TRAIN_FLAG...]

From the same weights, a GraphSAGE whose first weights are two `EmbeddingBag`s must end with
PyTorch's tensors. An epoch is two batches, each of one node. The rows that a step leaves out are
what sets `SparseAdam` apart from `Adam`, so the dense update must give other tensors.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

NODES, WORDS, WORDS_A_NODE, HIDDEN, CLASSES = 60, 900, 6, 19, 2
EPOCHS = 3
LEARNING_RATE = 0.01
TOLERANCE = 1e-6
TRAIN = (0, 30)


def neighbors(node: int) -> list[int]:
    return [(node - 1) % NODES, (node + 1) % NODES]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bags = nn.ModuleList(
            nn.EmbeddingBag(WORDS, HIDDEN, mode="sum", sparse=True) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.randn(HIDDEN))
        self.head = nn.Linear(HIDDEN, CLASSES)

    def forward(self, x: Tensor, node: int) -> Tensor:
        hidden = self.bias
        for bag, row in zip(self.bags, [x[node], x[neighbors(node)].mean(0)], strict=True):
            words = row.nonzero().T
            hidden = hidden + bag(words, per_sample_weights=row[words])
        return self.head(functional.elu(hidden))

    def tensors(self) -> dict[str, Tensor]:
        """The weights under vrgnn's names."""
        tensors = self.head.state_dict(prefix="head.")
        tensors["layers.0.dense.0.weight"] = torch.cat([bag.weight for bag in self.bags]).T
        tensors["layers.0.dense.0.bias"] = self.bias
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


def seeded_network() -> Network:
    torch.manual_seed(1)
    return Network()


def trained(x: Tensor, y: Tensor, order: tuple[int, ...]) -> dict[str, Tensor]:
    network = seeded_network()
    optimizers = [
        torch.optim.SparseAdam(list(network.bags.parameters()), lr=LEARNING_RATE),
        torch.optim.Adam([network.bias, *network.head.parameters()], lr=LEARNING_RATE),
    ]
    for node in order:
        network.zero_grad()
        functional.cross_entropy(network(x, node), y[node, None]).backward()
        for optimizer in optimizers:
            optimizer.step()
    return network.tensors()


def errors(binary: Path, machine: list[str], folder: Path) -> dict[bool, float]:
    """For each value of `--lazy-adam`, the distance from PyTorch under the nearest shuffle."""
    torch.manual_seed(0)
    x = torch.zeros(NODES, WORDS)
    # Skewed, so that the two batches share some words.
    words = (torch.rand(NODES, WORDS_A_NODE) ** 4 * WORDS).long()
    x.scatter_(1, words, 0.1 + 0.2 * torch.rand(NODES, WORDS_A_NODE))
    y = (torch.arange(NODES) >= NODES // 2).long()
    edges = np.array([[other, node] for node in range(NODES) for other in neighbors(node)]).T
    np.savez(folder / "graph.npz", x=x, y=y, edge_index=edges, train_idx=np.array(TRAIN))
    save_file(seeded_network().tensors(), folder / "init.safetensors")
    shuffles = itertools.product([TRAIN, TRAIN[::-1]], repeat=EPOCHS)
    candidates = [trained(x, y, sum(epochs, ())) for epochs in shuffles]
    distances = {}
    for is_lazy in (True, False):
        flags = f"""train graph.npz --init init.safetensors --precision f32 --model sage --layers 1
            --hidden {HIDDEN} --norm none --activation elu --dropout 0 --normalize none
            --batch-size 1 --epochs {EPOCHS} --lr {LEARNING_RATE} --lazy-adam={is_lazy}
            --out run --force"""
        done = subprocess.run(
            [binary, *flags.lower().split(), *machine],
            cwd=folder,
            env=os.environ | {"VRGNN_HOME": str(folder / "home")},
            text=True,
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        found = load_file(folder / "run/model.safetensors")
        distances[is_lazy] = min(
            float(torch.cat([(found[name] - it).flatten() for name, it in own.items()]).abs().max())
            for own in candidates
        )
    return distances


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        error = errors(Path(sys.argv[1]).resolve(), sys.argv[2:], Path(name))
    assert error[True] <= TOLERANCE and error[False] > LEARNING_RATE / 2, error
    print(f"ok SparseAdam: weights within {error[True]:.1e}, and Adam's {error[False]:.1e} away")
