"""Runs a model that vrgnn trained in PyTorch Geometric.

    vrgnn train DATA --out run
    vrgnn export DATA --out arrays
    python pyg_model.py run/model.safetensors arrays logits.npy

The logits are those of `vrgnn predict run DATA --out logits.npy`.
"""

import argparse
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, RGCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import (
    coalesce,
    degree,
    remove_self_loops,
    scatter,
    softmax,
    to_undirected,
)
from torch_geometric.utils.num_nodes import maybe_num_nodes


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


class RelationConv(RGCNConv):  # type: ignore[misc]
    """PyG's layer, with the weights on edges and the scales of a GCN that it lacks."""

    is_gcn = False

    def over(self, x: Tensor, edges: Tensor, weight: Tensor | None) -> Tensor:
        """`edges` has three rows: the sources, the targets and the relations."""
        source, target, relation = edges
        if weight is None and not self.is_gcn:
            total: Tensor = self(x, edges[:2], relation)
            return total
        weight = x.new_ones(len(source)) if weight is None else weight
        degrees = scatter(weight, relation * len(x) + target, dim_size=self.num_relations * len(x))
        own = degrees[relation * len(x) + target]
        reverse = degrees[(relation ^ 1) * len(x) + source]
        share = weight / ((own * reverse).sqrt() if self.is_gcn else own)
        total = x @ self.root + self.bias
        for number, matrix in enumerate(self.weight):
            of_it = relation == number
            terms = x[source[of_it]] * share[of_it, None]
            total = total + scatter(terms, target[of_it], dim_size=len(x)) @ matrix
        return total


