"""Data from memory is the data that files give, and gets the same refusals."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import vrgnn
from vrgnn import Dataset

FLAGS = "--model gcn --estimator cv --fanout 3,2 --epochs 3 --head=false"
SETTINGS = {"model": "gcn", "estimator": "cv", "fanout": [3, 2], "epochs": 3, "head": False}


def model_bytes(data, **options):
    vrgnn.train(data, **SETTINGS, **options).model.save("own.safetensors")
    return Path("own.safetensors").read_bytes()


def commands_bytes(command, source):
    command(f"train {source} {FLAGS} --out run --force")
    return Path("run/model.safetensors").read_bytes()


def test_every_form_of_the_data_gives_the_commands_model(arrays, data, command):
    np.savez("graph.npz", **arrays)
    expected = commands_bytes(command, "graph.npz")
    x = arrays["x"]
    frozen = x.copy()
    frozen.flags.writeable = False
    forms = [
        frozen,
        np.asfortranarray(x),
        np.repeat(x, 2, axis=1)[:, ::2],
        x[::-1].copy()[::-1],
        x.astype(">f8"),
        x.tolist(),
        pd.DataFrame(x),
        torch.tensor(x, requires_grad=True),
        torch.tensor(x).to_sparse(),
        scipy.sparse.csc_matrix(x),
        scipy.sparse.coo_array(x),
    ]
    for form in forms:
        assert model_bytes(Dataset.from_arrays(**arrays | {"x": form})) == expected, type(form)
    Dataset.from_pyg(data).save("store")
    for source in (data, "graph.npz", Path("store"), Dataset.open("graph.npz")):
        assert model_bytes(source) == expected


def test_weights_and_options_give_the_commands_model(arrays, data, command):
    data.edge_weight = torch.linspace(0.5, 2, data.num_edges)
    np.savez("graph.npz", **arrays, edge_weight=data.edge_weight)
    weighted = commands_bytes(command, "graph.npz --directed")
    assert model_bytes(data, directed=True) == weighted
    unweighted = commands_bytes(command, "graph.npz --edge-weight none --directed")
    assert unweighted != weighted
    for source in (data, "graph.npz"):
        for declined in (False, "none"):
            assert model_bytes(source, edge_weight=declined, directed=True) == unweighted
    without = Dataset.from_arrays(**arrays, edge_weight=False, directed=True)
    assert model_bytes(without) == unweighted


def frames(arrays):
    ids = np.array([f"#{node:04}" for node in range(len(arrays["y"]))])
    nodes = pd.DataFrame(arrays["x"][:, :3], columns=["a", "b", "c"])
    nodes = nodes.assign(account=ids, kind=np.array(["cat", "dog, big", "é"])[arrays["y"]])
    nodes["country"] = np.array(["fr", "vn", "pe"])[np.arange(len(ids)) % 3]
    nodes.loc[::7, "b"] = np.nan
    source, target = arrays["edge_index"]
    return nodes, pd.DataFrame({"amount": source / 7, "from": ids[source], "to": ids[target]})


@pytest.mark.filterwarnings("ignore:.*left unused")
def test_frames_give_the_commands_model_and_serve_a_new_export(arrays, command):
    nodes, edges = frames(arrays)
    nodes.to_csv("n.csv", index=False)
    edges.to_csv("e.csv", index=False)
    flags = "--label kind --categorical country --edge-summary amount"
    command(f"import --edges e.csv --nodes n.csv {flags} --out store")
    expected = commands_bytes(command, "store")
    options = {"label": "kind", "categorical": ["country"], "edge_summary": "amount"}
    dataset = Dataset.from_frames(nodes, edges, **options)
    assert model_bytes(dataset) == expected
    indexed = nodes.set_index("account")
    from_index = model_bytes(Dataset.from_frames(indexed, edges, **options))
    assert from_index == model_bytes(Dataset.from_frames(indexed.reset_index(), edges, **options))
    assert dataset.node_ids == list(nodes["account"])

    model = vrgnn.Model.load("run")
    later = nodes.drop(columns="kind").iloc[::-1, ::-1]
    logits = model.predict(Dataset.from_frames(later, edges, like=model))
    np.testing.assert_allclose(logits[::-1], model.predict(dataset), atol=1e-5)
    labelled = Dataset.from_frames(nodes, edges, like=model)
    assert model.evaluate(labelled)["test"] == model.evaluate(dataset)["test"] > 0
    # Its own split gives it other fill values, which the model's must replace.
    apart = Dataset.from_frames(nodes, edges, split_seed=5, **options)
    np.testing.assert_allclose(model.predict(apart), model.predict(dataset), atol=1e-5)


def test_a_dataset_keeps_its_own_copy(arrays):
    dataset = Dataset.from_arrays(**arrays)
    before = model_bytes(dataset)
    arrays["x"][:] = 0
    assert model_bytes(dataset) == before


def test_a_refusal_is_the_commands(arrays, command):
    x = arrays["x"].copy()
    x[7, 2] = np.inf
    faults = [{"x": x}, {"y": arrays["y"][1:]}, {"edge_index": arrays["edge_index"] + 1}]
    for fault in faults:
        np.savez("graph.npz", **arrays | fault)
        message = command("import graph.npz --out store", status=1).stderr
        with pytest.raises(ValueError) as caught:
            Dataset.from_arrays(**arrays | fault)
        path = str(Path("graph.npz").absolute())
        assert message.replace(path, "the data").strip().endswith(str(caught.value))


ODD_VALUES = [
    7,
    "text",
    {"a": 1},
    [[1, 2], [3]],
    [None, 1],
    np.zeros(0),
    np.zeros((0, 3)),
    np.zeros((240, 0)),
    np.zeros((240, 2, 2)),
    np.zeros((240, 3), complex),
    np.zeros(240, "M8[s]"),
    np.zeros(240, [("a", "f4")]),
    np.full((2, 5), 0.5),
    np.full((2, 5), -7),
    np.ma.masked_equal(np.arange(240), 3),
    torch.zeros(240, 3, device="meta"),
    torch.ones(240, 3).to_sparse(1),
    [[10**400]] * 240,
    scipy.sparse.eye(3),
]


@pytest.mark.parametrize("name", ["x", "edge_index", "y", "train_mask", "edge_weight"])
def test_odd_arrays_are_refused(arrays, name):
    for value in ODD_VALUES:
        is_no_edges = name == "edge_index" and isinstance(value, np.ndarray) and not value.size
        if not is_no_edges:
            with pytest.raises((ValueError, TypeError)):
                vrgnn.train(Dataset.from_arrays(**arrays | {name: value}), epochs=1)
                pytest.fail(f"took {value!r}")


def test_other_kinds_of_data_are_refused(arrays, data):
    for value in (None, 3, arrays):
        with pytest.raises(TypeError, match="PyG's Data"):
            vrgnn.train(value)
    with pytest.raises(FileNotFoundError, match="did you mean demo"):
        vrgnn.train("deno")
    with pytest.raises(FileNotFoundError, match="no model"):
        vrgnn.Model.load("absent")
    with pytest.raises(TypeError, match="constructor"):
        vrgnn.train(Dataset.from_pyg(data), directed=True)
    with pytest.raises(ValueError, match="is for tables"):
        Dataset.from_arrays(**arrays, label="y")
    with pytest.raises(ValueError, match="^nodes, line 3"):
        edges = pd.DataFrame({"source": ["a"], "target": ["b"]})
        Dataset.from_frames(pd.DataFrame({"id": ["a", "b"], "f": [1, np.inf]}), edges)


def test_edges_that_pyg_would_see_otherwise_get_a_warning(data):
    data.edge_index = data.edge_index[:, :300]
    with pytest.warns(UserWarning, match="made symmetric") as caught:
        Dataset.from_pyg(data)
    assert caught[0].filename == __file__


LARGE_MATRIX = """
import resource, sys, numpy as np, vrgnn
x = np.full((1 << 17, 1200), 1.5, np.float32)[:, ::2]
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
vrgnn.Dataset.from_arrays(x, np.array([[0, 1, 2], [1, 2, 3]]))
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / x.nbytes)
assert not {"torch", "scipy", "pandas"} & sys.modules.keys()
"""


def test_a_strided_matrix_is_copied_once_and_only_numpy_is_needed():
    copies = subprocess.check_output([sys.executable, "-c", LARGE_MATRIX])
    assert 0.5 < float(copies) < 1.2
