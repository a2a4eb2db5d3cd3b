"""Runs a model that vrgnn trained in PyTorch Geometric.

    vrgnn train DATA --out run
    vrgnn export DATA --out arrays
    python pyg_model.py run/model.safetensors arrays logits.npy

The logits are those of `vrgnn predict run DATA --out logits.npy`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv, Sequential


class Residual(nn.Module):
    """A convolution, plus a product of each node's own row."""

    def __init__(self, convolution: nn.Module, weight: Tensor) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.convolution = convolution
        self.own = nn.Linear(inputs, outputs, bias=False)
        self.own.load_state_dict({"weight": weight})

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        total: Tensor = self.convolution(x, edge_index) + self.own(x)
        return total


def dense_step(weight: Tensor, bias: Tensor, aggregation: str | None) -> nn.Module:
    """A product, after a "gcn" or "sage" aggregation or on its own."""
    outputs, inputs = weight.shape
    module: nn.Module
    if aggregation == "gcn":
        module = GCNConv(inputs, outputs)
        state = {"lin.weight": weight, "bias": bias}
    elif aggregation == "sage":
        module = SAGEConv(inputs // 2, outputs)
        own, neighbors = weight.chunk(2, dim=1)
        state = {"lin_r.weight": own, "lin_l.weight": neighbors, "lin_l.bias": bias}
    else:
        module = nn.Linear(inputs, outputs)
        state = {"weight": weight, "bias": bias}
    module.load_state_dict(state)
    return module


def attention_step(name: str, tensors: dict[str, Tensor], is_last: bool) -> nn.Module:
    """The first dense step of a GAT's layer. Heads that yield the logits are averaged."""
    weight = tensors[f"{name}.weight"]
    source = tensors[name.replace("dense.0", "attention.source")]
    target = tensors[name.replace("dense.0", "attention.target")]
    heads, width = source.shape
    module: nn.Module = GATConv(weight.shape[1], width, heads, concat=not is_last)
    state = {"lin.weight": weight, "att_src": source[None], "att_dst": target[None]}
    module.load_state_dict(state | {"bias": tensors[f"{name}.bias"]})
    return module


def norm(kind: str, name: str, tensors: dict[str, Tensor]) -> nn.Module:
    """The "layer" or "batch" norm of the dense step with this name."""
    width = len(tensors[f"{name}.bias"])
    module = nn.BatchNorm1d(width) if kind == "batch" else nn.LayerNorm(width)
    keys = module.state_dict().keys() - {"num_batches_tracked"}
    module.load_state_dict({key: tensors[f"{name}.norm.{key}"] for key in keys})
    return module


def build(architecture: dict[str, Any], tensors: dict[str, Tensor]) -> nn.Module:
    """A module that maps (x, edge_index) to logits. It has no dropout."""
    convolution = None if architecture["model"] == "mlp" else architecture["model"]
    steps = [
        (f"layers.{layer}.dense.{step}", convolution if step == 0 else None)
        for layer in range(architecture["layers"])
        for step in range(architecture["dense-layers"])
    ]
    if architecture["head"]:
        steps.append(("head", None))

    modules: list[tuple[nn.Module, str]] = []
    for name, aggregation in steps:
        is_last = name == steps[-1][0]
        if aggregation == "gat":
            step = attention_step(name, tensors, is_last)
        else:
            step = dense_step(tensors[f"{name}.weight"], tensors[f"{name}.bias"], aggregation)
        # GraphSAGE and the MLP multiply a node's own row already.
        if aggregation in ("gcn", "gat") and architecture.get("residual", False):
            step = Residual(step, tensors[name.replace("dense.0", "residual.weight")])
        modules.append((step, "x, edge_index -> x" if aggregation else "x -> x"))
        if is_last:
            break
        if architecture["norm"] != "none":
            modules.append((norm(architecture["norm"], name, tensors), "x -> x"))
        modules.append(({"relu": nn.ReLU, "elu": nn.ELU}[architecture["activation"]](), "x -> x"))
    model: nn.Module = Sequential("x, edge_index", modules)
    # Batch norm then uses its running figures.
    model.eval()
    return model


def scale(x: Tensor, scaling: dict[str, Any]) -> Tensor:
    """The features as the model saw them in training."""
    x = x.double()
    if scaling["kind"] == "row":
        sums = x.abs().sum(dim=1, keepdim=True)
        x = x / sums.where(sums > 0, 1.0)
    elif scaling["kind"] == "standardize":
        x = (x - x.new_tensor(scaling["mean"])) / x.new_tensor(scaling["deviation"])
    return x.float()


@torch.no_grad()
def predict(model_file: Path, arrays: Path) -> Tensor:
    with safe_open(model_file, framework="pt") as file:
        description = json.loads(file.metadata()["vrgnn"])
    model = build(description["architecture"], load_file(model_file))
    x, edge_index = (
        torch.from_numpy(np.load(arrays / f"{name}.npy")) for name in ("x", "edge_index")
    )
    logits: Tensor = model(scale(x, description["scaling"]), edge_index)
    return logits


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a vrgnn model in PyTorch Geometric.")
    parser.add_argument("model", type=Path, help="a run's model.safetensors")
    parser.add_argument("arrays", type=Path, help="the folder that `vrgnn export` wrote")
    parser.add_argument("out", type=Path, help="the .npy file for the logits")
    arguments = parser.parse_args()
    np.save(arguments.out, predict(arguments.model, arguments.arrays).numpy())


if __name__ == "__main__":
    main()