class MeanOfPowers(nn.Module):
    """The light model's layers: the mean of its rows after 0 to `layers` of GCN's sums."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, x: Tensor, edge_index: Tensor, weight: Tensor | None = None) -> Tensor:
        (source, target), weight = gcn_norm(edge_index, weight, len(x), dtype=x.dtype)
        total = x
        for _ in range(self.layers):
            total = x + scatter(total[source] * weight[:, None], target, dim_size=len(x))
        return total / (self.layers + 1)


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
        elif isinstance(self.layer, RelationConv):
            products = self.layer.over(x, edge_index, weight)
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
    """Maps (x, edge_index) or (x, edge_index, edge_weight) to logits. It has no dropout.

    A sparse `adj_t` may stand for the edges. `x` is None for a model whose features were all made
    from the graph, and `num_nodes` then counts the nodes beyond the last that has an edge. Where
    the features tell kinds of node apart, the logits are those of the kind that has the labels.

    A model with relations takes the edges as they were listed. With kinds of edge it also takes
    `edge_type`, and `edge_types` has each kind's number there.
    """

    def __init__(
        self, steps: list[Step], description: dict[str, Any], columns: list[int] | None
    ) -> None:
        super().__init__()
        self.steps = nn.ModuleList(steps)
        self.description = description
        self.columns = columns
        self.built_layers = layer_lines(self)
        self.scaling = description.get("scaling", {"kind": "none"})
        self.directed = description.get("directed", True)
        self.units = description.get("units", [])
        self.weighted = description.get("weighted", False)
        recipe = description.get("recipe", {})
        self.encoding = recipe.get("encoding", {})
        # A file of version 2 has no schema around its options.
        options = recipe.get("schema", recipe).get("options", {})
        self.counts_edges = options.get("edge-weight") == "count"
        self.rounds_features = options.get("feature-precision") == "bf16"
        architecture = description.get("architecture", {})
        self.has_relations = "relations" in architecture
        self.kind_groups = architecture.get("edge-kinds", [])
        self.edge_types = numbered_kinds([name for group in self.kind_groups for name in group])
        self.labelled_kind = first_kind_feature(description)

    def forward(
        self,
        x: Tensor | None,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        num_nodes: int | None = None,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        if self.edge_types and edge_type is None and (self.counts_edges or not self.weighted):
            # As in PyG's RGCNConv, the kinds may come third where there are no weights.
            edge_type, edge_weight = edge_weight, None
        if edge_index.layout != torch.strided:
            num_nodes = len(edge_index)
            entries = edge_index.to_sparse_coo().coalesce()
            edge_index = entries.indices().flip(0)
            edge_weight = entries.values() if edge_weight is None else edge_weight
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index has the shape {list(edge_index.shape)}, and not [2, E]")
        nodes = maybe_num_nodes(edge_index, num_nodes) if x is None else len(x)
        dtype = next(self.parameters()).dtype
        listed = edge_index.long()
        edge_index, weight = self.graph(listed, edge_weight, nodes)
        features = self.features(x, edge_index, nodes)
        if self.has_relations:
            weight = self.listed_weights(listed, edge_weight)
            edge_index, weight = by_relation(listed, weight, self.groups(listed, edge_type), nodes)
        weight = None if weight is None else weight.to(dtype)
        rows = scale(features, self.scaling).to(dtype)
        for step in self.steps:
            rows = step(rows, edge_index, weight)
        if links := self.description.get("links"):
            power = {"cosine": 1.0, "between": 0.5, "dot": 0.0}[links["score"]]
            lengths: Tensor = rows.norm(dim=1, keepdim=True)
            return rows / lengths.clamp(min=1e-12).pow(power)
        if self.labelled_kind is not None:
            rows = rows[features[:, self.labelled_kind] != 0]
        if self.units:
            mean, deviation = ([unit[key] for unit in self.units] for key in ("mean", "deviation"))
            rows = rows * rows.new_tensor(deviation) + rows.new_tensor(mean)
            offsets = [unit.get("offset", 0.0) for unit in self.units]
            if any(offsets):
                # Float32 would lose the differences beside so large a number.
                rows = rows.double() + torch.tensor(offsets, dtype=torch.double, device=rows.device)
        return rows if self.columns is None else spread(rows, self.columns)

    def graph(
        self, edge_index: Tensor, weight: Tensor | None, nodes: int
    ) -> tuple[Tensor, Tensor | None]:
        """The edges as the model reads them. One that was trained without weights reads none."""
        if self.description.get("from-pyg"):
            # PyG's stock models take edges as they are listed, and only its GCN takes weights.
            is_gcn = self.description["architecture"]["model"] == "gcn"
            return edge_index, weight.flatten() if is_gcn and weight is not None else None
        weight = self.listed_weights(edge_index, weight)
        return as_imported(edge_index, weight, nodes, self.directed)

    def listed_weights(self, edge_index: Tensor, weight: Tensor | None) -> Tensor | None:
        if self.counts_edges:
            return torch.ones(edge_index.shape[1], device=edge_index.device)
        if self.weighted and weight is None:
            raise ValueError("this model was trained with weights; pass edge_weight")
        return weight if self.weighted else None

    def groups(self, edge_index: Tensor, edge_type: Tensor | None) -> Tensor:
        """For each edge, the place of its kind's weights."""
        if not self.edge_types or not edge_index.numel():
            return torch.zeros_like(edge_index[0])
        if edge_type is None or edge_type.shape != edge_index[0].shape:
            raise ValueError("this model keeps kinds of edge apart; pass edge_type for each edge")
        by_type = {
            self.edge_types[name]: place
            for place, group in enumerate(self.kind_groups)
            for name in group
        }
        types, inverse = edge_type.unique(return_inverse=True)
        if unknown := set(types.tolist()) - by_type.keys():
            raise ValueError(f"edge_type holds {min(unknown)}; the kinds are {self.edge_types}")
        places: Tensor = edge_index.new_tensor([by_type[it] for it in types.tolist()])[inverse]
        return places

    def features(self, x: Tensor | None, edge_index: Tensor, nodes: int) -> Tensor:
        if x is None and self.encoding.get("numbers") == 0:
            x = torch.empty(nodes, 0, device=edge_index.device)
        elif x is None and self.has_degree_features():
            x = degree(edge_index[1], nodes).log1p()
        elif x is None:
            raise ValueError("this model was trained with features; pass x")
        x = x.to_dense() if x.dim() == 2 else x.to_dense().reshape(nodes, -1)
        if offsets := self.encoding.get("offsets"):
            x = x.double()
            x = (x - x.new_tensor(offsets + [0.0] * (x.shape[1] - len(offsets)))).float()
        x = x.bfloat16() if self.rounds_features else x
        return encode(x, self.encoding)

    def has_degree_features(self) -> bool:
        names = self.description.get("recipe", {}).get("number-names")
        return ["log_degree"] in (names, self.description.get("feature-names"))


