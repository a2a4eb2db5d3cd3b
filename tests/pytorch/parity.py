"""Checks that vrgnn trains as PyTorch and PyG do.

Usage: parity.py PATH_TO_VRGNN [TRAIN_FLAG...]

From the same weights, with every edge and one batch of all training nodes, ten steps must give
PyTorch's losses and logits. Further flags go to `vrgnn train` and `vrgnn predict`, so
`--device cuda` checks a GPU.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected

NODES, EDGES, FEATURES, HIDDEN, CLASSES, TRAIN = 400, 1500, 41, 47, 5, 250
STEPS = 10
LEARNING_RATE = 0.001
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Setting:
    model: str
    layers: int = 2
    norm_and_head: bool = False
    weight_decay: float = 0.0
    multi_label: bool = False
    directed: bool = False


SETTINGS = [
    Setting("gcn"),
    Setting("sage"),
    Setting("gcn", layers=3, norm_and_head=True, weight_decay=0.01, directed=True),
    Setting("sage", layers=3, norm_and_head=True, multi_label=True, directed=True),
]


class Network(nn.Module):
    """PyG's own layers, so that the propagation is theirs and not a copy of ours."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        last = HIDDEN if setting.norm_and_head else CLASSES
        widths = [FEATURES] + [HIDDEN] * (setting.layers - 1) + [last]
        layer = GCNConv if setting.model == "gcn" else SAGEConv
        self.convolutions = nn.ModuleList(map(layer, widths[:-1], widths[1:]))
        normed = widths[1:] if setting.norm_and_head else []
        self.norms = nn.ModuleList(map(nn.LayerNorm, normed))
        self.head = nn.Linear(HIDDEN, CLASSES) if setting.norm_and_head else None

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        for index, convolution in enumerate(self.convolutions):
            x = convolution(x, edges)
            if self.norms:
                x = self.norms[index](x)
            if self.head is not None or index + 1 < len(self.convolutions):
                x = functional.elu(x)
        return x if self.head is None else self.head(x)

    def tensors(self) -> dict[str, Tensor]:
        """The weights under vrgnn's names."""
        state = self.state_dict()
        tensors = {name: state[name] for name in state if name.startswith("head.")}
        for index, convolution in enumerate(self.convolutions):
            prefix = f"layers.{index}.dense.0"
            if isinstance(convolution, GCNConv):
                weight, bias = convolution.lin.weight, convolution.bias
            else:
                own, neighbors = convolution.lin_r, convolution.lin_l
                weight, bias = torch.cat([own.weight, neighbors.weight], dim=1), neighbors.bias
            tensors |= {f"{prefix}.weight": weight, f"{prefix}.bias": bias}
            if self.norms:
                for part in ("weight", "bias"):
                    tensors[f"{prefix}.norm.{part}"] = state[f"norms.{index}.{part}"]
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


def train_pytorch(
    network: Network, setting: Setting, x: Tensor, y: Tensor, edges: Tensor
) -> tuple[list[float], Tensor]:
    """Each step's loss, and the logits after the last."""
    edges = remove_self_loops(edges)[0]
    edges = coalesce(edges) if setting.directed else to_undirected(edges)
    optimizer = torch.optim.Adam(
        network.parameters(), lr=LEARNING_RATE, weight_decay=setting.weight_decay
    )
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = network(x, edges)[:TRAIN]
        if setting.multi_label:
            loss = functional.binary_cross_entropy_with_logits(logits, y[:TRAIN].float())
        else:
            loss = functional.cross_entropy(logits, y[:TRAIN])
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses, network(x, edges).detach()


def train_vrgnn(
    binary: Path, machine: list[str], setting: Setting, folder: Path
) -> tuple[list[float], Tensor]:
    """The same, from the data set and the weights in the folder."""

    def run(arguments: str, *more: str) -> str:
        environment = os.environ | {"VRGNN_HOME": str(folder / "home")}
        command = [str(binary), *arguments.split(), *more]
        done = subprocess.run(
            command, cwd=folder, env=environment, text=True, capture_output=True, check=False
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    run("import graph.npz --out store" + (" --directed" if setting.directed else ""))
    norm, head = ("layer", "true") if setting.norm_and_head else ("none", "false")
    # Evaluating only at the end makes the saved model the last one.
    lines = run(
        f"""train store --out run --init init.safetensors --json --precision f32 --eval-every 0
        --model {setting.model} --layers {setting.layers} --dense-layers 1 --hidden {HIDDEN}
        --norm {norm} --head={head} --activation elu --dropout 0 --normalize none
        --sampler full --batch-size {TRAIN} --estimator plain --preaggregate=false
        --epochs {STEPS} --lr {LEARNING_RATE} --weight-decay {setting.weight_decay}
        --class-weights none""",
        *machine,
    )
    run("predict run store --out logits.npy --precision f32", *machine)
    events = map(json.loads, lines.splitlines())
    losses = [event["loss"] for event in events if event["event"] == "epoch"]
    return losses, torch.from_numpy(np.load(folder / "logits.npy"))


def compare(binary: Path, machine: list[str], setting: Setting, folder: Path) -> bool:
    torch.manual_seed(0)
    x = torch.randn(NODES, FEATURES)
    y = torch.randint(2, (NODES, CLASSES)) if setting.multi_label else x[:, :CLASSES].argmax(1)
    # Skewed ends give hubs, repeated edges, self loops and isolated nodes.
    edges = (torch.rand(2, EDGES) ** 3 * NODES).long()
    np.savez(
        folder / "graph.npz",
        x=x.numpy(),
        y=y.numpy(),
        edge_index=edges.numpy(),
        train_idx=np.arange(TRAIN),
        val_idx=np.arange(TRAIN, TRAIN + 50),
        test_idx=np.arange(TRAIN + 50, NODES),
    )
    network = Network(setting)
    save_file(network.tensors(), folder / "init.safetensors")

    losses, logits = train_vrgnn(binary, machine, setting, folder)
    expected_losses, expected_logits = train_pytorch(network, setting, x, y, edges)
    if len(losses) != STEPS or logits.shape != expected_logits.shape:
        print(f"FAILED {setting}: {len(losses)} losses, and logits of shape {logits.shape}")
        return False
    loss_error = float(np.abs(np.subtract(losses, expected_losses)).max())
    logit_error = float((logits - expected_logits).abs().max())
    passed = loss_error <= TOLERANCE and logit_error <= TOLERANCE
    verdict = "ok" if passed else "FAILED"
    print(f"{verdict} {setting}: losses within {loss_error:.1e}, logits within {logit_error:.1e}")
    return passed


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    binary, machine = Path(sys.argv[1]).resolve(), sys.argv[2:]
    outcomes = []
    for setting in SETTINGS:
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(compare(binary, machine, setting, Path(folder)))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
