"""Checks that vrgnn trains as PyTorch and PyG do.

Usage: parity.py PATH_TO_VRGNN [TRAIN_FLAG...]

From the same weights, with every edge and one batch of all training nodes, ten steps must give
PyTorch's losses and logits. With dropout on, sparse features must give those of dense ones.
Further flags go to `vrgnn train` and `vrgnn predict`, so `--device cuda` checks a GPU.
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
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected

NODES, EDGES, FEATURES, HIDDEN, CLASSES, TRAIN = 400, 1500, 41, 47, 5, 250
STEPS = 10
LEARNING_RATE = 0.001
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Setting:
    model: str
    layers: int = 2
    heads: int = 1
    norm: str = "none"
    head: bool = False
    residual: bool = False
    weight_decay: float = 0.0
    multi_label: bool = False
    directed: bool = False
    weighted: bool = False
    regression: bool = False
    # The share of the features that are not zero.
    density: float = 1.0

    def hidden(self) -> int:
        return HIDDEN // self.heads * self.heads

    def training_nodes(self) -> int:
        """vrgnn's batch norm sees the rows that a batch reaches, and PyG's sees every node."""
        return NODES if self.norm == "batch" else TRAIN


SETTINGS = [
    Setting("gcn"),
    Setting("sage"),
    Setting("gcn", layers=3, norm="layer", head=True, weight_decay=0.01, directed=True),
    Setting("sage", layers=3, norm="layer", head=True, multi_label=True, directed=True),
    Setting("gcn", residual=True, directed=True),
    Setting("gcn", layers=4, norm="batch", head=True, residual=True),
    Setting("gcn", layers=3, norm="batch", residual=True, weight_decay=0.01),
    Setting("sage", layers=3, norm="batch", head=True, residual=True, weight_decay=0.01),
    Setting("gcn", weighted=True),
    Setting("gcn", layers=3, residual=True, weighted=True, directed=True, regression=True),
    Setting("gat"),
    Setting("gat", heads=4),
    Setting("gat", heads=4, layers=3, norm="layer", head=True, residual=True, directed=True),
    Setting("mlp", norm="batch", head=True, weight_decay=0.01),
]
# PyTorch draws other masks, so these set vrgnn against itself.
SPARSE_SETTINGS = [
    (Setting("gcn", density=0.08), ""),
    (Setting("gcn", norm="layer", head=True, residual=True, density=0.08), "--dropout-first"),
    (Setting("gat", heads=4, residual=True, density=0.08), ""),
    (Setting("sage", density=0.08), "--dropout-first"),
]


@dataclass(frozen=True)
class Outcome:
    losses: list[float]
    # After the last step.
    logits: Tensor


class Network(nn.Module):
    """PyG's own layers, so that the propagation is theirs and not a copy of ours."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        hidden = setting.hidden()
        last = hidden if setting.head else CLASSES
        widths = [FEATURES] + [hidden] * (setting.layers - 1) + [last]
        shapes = list(zip(widths[:-1], widths[1:], strict=True))

        def attention(inputs: int, outputs: int) -> nn.Module:
            if outputs == CLASSES:
                return GATConv(inputs, outputs, setting.heads, concat=False)
            return GATConv(inputs, outputs // setting.heads, setting.heads)

        kinds = {"gcn": GCNConv, "sage": SAGEConv, "gat": attention, "mlp": nn.Linear}
        layer = kinds[setting.model]
        self.convolutions = nn.ModuleList(layer(*shape) for shape in shapes)
        # The other models multiply a node's own row already.
        with_residual = shapes if setting.residual and setting.model in ("gcn", "gat") else []
        self.residuals = nn.ModuleList(nn.Linear(*shape, bias=False) for shape in with_residual)
        norm = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}[setting.norm]
        hidden_layers = setting.layers if setting.head else setting.layers - 1
        self.norms = nn.ModuleList(norm(hidden) for _ in range(hidden_layers))
        self.head = nn.Linear(hidden, CLASSES) if setting.head else None
        if setting.norm == "batch":
            # Away from 0, weight decay outweighs the roundings in these biases' gradients.
            for name, parameter in self.convolutions.named_parameters():
                if name.endswith("bias"):
                    nn.init.uniform_(parameter, 0.1, 0.3)

    def forward(self, x: Tensor, *edges: Tensor) -> Tensor:
        for index, layer in enumerate(self.convolutions):
            products = layer(x) if isinstance(layer, nn.Linear) else layer(x, *edges)
            x = products + self.residuals[index](x) if self.residuals else products
            if index < len(self.norms):
                x = functional.elu(self.norms[index](x))
        return x if self.head is None else self.head(x)

    def tensors(self) -> dict[str, Tensor]:
        """The weights under vrgnn's names."""
        state = self.state_dict()
        tensors = {name: state[name] for name in state if name.startswith("head.")}
        for index, layer in enumerate(self.convolutions):
            if isinstance(layer, SAGEConv):
                weight = torch.cat([layer.lin_r.weight, layer.lin_l.weight], dim=1)
                bias = layer.lin_l.bias
            else:
                weight = layer.weight if isinstance(layer, nn.Linear) else layer.lin.weight
                bias = layer.bias
            if isinstance(layer, GATConv):
                tensors[f"layers.{index}.attention.source"] = layer.att_src[0]
                tensors[f"layers.{index}.attention.target"] = layer.att_dst[0]
            tensors[f"layers.{index}.dense.0.weight"] = weight
            tensors[f"layers.{index}.dense.0.bias"] = bias
        for index, residual in enumerate(self.residuals):
            tensors[f"layers.{index}.residual.weight"] = residual.weight
        for index, norm in enumerate(self.norms):
            tensors |= norm.state_dict(prefix=f"layers.{index}.dense.0.norm.")
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


