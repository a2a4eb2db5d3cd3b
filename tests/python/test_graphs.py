"""A model and its module agree on any list of edges, and no attribute is lost in silence."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from torch_geometric.nn import GAT, GCN, GraphSAGE
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import add_self_loops, remove_self_loops

import vrgnn
from vrgnn import Dataset, Model

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


def assert_close(found, expected):
    expected = torch.as_tensor(expected).detach()
    assert expected.std(dim=0).max() > 0.01
    found = torch.as_tensor(found).detach()
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0, equal_nan=False)


def untidy(data, loops):
    """One-way edges, of which some are listed two or three times, and maybe self loops."""
    edges = data.edge_index[:, ::2]
    looped = torch.arange(0, data.num_nodes if loops else 0, 3).repeat(2, 2)
    return torch.cat([edges, edges[:, ::3], looped, edges[:, ::6]], dim=1)


def weights_for(edge_index):
    return torch.rand(edge_index.shape[1], generator=torch.manual_seed(1)) * 3


def stock_module(stock):
    torch.manual_seed(0)
    return stock(10, 12, 2, 3, **{"heads": 2} if stock is GAT else {}).eval()


def save_arrays(data):
    np.savez("graph.npz", **{name: value.numpy() for name, value in data})
    return "graph.npz"


@pytest.mark.filterwarnings("error::UserWarning:test_graphs")
@pytest.mark.parametrize("stock", [GCN, GraphSAGE, GAT])
def test_a_model_from_pyg_counts_the_listed_edges(data, stock):
    data.edge_index = untidy(data, loops=stock is not GraphSAGE)
    module = stock_module(stock)
    expected = module(data.x, data.edge_index)
    Model.from_pyg(module).save("model.safetensors")
    model = Model.load("model.safetensors")
    Dataset.from_pyg(data, like=model).save("store")
    path = save_arrays(data)
    for source in (data, path, "store", Dataset.open(path, like=model)):
        assert_close(model.predict(source), expected)
    assert_close(model.to_pyg()(data.x, data.edge_index), expected)
    loss = torch.nn.functional.cross_entropy(expected[data.val_mask], data.y[data.val_mask])
    with pytest.warns(UserWarning, match="does not record its training nodes"):
        scores = model.evaluate(data)
    assert scores["val_loss"] == pytest.approx(loss.item(), abs=1e-4)


@pytest.mark.filterwarnings("error::UserWarning:test_graphs")
def test_a_gcn_from_pyg_takes_weights(data):
    module = stock_module(GCN)
    model = Model.from_pyg(module)
    data.edge_index = untidy(data, loops=False)
    data.edge_weight = weights_for(data.edge_index)
    data.edge_weight[::7] = 0
    for _ in ("without self loops", "with those that PyG would add"):
        expected = module(data.x, data.edge_index, data.edge_weight)
        assert_close(model.predict(data), expected)
        assert_close(model.to_pyg()(data.x, data.edge_index, data.edge_weight), expected)
        if not data.has_self_loops():
            assert_close(model.predict(save_arrays(data)), expected)
        data.edge_index, data.edge_weight = add_self_loops(data.edge_index, data.edge_weight)
    for weight in (0, 2):
        data.edge_weight[-1] = weight
        with pytest.raises(ValueError, match="weights of self loops.*remove_self_loops"):
            model.predict(data)


def test_graphsage_from_pyg_refuses_self_loops(data):
    module = stock_module(GraphSAGE)
    model = Model.from_pyg(module)
    data.edge_index = untidy(data, loops=True)
    for source in (data, save_arrays(data), Dataset.from_pyg(data, like=model)):
        for method in (model.predict, model.embed, model.evaluate):
            with pytest.raises(ValueError, match="self loops.*remove_self_loops.*as_imported"):
                method(source)
    assert_close(model.to_pyg()(data.x, data.edge_index), module(data.x, data.edge_index))
    without_loops = module(data.x, remove_self_loops(data.edge_index)[0])
    assert_close(model.predict(data, as_imported=True), without_loops)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("stock", "change", "cause"),
    [
        (GCN, "repeats", "repeated edges"),
        (GAT, "one way", "symmetric"),
        (GraphSAGE, "weights", "takes no weights"),
        (GCN, "weights", "both directions"),
    ],
)
def test_a_model_from_pyg_refuses_a_graph_that_import_has_changed(data, stock, change, cause):
    model = Model.from_pyg(stock_module(stock))
    assert_close(model.predict(Dataset.from_pyg(data)), model.predict(data))
    if change == "repeats":
        data.edge_index = torch.cat([data.edge_index, data.edge_index[:, :50]], dim=1)
    elif change == "one way":
        data.edge_index = data.edge_index[:, ::2]
    else:
        data.edge_weight = weights_for(data.edge_index)
    dataset = Dataset.from_pyg(data)
    dataset.save("store")
    for source in (dataset, "store"):
        with pytest.raises(ValueError, match=f"{cause}.*like=model"):
            model.predict(source)
        assert np.isfinite(model.predict(source, as_imported=True)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["gcn", "sage", "gat"])
@pytest.mark.parametrize("weights", [False, "count", "edge_weight"])
def test_a_module_reads_edges_as_predict_does(data, kind, weights):
    data.edge_index = untidy(data, loops=True)
    data.edge_weight = weights_for(data.edge_index)
    data.edge_weight[::7] = 0
    for directed in (False, True):
        settings = {"model": kind, "hidden": 8, "epochs": 3, "directed": directed}
        model = vrgnn.train(data, edge_weight=weights, **settings).model
        module = model.to_pyg()
        assert_close(module(data.x, data.edge_index, data.edge_weight), model.predict(data))
    if weights == "edge_weight":
        for wrong in (-1, torch.nan):
            data.edge_weight[5] = wrong
            with pytest.raises(ValueError, match="a number from 0"):
                module(data.x, data.edge_index, data.edge_weight)


def model_bytes(data, **options):
    return pickle.dumps(vrgnn.train(data, hidden=8, epochs=2, **options).model)


@pytest.mark.parametrize("name", ["edge_attr", "time", "pos", "weight"])
def test_an_unused_attribute_is_named(data, name):
    model = vrgnn.train(data, epochs=1).model
    data[name] = torch.ones(data.num_nodes if name in ("time", "pos") else data.num_edges, 2)
    for use in (Dataset.from_pyg, model.predict, model_bytes):
        with pytest.warns(UserWarning, match=f"left unused the Data's `{name}`$") as caught:
            use(data)
        assert caught[0].filename == __file__


def test_weights_are_used_or_named(data):
    weights = weights_for(data.edge_index)
    data.edge_attr = weights[:, None]
    with pytest.warns(UserWarning, match='`edge_weight="edge_attr"` takes that'):
        unweighted = vrgnn.train(data, epochs=1).model
    del data.edge_attr
    data.weight = weights
    with pytest.warns(UserWarning, match="left unused the Data's `weight`"):
        unweighted.predict(data)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "left unused")
        named = model_bytes(data, edge_weight="weight")
        assert model_bytes(data) == named != model_bytes(data, edge_weight=False)


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
@pytest.mark.parametrize("weighted", [False, True])
def test_adj_t_gives_the_edges(data, layout, weighted):
    data.edge_index = data.edge_index[:, ::2]
    if weighted:
        data.edge_weight = weights_for(data.edge_index)
    sparse = ToSparseTensor(layout=layout)(data.clone())
    assert "edge_index" not in sparse
    assert model_bytes(sparse, directed=True) == model_bytes(data, directed=True)
    model = vrgnn.train(sparse, directed=True, epochs=3).model
    assert_close(model.predict(sparse), model.predict(data))
    assert_close(model.to_pyg()(sparse.x, sparse.adj_t), model.predict(data))


@pytest.mark.parametrize(
    ("stock", "refused"), [(GCN, "self loops"), (GraphSAGE, "values"), (GAT, None)]
)
def test_a_model_from_pyg_reads_adj_t_as_its_module_does(data, stock, refused):
    module = stock_module(stock)
    model = Model.from_pyg(module)
    plain = ToSparseTensor()(data.clone())
    assert_close(model.predict(plain), module(plain.x, plain.adj_t))
    data.edge_index = add_self_loops(data.edge_index)[0]
    data.edge_weight = weights_for(data.edge_index)
    data = ToSparseTensor()(data)
    if refused:
        with pytest.raises(ValueError, match=f"{refused}.*give an `edge_index`"):
            model.predict(data)
    else:
        with pytest.warns(UserWarning, match="left unused"):
            assert_close(model.predict(data), module(data.x, data.adj_t))


def test_a_graph_without_edges_is_told_what_it_lacks(data):
    data.links = data.edge_index
    del data.edge_index
    with pytest.raises(ValueError, match="`links`.*give it an `edge_index` or an `adj_t`"):
        vrgnn.train(data)
