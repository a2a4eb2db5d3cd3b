"""Runs a model that vrgnn trained in PyTorch Geometric.

    vrgnn train DATA --out run
    vrgnn export DATA --out arrays
    python pyg_model.py run/model.safetensors arrays logits.npy

The logits are those of `vrgnn predict run DATA --out logits.npy`.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import coalesce, remove_self_loops, scatter, softmax, to_undirected


def weighted_sage(layer: SAGEConv, x: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    """PyG's own layer takes no weights. With them its mean is a weighted one."""
    source, target = edge_index
    share = weight / scatter(weight, target, dim_size=len(x))[target]
    mean = scatter(x[source] * share[:, None], target, dim_size=len(x))
    total: Tensor = layer.lin_l(mean) + layer.lin_r(x)
    return total


def weighted_gat(layer: GATConv, x: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    """The same for attention, where a weight multiplies the exponential of its edge's score."""
    loops = torch.arange(len(x), device=x.device)
    source, target = torch.cat([edge_index, loops.expand(2, -1)], dim=1)
    values = layer.lin(x).view(len(x), layer.heads, -1)
    scores = (values * layer.att_src).sum(-1)[source] + (values * layer.att_dst).sum(-1)[target]
    logarithms = torch.cat([weight.log(), weight.new_zeros(len(x))])[:, None]
    shares = softmax(nn.functional.leaky_relu(scores, 0.2) + logarithms, target, num_nodes=len(x))
    sums = scatter(values[source] * shares[..., None], target, dim_size=len(x))
    total: Tensor = (sums.flatten(1) if layer.concat else sums.mean(1)) + layer.bias
    return total


class Step(nn.Module):
    """A convolution or a product, plus any product of each node's own row, and what follows."""

    def __init__(self, layer: nn.Module, residual: Tensor | None, after: list[nn.Module]) -> None:
        super().__init__()
        self.layer = layer
        self.own = None
        if residual is not None:
            self.own = nn.Linear(residual.shape[1], residual.shape[0], bias=False)
            self.own.load_state_dict({"weight": residual})
        self.after = nn.Sequential(*after)

    def forward(self, x: Tensor, edge_index: Tensor, weight: Tensor | None) -> Tensor:
        if isinstance(self.layer, nn.Linear):
            products = self.layer(x)
        elif weight is None:
            products = self.layer(x, edge_index)
        elif isinstance(self.layer, SAGEConv):
            products = weighted_sage(self.layer, x, edge_index, weight)
        elif isinstance(self.layer, GATConv):
            products = weighted_gat(self.layer, x, edge_index, weight)
        else:
            products = self.layer(x, edge_index, weight)
        output: Tensor = self.after(products if self.own is None else products + self.own(x))
        return output


class Network(nn.Module):
    """Maps (x, edge_index) or (x, edge_index, edge_weight) to logits. It has no dropout."""

    def __init__(self, steps: list[Step], description: dict[str, Any]) -> None:
        super().__init__()
        self.steps = nn.ModuleList(steps)
        self.scaling = description.get("scaling", {"kind": "none"})
        self.directed = description.get("directed", True)
        self.units = description.get("units", [])
        self.weighted = description.get("weighted", False)
        recipe = description.get("recipe", {})
        self.encoding = recipe.get("encoding", {})
        self.counts_edges = recipe.get("options", {}).get("edge-weight") == "count"

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index has the shape {list(edge_index.shape)}, and not [2, E]")
        if edge_weight is None and self.counts_edges:
            edge_weight = torch.ones(edge_index.shape[1], device=edge_index.device)
        elif edge_weight is None and self.weighted:
            warnings.warn("this model was trained with weights; pass edge_weight", stacklevel=1)
        dtype = next(self.parameters()).dtype
        x = scale(encode(x.to_dense().reshape(len(x), -1), self.encoding), self.scaling).to(dtype)
        weight = None if edge_weight is None else edge_weight.flatten().to(dtype)
        edge_index, edge_weight = as_imported(edge_index.long(), weight, len(x), self.directed)
        for step in self.steps:
            x = step(x, edge_index, edge_weight)
        if self.units:
            mean, deviation = ([unit[key] for unit in self.units] for key in ("mean", "deviation"))
            x = x * x.new_tensor(deviation) + x.new_tensor(mean)
        return x


def as_imported(
    edge_index: Tensor, weight: Tensor | None, nodes: int, directed: bool
) -> tuple[Tensor, Tensor | None]:
    """The graph that vrgnn makes of these edges: without self loops and repeats."""
    if weight is not None:
        edge_index, weight = edge_index[:, weight > 0], weight[weight > 0]
    edge_index, weight = coalesce(*remove_self_loops(edge_index, weight), num_nodes=nodes)
    if not directed:
        edge_index, weight = to_undirected(edge_index, weight, num_nodes=nodes, reduce="max")
    return edge_index, weight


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


def build(
    architecture: dict[str, Any],
    tensors: dict[str, Tensor],
    description: dict[str, Any] | None = None,
) -> nn.Module:
    """Given the model's whole description, the module also scales features and quantities."""
    convolution = None if architecture["model"] == "mlp" else architecture["model"]
    steps = [
        (f"layers.{layer}.dense.{step}", convolution if step == 0 else None)
        for layer in range(architecture["layers"])
        for step in range(architecture["dense-layers"])
    ]
    if architecture["head"]:
        steps.append(("head", None))

    modules = []
    for name, aggregation in steps:
        is_last = name == steps[-1][0]
        if aggregation == "gat":
            step = attention_step(name, tensors, is_last)
        else:
            step = dense_step(tensors[f"{name}.weight"], tensors[f"{name}.bias"], aggregation)
        # GraphSAGE and the MLP multiply a node's own row already.
        has_residual = aggregation in ("gcn", "gat") and architecture.get("residual", False)
        residual = tensors[name.replace("dense.0", "residual.weight")] if has_residual else None
        after: list[nn.Module] = []
        if not is_last and architecture["norm"] != "none":
            after.append(norm(architecture["norm"], name, tensors))
        if not is_last:
            after.append({"relu": nn.ReLU, "elu": nn.ELU}[architecture["activation"]]())
        modules.append(Step(step, residual, after))
    model = Network(modules, description or {})
    # Batch norm then uses its running figures.
    model.eval()
    return model


def encode(x: Tensor, encoding: dict[str, Any]) -> Tensor:
    """Fills and marks gaps, and adds identity features, unless `vrgnn export` has done so."""
    if x.shape[1] != encoding.get("numbers"):
        return x
    if encoding["categories"]:
        raise ValueError("this model has categories; give it the features of `vrgnn export`")
    x = x.double()
    gaps = x.isnan()
    parts = [x.where(~gaps, x.new_tensor(encoding["fill"] or 0)), gaps[:, encoding["marked"]]]
    if encoding["identities"]:
        parts.append(torch.eye(len(x), encoding["identities"]["count"], device=x.device))
    return torch.cat(parts, dim=1)


def scale(x: Tensor, scaling: dict[str, Any]) -> Tensor:
    """The features as the model saw them in training."""
    x = x.double()
    if scaling["kind"] == "row":
        sums = x.abs().sum(dim=1, keepdim=True)
        x = x / sums.where(sums > 0, 1.0)
    elif scaling["kind"] == "standardize":
        x = (x - x.new_tensor(scaling["mean"])) / x.new_tensor(scaling["deviation"])
    elif scaling["kind"] == "quantile":
        x = x.clone()
        for line in scaling["columns"]:
            knots = [np.array(line[key], dtype=np.float32) for key in ("values", "normals")]
            column = x[:, line["column"]].detach().cpu().numpy()
            x[:, line["column"]] = x.new_tensor(np.interp(column, knots[0], knots[1]))
    return x.float()


@torch.no_grad()
def predict(model_file: Path, arrays: Path) -> Tensor:
    # Only files need it, so `build` works without.
    from safetensors import safe_open
    from safetensors.torch import load_file

    with safe_open(model_file, framework="pt") as file:
        description = json.loads(file.metadata()["vrgnn"])
    model = build(description["architecture"], load_file(model_file), description)
    names = ["x", "edge_index"] + ["edge_weight"] * (arrays / "edge_weight.npy").exists()
    logits: Tensor = model(*(torch.from_numpy(np.load(arrays / f"{name}.npy")) for name in names))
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
