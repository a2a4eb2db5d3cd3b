"""Reads PyG's modules, and refuses by name all that vrgnn would compute otherwise."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

from ._classes import Classes
from ._model_file import Tensors
from ._pyg_model import Network, RelationConv, layer_lines, named_steps

EPSILON = 1e-5
# For each stock model: vrgnn's name, its layer, and the attributes that the layer must have.
KINDS: dict[type, tuple[str, Any, dict[str, Any]]] = {
    pyg.GCN: (
        "gcn",
        pyg.GCNConv,
        {"aggr": "add", "improved": False, "normalize": True, "add_self_loops": True},
    ),
    pyg.GraphSAGE: ("sage", pyg.SAGEConv, {"aggr": "mean", "normalize": False, "project": False}),
    pyg.GAT: (
        "gat",
        pyg.GATConv,
        {"aggr": "add", "negative_slope": 0.2, "add_self_loops": True, "edge_dim": None},
    ),
}


def refusal(what: str, remedy: str) -> ValueError:
    return ValueError(f"vrgnn cannot reproduce {what}; {remedy}")


def require(module: Any, **attributes: Any) -> None:
    for name, wanted in attributes.items():
        found = getattr(module, name, wanted)
        if found != wanted:
            raise refusal(f"{type(module).__name__} with {name}={found!r}", f"it needs {wanted!r}")


def convert(
    module: Any, class_names: Sequence[str] | None, multi_label: bool
) -> tuple[dict[str, Any], Tensors]:
    """The description and the tensors of a model file."""
    stock = next((kind for kind in KINDS if isinstance(module, kind)), None)
    is_stock = stock is not None and type(module).forward is pyg.GCN.forward
    if not is_stock and type(module) is not Network:
        raise TypeError(
            f"vrgnn cannot reproduce a {type(module).__name__}; give PyG's stock GCN, GraphSAGE or "
            "GAT, or a module of `to_pyg`"
        )
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        raise refusal("a module whose in_channels is still -1", "run it once")
    if any(part._forward_hooks or part._forward_pre_hooks for part in module.modules()):
        raise refusal("forward hooks", "remove them")

    names = None if class_names is None else [str(name) for name in class_names]
    if stock is None:
        description = module.description
        own_names = Classes(description).column_names
        if names not in (None, own_names) or (multi_label and not description["multi-label"]):
            raise ValueError(
                "a module of `to_pyg` keeps its classes; drop `class_names` and `multi_label`"
            )
        tensors = own_tensors(module)
    else:
        architecture, tensors = stock_parts(module, stock)
        description = stock_description(architecture, names, bool(multi_label))
    arrays = {name: tensor.detach().cpu().float().numpy() for name, tensor in tensors.items()}
    return description, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def own_tensors(module: Network) -> dict[str, Tensor]:
    """Of a module of `to_pyg`, whose values may have changed since, but not its layers."""
    for found, built in zip_longest(layer_lines(module), module.built_layers, fillvalue="nothing"):
        if found != built:
            raise refusal(f"{found} where `to_pyg` put {built}", "change only the layers' values")
    tensors = {}
    names = [name for name, _ in named_steps(module.description["architecture"])]
    steps: Any = module.steps
    for name, step in zip(names, steps, strict=True):
        if name == "projection":
            own = {"dense.0.weight": step.layer.weight}
        elif isinstance(step.layer, RelationConv):
            require(step.layer, flow="source_to_target", aggr="mean")
            parts = torch.cat([step.layer.root[None], step.layer.weight])
            own = {"dense.0.weight": parts.flatten(0, 1).T, "dense.0.bias": step.layer.bias}
        elif isinstance(step.layer, nn.Linear):
            own = {"dense.0.weight": step.layer.weight, "dense.0.bias": step.layer.bias}
        else:
            attributes = {kind[1]: kind[2] for kind in KINDS.values()}[type(step.layer)]
            require(step.layer, flow="source_to_target", **attributes)
            own = layer_tensors(step.layer)
        if step.own is not None:
            own["residual.weight"] = step.own.weight
        # An activation comes last, and a norm before it.
        for norm in step.after[:-1]:
            _, of_norm = norm_tensors(norm, len(own["dense.0.bias"]))
            own |= {f"dense.0.norm.{key}": tensor for key, tensor in of_norm.items()}
        for key, tensor in own.items():
            is_of_step = key.startswith("dense.0")
            renamed = key.replace("dense.0", name) if is_of_step else name.replace("dense.0", key)
            tensors[renamed] = tensor
    return tensors


def stock_description(
    architecture: dict[str, Any], class_names: list[str] | None, multi_label: bool
) -> dict[str, Any]:
    classes = architecture["classes"]
    names = [str(number) for number in range(classes)] if class_names is None else class_names
    if len(set(names)) != len(names) or len(names) != classes:
        raise ValueError(f"the module has {classes} outputs; give each a class name of its own")
    return {
        "format": "model",
        "version": 2,
        "architecture": architecture,
        "scaling": {"kind": "none"},
        "class-names": names,
        # The columns stay the module's, even where the names are other numbers.
        "class-numbers": list(range(classes)),
        "multi-label": multi_label,
        "from-pyg": True,
        # PyG takes edges as they are listed.
        "directed": True,
        "metric": "micro-f1" if multi_label else "accuracy",
        "split": 0,
    }


def stock_parts(module: Any, stock: type) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The architecture and the tensors."""
    if module.jk_mode not in (None, "last"):
        raise refusal(f"jk={module.jk_mode!r}", "it needs None or 'last'")
    model, layer_type, attributes = KINDS[stock]
    has_head = hasattr(module, "lin")
    inner = len(module.convs) - (module.jk_mode is None)
    if module.jk_mode is not None and not has_head:
        raise refusal("jk without a last linear layer", "give out_channels")

    tensors: dict[str, Tensor] = {}
    norms = set()
    for index, layer in enumerate(module.convs):
        if type(layer) is not layer_type:
            raise refusal(
                f"{type(layer).__name__} (as from v2=True)", f"it needs {layer_type.__name__}"
            )
        require(layer, flow="source_to_target", **attributes)
        if model == "gat" and layer.heads > 1 and layer.concat != (index < inner):
            remedy = "it joins the heads of inner layers and averages the last, given out_channels"
            raise refusal(f"concat={layer.concat} in layer {index}", remedy)
        own = layer_tensors(layer)
        if index < inner:
            kind, of_norm = norm_tensors(module.norms[index], len(own["dense.0.bias"]))
            norms.add(kind)
            own |= {f"dense.0.norm.{name}": tensor for name, tensor in of_norm.items()}
        tensors |= {f"layers.{index}.{name}": tensor for name, tensor in own.items()}
    if has_head:
        tensors |= {"head.weight": module.lin.weight, "head.bias": module.lin.bias}
    if len(norms) > 1:
        raise refusal("layers with different kinds of norm", "it needs one kind")
    norm = norms.pop() if norms else "none"
    if module.act_first and norm != "none":
        raise refusal("act_first=True", "it normalises before the activation")

    heads = getattr(module.convs[0], "heads", 1)
    architecture = {
        "model": model,
        "layers": len(module.convs),
        "dense-layers": 1,
        "hidden": module.hidden_channels if inner else heads,
        "norm": norm,
        "activation": activation(module.act) if inner else "relu",
        "head": has_head,
        "residual": "layers.0.residual.weight" in tensors,
        "heads": heads,
        "features": tensors["layers.0.dense.0.weight"].shape[1] // (2 if model == "sage" else 1),
        "classes": module.out_channels,
    }
    return architecture, tensors