def first_kind_feature(description: dict[str, Any]) -> int | None:
    """The feature that is 1 for the labelled kind of node, if there are several kinds."""
    recipe = description.get("recipe", {})
    encoding = recipe.get("encoding", {})
    if kinds := encoding.get("kinds"):
        identities = encoding["identities"]["count"] if encoding["identities"] else 0
        return int(description["architecture"]["features"] - identities - len(kinds))
    names = recipe.get("number-names") or description.get("feature-names") or []
    return next((place for place, name in enumerate(names) if name.startswith("(kind)=")), None)


def numbered_kinds(names: list[str]) -> dict[str, int]:
    """Kinds that are all whole numbers keep those, and others are numbered in order."""
    if all(re.fullmatch("0|-?[1-9][0-9]*", name) for name in names):
        return {name: int(name) for name in names}
    return {name: place for place, name in enumerate(sorted(names))}


def layer_lines(network: Network) -> list[str]:
    """Each layer with its sizes and settings, by which one that was replaced is found."""
    return [line.strip() for step in network.steps for line in repr(step).splitlines()]


def spread(logits: Tensor, columns: list[int]) -> Tensor:
    """Puts each class in its column. The others never win, and are finite so that a loss is too."""
    lowest = (2 * logits.detach().amin(dim=1, keepdim=True)).clamp(max=-1e4)
    places = torch.tensor(columns, device=logits.device)
    return lowest.repeat(1, max(columns) + 1).index_copy(1, places, logits)


def as_imported(
    edge_index: Tensor, weight: Tensor | None, nodes: int, directed: bool
) -> tuple[Tensor, Tensor | None]:
    """The graph that vrgnn makes of these edges: without self loops and repeats."""
    if weight is not None:
        weight = weight.flatten().double()
        if len(weight) != edge_index.shape[1] or not ((weight >= 0) & (weight <= 1e25)).all():
            raise ValueError("edge_weight must have a number from 0 to 1e25 for each edge")
        is_edge = weight >= 1e-25
        edge_index, weight = edge_index[:, is_edge], weight[is_edge]
    edge_index, weight = coalesce(*remove_self_loops(edge_index, weight), num_nodes=nodes)
    if not directed:
        edge_index, weight = to_undirected(edge_index, weight, num_nodes=nodes, reduce="max")
    return edge_index, weight


def by_relation(
    edge_index: Tensor, weight: Tensor | None, groups: Tensor, nodes: int
) -> tuple[Tensor, Tensor | None]:
    """Each edge as listed and reversed, with a third row for its relation."""
    edges, weights = [edge_index.new_empty(3, 0)], []
    for group in groups.unique().tolist():
        of_it = None if weight is None else weight.flatten()[groups == group]
        listed, of_it = as_imported(edge_index[:, groups == group], of_it, nodes, directed=True)
        for relation, ends in enumerate([listed, listed.flip(0)], 2 * group):
            edges.append(torch.cat([ends, torch.full_like(ends[:1], relation)]))
            weights += [] if of_it is None else [of_it]
    return torch.cat(edges, dim=1), torch.cat(weights) if weights else None


def relation_step(weight: Tensor, bias: Tensor, architecture: dict[str, Any]) -> nn.Module:
    """The weight's columns are for the own row, and then for each relation."""
    relations = 2 * max(1, len(architecture.get("edge-kinds", [])))
    parts = weight.T.unflatten(0, (1 + relations, -1))
    module = RelationConv(parts.shape[1], len(bias), relations)
    module.is_gcn = architecture["model"] == "gcn"
    module.load_state_dict({"root": parts[0], "weight": parts[1:], "bias": bias})
    return module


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


def named_steps(architecture: dict[str, Any]) -> list[tuple[str, str | None]]:
    """Each dense step's name in a model file, and the aggregation that precedes it."""
    if architecture["model"] == "light":
        return [("projection", None), ("layers", "light")]
    convolution = None if architecture["model"] == "mlp" else architecture["model"]
    steps = [
        (f"layers.{layer}.dense.{step}", convolution if step == 0 else None)
        for layer in range(architecture["layers"])
        for step in range(architecture["dense-layers"])
    ]
    projection = [("projection", None)] if "project" in architecture else []
    return [*projection, *steps, *([("head", None)] if architecture["head"] else [])]


