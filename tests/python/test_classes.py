"""Column i is the class i, and labels are the user's own values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCN

import vrgnn
from vrgnn import Dataset, Model

SETTINGS = {"hidden": 16, "epochs": 40, "layers": 1, "dropout": 0}


def assert_scores_as_the_run(logits, run, data):
    is_right = torch.as_tensor(logits).argmax(1) == data.y
    assert is_right[data.test_mask].double().mean().item() == pytest.approx(run.test)
    assert run.test > 0.6


def assert_columns_are_the_classes(run, data):
    model = run.model
    module = model.to_pyg()
    through_pyg = module(data.x, data.edge_index)
    assert_scores_as_the_run(model.predict(data), run, data)
    assert_scores_as_the_run(through_pyg, run, data)
    assert_scores_as_the_run(model.predict_probabilities(data), run, data)
    assert_scores_as_the_run(pickle.loads(pickle.dumps(model)).predict(data), run, data)
    assert_scores_as_the_run(Model.from_pyg(module).predict(data), run, data)
    assert through_pyg.shape == (data.num_nodes, data.y.max() + 1)
    loss = cross_entropy(through_pyg[data.test_mask], data.y[data.test_mask].long())
    assert loss.item() == pytest.approx(model.evaluate(data)["test_loss"], abs=1e-4)
    assert cross_entropy(through_pyg, data.y.long(), label_smoothing=0.1).isfinite()


@pytest.mark.parametrize("classes", [[1, 2, 3], [0, 2, 5], [2019, 2021, 2020], [0, 1, 2]])
def test_column_i_is_the_class_i(data, classes):
    data.y = torch.tensor(classes)[data.y]
    run = vrgnn.train(data, **SETTINGS)
    assert_columns_are_the_classes(run, data)
    model = run.model
    best = model.predict(data).argmax(1)
    assert np.array_equal(model.predict_labels(data), best)
    assert np.array_equal(np.array(model.class_names)[best], best.astype(str))


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ([1, 2, 4], ["none", "cat", "dog", "eel", "fox"]),
        ([0, 1, 2], ["1", "2", "3"]),
        ([0, 1, 2], ["2", "1", "0"]),
        ([1, 2, 3], ["0", "-1", "1000000000", "7"]),
    ],
)
def test_class_names_leave_the_columns_in_place(data, command, classes, names):
    data.y = torch.tensor(classes)[data.y]
    Dataset.from_pyg(data, class_names=names).save("store")
    run = vrgnn.train("store", out="run", **SETTINGS)
    model = Model.load("run")
    assert_scores_as_the_run(model.predict(data), run, data)
    assert_scores_as_the_run(model.to_pyg()(data.x, data.edge_index), run, data)
    best = model.predict(data).argmax(1)
    assert np.array_equal(model.predict_labels(data).astype(str), np.array(names)[best])
    assert np.array_equal(np.array(model.class_names)[best], np.array(names)[best])
    command("predict run store --out logits.npy")
    assert np.array_equal(model.predict("store")[:, model.class_columns], np.load("logits.npy"))


def test_a_stock_modules_columns_stay_whatever_their_names(data):
    module = GCN(10, 8, 2, 3).eval()
    model = Model.from_pyg(module, class_names=["3", "1", "7"])
    best = module(data.x, data.edge_index).argmax(1).numpy()
    assert np.array_equal(model.predict(data).argmax(1), best)
    assert np.array_equal(model.predict_labels(data), np.array([3, 1, 7])[best])


def test_an_empty_column_loses_to_the_lowest_logits(data):
    data.y += 1
    module = vrgnn.train(data, epochs=1).model.to_pyg()
    module.steps[-1].layer.bias.data -= 1e6
    assert (module(data.x, data.edge_index).argmax(1) > 0).all()
    assert (Model.from_pyg(module).predict(data).argmax(1) > 0).all()


@pytest.mark.parametrize(
    ("classes", "kind"),
    [
        ([True, False, True], "b"),
        (["cat", "dog", "é"], "U"),
        (["007", "010", "100"], "U"),
        ([1.0, 2.0, 4.0], "i"),
        ([5, 10**9, 10**15], "i"),
    ],
)
@pytest.mark.filterwarnings("ignore:classes such as")
def test_labels_are_the_users_own_values(arrays, classes, kind):
    y = np.array(classes)[arrays["y"]]
    dataset = Dataset.from_arrays(**arrays | {"y": y})
    run = vrgnn.train(dataset, **SETTINGS)
    labels = run.model.predict_labels(dataset, nodes=arrays["test_mask"])
    assert labels.dtype.kind == kind
    assert (labels == y[arrays["test_mask"]]).mean() == pytest.approx(run.test)
    expected = torch.from_numpy(run.model.predict(dataset)).softmax(1)
    probabilities = run.model.predict_probabilities(dataset)
    np.testing.assert_allclose(probabilities, expected, atol=1e-6, rtol=0, equal_nan=False)


@pytest.mark.parametrize("classes", [[-1, 1, 1], [5, 10**9, 7]])
def test_numbers_that_cannot_be_columns_keep_their_order(arrays, data, classes):
    y = np.array(classes)[arrays["y"]]
    dataset = Dataset.from_arrays(**arrays | {"y": y.astype(str)}, missing_label="none")
    run = vrgnn.train(dataset, **SETTINGS)
    with pytest.warns(UserWarning, match="predict_labels"):
        best = run.model.predict(data).argmax(1)
    with pytest.warns(UserWarning, match="predict_labels"):
        assert run.model.to_pyg()(data.x, data.edge_index).shape[1] == len(set(classes))
    labels = run.model.predict_labels(data)
    assert np.array_equal(labels, np.unique(classes)[best])
    assert (labels == y)[arrays["test_mask"]].mean() == pytest.approx(run.test)


def test_a_tables_numbers_are_columns_too(arrays):
    stars = np.where(np.arange(len(arrays["y"])) % 9, arrays["y"] + 1, np.nan)
    nodes = pd.DataFrame(arrays["x"]).add_prefix("f").assign(id=range(len(stars)), stars=stars)
    edges = pd.DataFrame(arrays["edge_index"].T, columns=["source", "target"])
    dataset = Dataset.from_frames(nodes, edges, label="stars")
    model = vrgnn.train(dataset, **SETTINGS).model
    assert (model.predict(dataset).argmax(1) == stars).mean() > 0.6


def test_several_labels_a_node_and_quantities(data):
    data.y = (data.x[:, :4] > 5).float()
    model = vrgnn.train(data, **SETTINGS).model
    logits = torch.from_numpy(model.predict(data))
    probabilities = model.predict_probabilities(data)
    np.testing.assert_allclose(probabilities, logits.sigmoid(), atol=1e-6, rtol=0, equal_nan=False)
    assert np.array_equal(model.predict_labels(data), logits > 0)

    model = vrgnn.train(data, regression=True, epochs=1).model
    for method in (model.predict_labels, model.predict_probabilities):
        with pytest.raises(ValueError, match="`predict` gives its values"):
            method(data)