def activation(module: Any) -> str:
    if type(module) is nn.ReLU or module in (torch.relu, nn.functional.relu):
        return "relu"
    if type(module) is nn.ELU or module is nn.functional.elu:
        require(module, alpha=1.0)
        return "elu"
    raise refusal(f"act={module!r}", "it has ReLU and ELU")


def layer_tensors(layer: Any) -> dict[str, Tensor]:
    tensors = {}
    if isinstance(layer, pyg.SAGEConv):
        if not isinstance(layer.in_channels, int):
            raise refusal("two sizes of in_channels", "its graphs have one kind of node")
        neighbors = layer.lin_l.weight
        own = layer.lin_r.weight if layer.root_weight else torch.zeros_like(neighbors)
        weight = torch.cat([own, neighbors], dim=1)
        bias = layer.lin_l.bias
    elif layer.lin is None:
        raise refusal("two sizes of in_channels", "its graphs have one kind of node")
    else:
        weight = layer.lin.weight
        bias = layer.bias
    width = len(weight)
    if isinstance(layer, pyg.GATConv):
        tensors = {"attention.source": layer.att_src[0], "attention.target": layer.att_dst[0]}
        width = width if layer.concat else layer.out_channels
        if getattr(layer, "res", None) is not None:
            tensors["residual.weight"] = layer.res.weight
    bias = torch.zeros(width) if bias is None else bias
    return tensors | {"dense.0.weight": weight, "dense.0.bias": bias}


def norm_tensors(norm: Any, width: int) -> tuple[str, dict[str, Tensor]]:
    if type(norm) is pyg.BatchNorm:
        norm = norm.module
    if type(norm) is nn.Identity:
        return "none", {}
    if type(norm) not in (nn.BatchNorm1d, nn.LayerNorm, pyg.LayerNorm):
        raise refusal(f"norm={type(norm).__name__}", "it has batch norm and node-wise layer norm")
    require(norm, eps=EPSILON, mode="node", track_running_stats=True)
    tensors = {
        "weight": torch.ones(width) if norm.weight is None else norm.weight,
        "bias": torch.zeros(width) if norm.bias is None else norm.bias,
    }
    if type(norm) is not nn.BatchNorm1d:
        return "layer", tensors
    return "batch", tensors | {
        name: getattr(norm, name) for name in ("running_mean", "running_var")
    }