# The layers draw initial weights, which must not move the caller's random numbers.
@torch.random.fork_rng(devices=[])
def build(
    architecture: dict[str, Any],
    arrays: Mapping[str, Any],
    description: dict[str, Any] | None = None,
    columns: list[int] | None = None,
) -> Network:
    """Given the model's whole description, the module also scales features and quantities.

    `columns` has each class's place in the logits, which is otherwise its place in the file.
    """
    tensors = {name: torch.asarray(array, copy=True) for name, array in arrays.items()}
    steps = named_steps(architecture)
    modules = []
    for name, aggregation in steps:
        is_last = name == steps[-1][0]
        if name == "projection":
            outputs, inputs = tensors["projection.weight"].shape
            projection = nn.Linear(inputs, outputs, bias=False)
            projection.load_state_dict({"weight": tensors["projection.weight"]})
            modules.append(Step(projection, None, []))
            continue
        if aggregation == "light":
            modules.append(Step(MeanOfPowers(architecture["layers"]), None, []))
            continue
        if aggregation and "relations" in architecture:
            step = relation_step(tensors[f"{name}.weight"], tensors[f"{name}.bias"], architecture)
        elif aggregation == "gat":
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
    model = Network(modules, description or {"architecture": architecture}, columns)
    # Batch norm then uses its running figures.
    model.eval()
    return model


def encode(x: Tensor, encoding: dict[str, Any]) -> Tensor:
    """Fills and marks gaps, and adds identity features, unless `vrgnn export` has done so."""
    if x.shape[1] != encoding.get("numbers"):
        return x
    for part in ("categories", "texts", "kinds"):
        if encoding.get(part):
            raise ValueError(f"this model has {part}; give it the features of `vrgnn export`")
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
        scaled = x.clone()
        if damping := scaling.get("damping"):
            scaled[:, : damping["columns"]] = damp(x[:, : damping["columns"]] / damping["unit"])
        for curve in scaling["columns"]:
            knots = [np.array(curve[key], dtype=np.float32) for key in ("values", "normals")]
            column = x[:, curve["column"]].detach().cpu().numpy()
            scaled[:, curve["column"]] = x.new_tensor(np.interp(column, knots[0], knots[1]))
        x = scaled
    elif scaling["kind"] == "by-kind":
        scaled = x.clone()
        for kind in scaling["kinds"]:
            is_own = x[:, kind["flag"]] != 0
            scaled[is_own] = scale(x[is_own], kind["scaling"]).double()
        x = scaled
    elif scaling["kind"] != "none":
        raise ValueError(f"the scaling {scaling['kind']!r} is newer than this file; update it")
    return x.float()


def damp(x: Tensor) -> Tensor:
    """Keeps values from -1 to 1, and grows as the logarithm beyond."""
    return x.clamp(-1, 1) * (1 + x.abs().clamp(min=1).log())


@torch.no_grad()
def predict(model_file: Path, arrays: Path) -> Tensor:
    # Only files need it, so `build` works without.
    from safetensors import safe_open
    from safetensors.torch import load_file

    with safe_open(model_file, framework="pt") as file:
        description = json.loads(file.metadata()["vrgnn"])
    model = build(description["architecture"], load_file(model_file), description)
    # An export lists each edge once, and has its count as its weight.
    model.counts_edges = False
    given = {path.stem: np.load(path) for path in arrays.glob("edge_*.npy")}
    edges = {key: given.get(key) for key in ("edge_index", "edge_weight")}
    if model.edge_types and "edge_type" in given:
        # An export numbers its own kinds, which may be fewer than the model's.
        types, inverse = np.unique(given["edge_type"], return_inverse=True)
        names = given["edge_type_names"][types] if "edge_type_names" in given else types.astype(str)
        if unknown := set(names.tolist()) - model.edge_types.keys():
            raise ValueError(f"the model does not know the kind of edge {min(unknown)!r}")
        edges["edge_type"] = np.array([model.edge_types[name] for name in names], int)[inverse]
    if model.has_relations and "edge_listed" in given:
        # The other edges are only the mirror images of listed ones.
        edges["edge_weight"] = given["edge_listed"]
        is_listed = given["edge_listed"] > 0
        edges = {key: array[..., is_listed] for key, array in edges.items() if array is not None}
    keywords = {key: torch.from_numpy(array) for key, array in edges.items() if array is not None}
    logits: Tensor = model(torch.from_numpy(np.load(arrays / "x.npy")), **keywords)
    if (arrays / "node_type.npy").exists() and "links" not in description:
        # The labelled kind comes first, also where no feature marks it.
        return logits[: np.count_nonzero(np.load(arrays / "node_type.npy") == 0)]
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