def edge_weights() -> Tensor:
    return 0.05 + torch.arange(EDGES) % 17 / 4


def train_pytorch(
    network: Network, setting: Setting, x: Tensor, y: Tensor, edges: Tensor
) -> Outcome:
    train = setting.training_nodes()
    edges, weights = coalesce(*remove_self_loops(edges, edge_weights()))
    if not setting.directed:
        edges, weights = to_undirected(edges, weights, reduce="max")
    graph = (edges, weights) if setting.weighted else (edges,)
    mean, deviation = 0.0, 1.0
    if setting.regression:
        mean, deviation = y[:train].mean(0), y[:train].std(0, correction=0)
    optimizer = torch.optim.Adam(
        network.parameters(), lr=LEARNING_RATE, weight_decay=setting.weight_decay
    )
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = network(x, *graph)[:train]
        if setting.regression:
            loss = functional.mse_loss(logits, (y[:train] - mean) / deviation)
        elif setting.multi_label:
            loss = functional.binary_cross_entropy_with_logits(logits, y[:train].float())
        else:
            loss = functional.cross_entropy(logits, y[:train])
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return Outcome(losses, network.eval()(x, *graph).detach() * deviation + mean)


def train_vrgnn(
    binary: Path, machine: list[str], setting: Setting, folder: Path, layout: str, dropout: str
) -> Outcome:
    """Trains from the data set and the weights in the folder."""

    def run(arguments: str, *more: str) -> str:
        environment = os.environ | {"VRGNN_HOME": str(folder / "home")}
        command = [str(binary), *arguments.split(), *more]
        done = subprocess.run(
            command, cwd=folder, env=environment, text=True, capture_output=True, check=False
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    directed = str(setting.directed).lower()
    more = ["--regression"] * setting.regression
    run(f"import graph.npz --out {layout} --directed={directed} --feature-layout {layout}", *more)
    # Evaluating only at the end makes the saved model the last one.
    lines = run(
        f"""train {layout} --out {layout}-run --init init.safetensors --json --precision f32
        --eval-every 0 --model {setting.model} --layers {setting.layers} --dense-layers 1
        --hidden {setting.hidden()} --heads {setting.heads}
        --norm {setting.norm} --head={str(setting.head).lower()}
        --residual={str(setting.residual).lower()} --activation elu {dropout} --normalize none
        --sampler full --batch-size all --estimator plain --preaggregate=false
        --epochs {STEPS} --lr {LEARNING_RATE} --weight-decay {setting.weight_decay}
        --class-weights none""",
        *machine,
    )
    run(f"predict {layout}-run {layout} --out {layout}.npy --precision f32", *machine)
    events = map(json.loads, lines.splitlines())
    losses = [event["loss"] for event in events if event["event"] == "epoch"]
    return Outcome(losses, torch.from_numpy(np.load(folder / f"{layout}.npy")))


def write_inputs(setting: Setting, folder: Path) -> tuple[Network, Tensor, Tensor, Tensor]:
    """Writes a data set and weights, and gives the network, the features, labels and edges."""
    torch.manual_seed(0)
    x = torch.randn(NODES, FEATURES)
    y = torch.randint(2, (NODES, CLASSES)) if setting.multi_label else x[:, :CLASSES].argmax(1)
    if setting.regression:
        y = 3 * x[:, :CLASSES] - 1
    # Skewed ends give hubs, repeated edges, self loops and isolated nodes.
    edges = (torch.rand(2, EDGES) ** 3 * NODES).long()
    if setting.density < 1:
        x = x.where(torch.rand_like(x) < setting.density, 0.0)
    splits = {"train_idx": np.arange(setting.training_nodes())}
    if setting.training_nodes() < NODES:
        splits |= {
            "val_idx": np.arange(TRAIN, TRAIN + 50),
            "test_idx": np.arange(TRAIN + 50, NODES),
        }
    arrays = {"x": x, "y": y, "edge_index": edges}
    if setting.weighted:
        arrays["edge_weight"] = edge_weights()
    np.savez(folder / "graph.npz", **arrays, **splits)
    network = Network(setting)
    save_file(network.tensors(), folder / "init.safetensors")
    return network, x, y, edges


def agree(name: str, found: Outcome, expected: Outcome, check_logits: bool = True) -> bool:
    if len(found.losses) != STEPS or found.logits.shape != expected.logits.shape:
        print(f"FAILED {name}: {len(found.losses)} losses, and logits of {found.logits.shape}")
        return False
    errors = {"losses": float(np.abs(np.subtract(found.losses, expected.losses)).max())}
    if check_logits:
        errors["logits"] = float((found.logits - expected.logits).abs().max())
    passed = all(error <= TOLERANCE for error in errors.values())
    details = ", ".join(f"{kind} within {error:.1e}" for kind, error in errors.items())
    print(f"{'ok' if passed else 'FAILED'} {name}: {details}")
    return passed


def compare_with_pytorch(binary: Path, machine: list[str], setting: Setting, folder: Path) -> bool:
    network, x, y, edges = write_inputs(setting, folder)
    found = train_vrgnn(binary, machine, setting, folder, "dense", "--dropout 0")
    expected = train_pytorch(network, setting, x, y, edges)
    # A bias before a batch norm has a gradient of roundings alone, which Adam turns into whole
    # steps. No loss sees them, but evaluation does, unless weight decay steers that bias.
    biases_wander = setting.norm == "batch" and setting.weight_decay == 0
    return agree(str(setting), found, expected, check_logits=not biases_wander)


def compare_layouts(
    binary: Path, machine: list[str], setting: Setting, flags: str, folder: Path
) -> bool:
    write_inputs(setting, folder)
    dropout = f"--dropout 0.3 {flags}"
    sparse = train_vrgnn(binary, machine, setting, folder, "sparse", dropout)
    dense = train_vrgnn(binary, machine, setting, folder, "dense", dropout)
    return agree(f"sparse against dense, {setting} {dropout}", sparse, dense)


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    binary, machine = Path(sys.argv[1]).resolve(), sys.argv[2:]
    outcomes = []
    for setting in SETTINGS:
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(compare_with_pytorch(binary, machine, setting, Path(folder)))
    for setting, flags in SPARSE_SETTINGS:
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(compare_layouts(binary, machine, setting, flags, Path(folder)))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
