"""Models go to PyG and come from it with the same logits."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE

import vrgnn

NODE_NORM = {"norm": "layer", "norm_kwargs": {"mode": "node"}}


def assert_agree(model, module, data):
    with torch.no_grad():
        weights = [] if data.edge_weight is None else [data.edge_weight]
        expected = module(data.x, data.edge_index, *weights).numpy()
    assert np.ptp(expected, axis=0).max() > 0.1
    np.testing.assert_allclose(model.predict(data), expected, atol=1e-4, rtol=0, equal_nan=False)


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "mlp"])
@pytest.mark.parametrize("form", ["dense", "sparse", "weighted", "directed", "gaps", "quantities"])
def test_to_pyg(data, model, form):
    settings = {"norm": "batch", "residual": True, "heads": 2}
    if form == "dense":
        settings = {"normalize": "quantile", "head": False, "heads": 4, "activation": "elu"}
    elif form == "sparse":
        kept = torch.rand(data.num_nodes, 100, generator=torch.manual_seed(0)) < 0.05
        data.x = (data.x.repeat(1, 10) * kept).to_sparse()
        settings["normalize"] = "row"
    elif form == "weighted":
        data.edge_weight = 0.1 + data.edge_index.sum(0) % 7
    elif form == "directed":
        data.edge_index = data.edge_index[:, ::3]
        settings |= {"directed": True, "dense_layers": 2}
    elif form == "gaps":
        data.x[::5, 3] = torch.nan
        settings |= {"missing_features": "fill", "identity_features": True}
    else:
        data.y = 3 * data.x[:, :2] - 20
        settings["regression"] = True
    run = vrgnn.train(data, model=model, hidden=16, epochs=5, **settings)
    assert_agree(run.model, run.model.to_pyg(), data)
    assert pickle.dumps(vrgnn.Model.from_pyg(run.model.to_pyg())) == pickle.dumps(run.model)


@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize("relations", ["direction", "kind"])
def test_to_pyg_with_relations(data, model, relations):
    data.edge_index = data.edge_index[:, ::3]
    data.edge_type = 5 * (data.edge_index.sum(0) % 3)
    run = vrgnn.train(data, model=model, relations=relations, project=6, hidden=16, epochs=5)
    module = run.model.to_pyg()
    assert module.edge_types == ({"0": 0, "5": 5, "10": 10} if relations == "kind" else {})
    assert pickle.dumps(vrgnn.Model.from_pyg(module)) == pickle.dumps(run.model)
    # The second graph lacks two kinds.
    for is_kept in (data.edge_type >= 0, data.edge_type == 5):
        graph = data.edge_subgraph(is_kept)
        with torch.no_grad():
            expected = module(graph.x, graph.edge_index, graph.edge_type).numpy()
        np.testing.assert_allclose(run.model.predict(graph), expected, atol=1e-4, equal_nan=False)


@pytest.mark.filterwarnings("ignore:left unused")
def test_a_model_reads_the_weights_that_it_was_trained_with(data):
    plain = data.clone()
    data.edge_weight = 0.1 + data.edge_index.sum(0) % 7
    data.edge_attr = 1 / data.edge_weight
    ones = torch.ones(data.num_edges)
    for choice, weights in (("edge_attr", data.edge_attr), ("count", ones), (False, None)):
        run = vrgnn.train(data, edge_weight=choice, epochs=2)
        assert run.model.evaluate(data)["val"] == run.val
        expected = run.model.to_pyg()(data.x, data.edge_index.int(), weights).detach()
        np.testing.assert_allclose(run.model.predict(data), expected, atol=1e-4)
    with pytest.raises(ValueError, match="pass edge_weight"):
        vrgnn.train(data, epochs=1).model.to_pyg()(data.x, data.edge_index)
    foreign = vrgnn.Model.from_pyg(GAT(10, 12, 2, 3))
    assert np.array_equal(foreign.predict(data), foreign.predict(plain))


def test_a_model_reads_other_data_as_it_read_its_own(data):
    data.edge_index = data.edge_index[:, ::3]
    data.num_nodes = len(data.x)
    data.x = None
    data.y += 1
    model = vrgnn.train(data, directed=True, degree_features=True, epochs=2).model
    logits = model.predict(data)
    assert np.array_equal(model.predict(vrgnn.Dataset.from_pyg(data, like=model)), logits)
    assert np.array_equal(model.predict(data, nodes=data.val_mask.byte()), logits[data.val_mask])
    assert_agree(model, model.to_pyg(), data)


def trained(module, data):
    """So that no bias, norm or running figure is as it starts."""
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(data.x, data.edge_index), data.y).backward()
        optimizer.step()
    return module.eval()


@pytest.mark.parametrize(
    ("stock", "layers", "settings"),
    [
        *[
            (stock, 3, norm)
            for stock in (GCN, GraphSAGE)
            for norm in ({}, {"norm": "batch"}, NODE_NORM)
        ],
        *[(GAT, 2, {"heads": 4} | norm) for norm in ({}, {"norm": "batch"}, NODE_NORM)],
        (GAT, 1, {"heads": 3}),
        (GAT, 2, {"heads": 2, "jk": "last", "residual": True, "act": "elu"}),
        (GAT, 2, {"heads": 2, "residual": True, "bias": False}),
        (GCN, 2, {"bias": False, "jk": "last", "dropout": 0.5}),
        (GraphSAGE, 2, {"root_weight": False, "act_first": True}),
    ],
)
def test_from_pyg(data, stock, layers, settings):
    torch.manual_seed(0)
    data.edge_index = data.edge_index[:, ::2]
    module = trained(stock(10, 12, layers, 3, **settings), data)
    model = vrgnn.Model.from_pyg(module)
    assert_agree(model, module, data)
    assert_agree(model, model.to_pyg(), data)
    accuracy = (module(data.x, data.edge_index).argmax(1) == data.y)[data.test_mask].double().mean()
    assert model.evaluate(data)["test"] == pytest.approx(accuracy.item())


@pytest.mark.parametrize(
    ("stock", "settings", "name"),
    [
        (GIN, {}, "GIN"),
        (GCN, {"improved": True}, "improved"),
        (GCN, {"add_self_loops": False}, "add_self_loops"),
        (GCN, {"jk": "cat"}, "jk"),
        (GCN, {"act": "tanh"}, "Tanh"),
        (GCN, {"norm": "layer"}, "mode='graph'"),
        (GCN, {"norm": "instance"}, "InstanceNorm"),
        (GCN, {"norm": "batch", "act_first": True}, "act_first"),
        (GCN, {"norm": "batch", "norm_kwargs": {"eps": 0.1}}, "eps"),
        (GraphSAGE, {"aggr": "max"}, "aggr"),
        (GraphSAGE, {"project": True}, "project"),
        (GraphSAGE, {"flow": "target_to_source"}, "flow"),
        (GAT, {"v2": True}, "v2"),
        (GAT, {"edge_dim": 2}, "edge_dim"),
        (GAT, {"heads": 2, "concat": False}, "concat"),
        (GAT, {"negative_slope": 0.1}, "negative_slope"),
    ],
)
def test_from_pyg_refuses_by_name(stock, settings, name):
    with pytest.raises((ValueError, TypeError), match=name):
        vrgnn.Model.from_pyg(stock(10, 12, 2, 3, **settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "gcn", "norm": "batch", "residual": True, "dense_layers": 2},
        {"model": "sage", "norm": "layer", "head": False, "layers": 3},
        {"model": "gat", "norm": "none", "residual": True, "heads": 2, "head": False},
        {"model": "mlp", "activation": "elu"},
    ],
)
def test_a_fine_tuned_module_comes_back(data, settings):
    data.y = 2 * data.y + 1
    model = vrgnn.train(data, hidden=8, epochs=2, **settings).model
    module = trained(pickle.loads(pickle.dumps(model.to_pyg())).train(), data)
    tuned = vrgnn.Model.from_pyg(module)
    assert_agree(tuned, module, data)
    assert np.abs(tuned.predict(data) - model.predict(data)).max() > 0.05
    assert tuned.description["training-nodes"] == model.description["training-nodes"]


def test_a_module_whose_layers_have_changed_is_refused(data):
    model = vrgnn.train(data, model="gcn", hidden=8, epochs=1).model
    module = model.to_pyg()
    module.steps[0].after[-1] = torch.nn.Tanh()
    with pytest.raises(ValueError, match=r"Tanh\(\) where `to_pyg` put .*ReLU"):
        vrgnn.Model.from_pyg(module)
    module = model.to_pyg()
    module.steps[0].layer.improved = True
    with pytest.raises(ValueError, match="improved=True"):
        vrgnn.Model.from_pyg(module)
    with pytest.raises(ValueError, match="keeps its classes"):
        vrgnn.Model.from_pyg(model.to_pyg(), class_names=["a", "b", "c"])


@pytest.mark.parametrize("made", ["degree_features", "identity_features"])
def test_a_module_makes_the_features_of_a_graph_that_has_none(data, made):
    data.num_nodes = len(data.x)
    data.x = None
    data.edge_index = data.edge_index[:, (data.edge_index < data.num_nodes - 2).all(dim=0)]
    model = vrgnn.train(data, epochs=5, **{made: True}).model
    logits = model.to_pyg()(None, data.edge_index, num_nodes=data.num_nodes).detach()
    np.testing.assert_allclose(logits, model.predict(data), atol=1e-4, rtol=0, equal_nan=False)


def test_the_docs_examples_run(data):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    # Only the first line needs the network.
    page = re.sub(r"^data = Planetoid.*$", "", page, flags=re.MULTILINE)
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {"data": data}
    exec(examples[0], names)
    assert_agree(names["run"].model, names["module"], data)

    hetero = HeteroData({"paper": {"x": data.x, "y": data.y}, "author": {"num_nodes": 2}})
    hetero["author", "writes", "paper"].edge_index = torch.tensor([[0, 1], [0, 1]])
    ids = np.arange(40)
    customers = pd.DataFrame({"customer_id": ids, "age": ids % 7 + 0.5, "defaulted": ids % 2})
    merchants = pd.DataFrame({"merchant_id": [0, 1], "note": ["fresh bread", "fresh fish"]})
    payments = pd.DataFrame({"customer_id": ids, "merchant_id": ids % 2})
    names |= {"hetero": hetero, "customers": customers, "merchants": merchants}
    names |= {"payments": payments, "new_payments": payments[:30]}
    names["new_nodes"] = {"customers": customers[:30], "merchants": merchants}
    names["orders"] = pd.DataFrame({"customer": ids % 8, "product": [f"p{id % 31}" for id in ids]})
    exec("".join(examples[1:]), names)
    assert len(names["next_orders"]["target"]) == 8 * 20
    assert list(names["scores"]) == [str(id) for id in range(30)]


@pytest.mark.parametrize("word_size", [1.0, 1e4])
def test_a_module_scales_words_tails_and_offsets_as_the_model_does(arrays, word_size):
    random = np.random.default_rng(1)
    nodes = len(arrays["y"])
    words = word_size * random.poisson(0.2, size=(nodes, 80)) ** 3
    times = 1.7e9 + random.integers(200, size=(nodes, 1))
    flags = random.integers(2, size=(nodes, 1))
    x = np.hstack([words, random.lognormal(0, 4, size=(nodes, 1)), times, flags, arrays["x"]])
    y = 3e9 + 20.0 * arrays["y"] + random.integers(5, size=nodes)
    dataset = vrgnn.Dataset.from_arrays(**arrays | {"x": x, "y": y}, regression=True)
    run = vrgnn.train(dataset, hidden=16, epochs=30)
    predicted = run.model.predict(dataset)
    assert predicted.dtype == np.float64 and np.abs(predicted[:, 0] - y).mean() < 15
    found = run.model.to_pyg()(torch.from_numpy(x), torch.from_numpy(arrays["edge_index"]))
    assert np.abs(found.detach().numpy() - predicted).max() < 1e-2


def test_minus_one_and_one_come_back_as_labels(data):
    data.y = torch.where(data.y == 0, -1, 1)
    labels = vrgnn.train(data, epochs=30).model.predict_labels(data)
    assert set(labels) == {-1, 1} and (labels == data.y.numpy()).mean() > 0.75
