"""Several kinds of node and of edge, from a HeteroData and from arrays."""

import pickle

import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToSparseTensor

import vrgnn
from vrgnn import Dataset, Model

PAPERS = 120
AUTHORS = 40
VENUES = 6
WRITES = ("Author", "writes", "paper")
CITES = ("paper", "cites", "paper")
APPEARS = ("paper", "in", "venue")
SETTINGS = {"hidden": 8, "epochs": 3}

pytestmark = pytest.mark.filterwarnings("ignore:made symmetric", "ignore:Sparse CSR tensor")


@pytest.fixture
def hetero():
    """The labelled kind is neither the first that is filled, nor the first by name."""
    torch.manual_seed(0)
    data = HeteroData()
    data["venue"].num_nodes = VENUES
    data["Author"].x = 1000 + 50 * torch.randn(AUTHORS, 2)
    y = torch.arange(PAPERS) % 3
    data["paper"].x = torch.randn(PAPERS, 3) + 2 * torch.eye(3)[y]
    data["paper"].y = y
    for number, part in enumerate(("train", "val", "test")):
        data["paper"][f"{part}_mask"] = torch.arange(PAPERS) // 40 == number
    papers = torch.arange(PAPERS)
    data[WRITES].edge_index = torch.stack([torch.randint(AUTHORS, (PAPERS,)), papers])
    data[CITES].edge_index = torch.stack([papers[1:], papers[:-1]])
    data[APPEARS].edge_index = torch.stack([papers, torch.randint(VENUES, (PAPERS,))])
    return data


def model_bytes(data, **options):
    return pickle.dumps(vrgnn.train(data, **SETTINGS, **options).model)


def assert_close(found, expected):
    assert expected.std(axis=0).max() > 0.01
    np.testing.assert_allclose(torch.as_tensor(found).detach(), expected, atol=1e-4, rtol=0)


def test_the_kinds_stand_one_after_another(hetero, exported):
    hetero[WRITES].edge_weight = torch.full((PAPERS,), 2.5)
    dataset = Dataset.from_pyg(hetero)
    assert dataset.node_ids == [str(node) for node in range(PAPERS)]
    assert (dataset.num_nodes, dataset.num_nodes_of_all_kinds) == (PAPERS, hetero.num_nodes)

    arrays = exported(dataset)
    kinds = ["paper", "author", "venue"]
    assert list(arrays["node_type_names"]) == kinds
    own_names = ["paper.0", "paper.1", "paper.2", "author.0", "author.1"]
    assert list(arrays["feature_names"]) == own_names + [f"(kind)={kind}" for kind in kinds]
    blocks = torch.block_diag(hetero["paper"].x, hetero["Author"].x, torch.empty(VENUES, 0))
    flags = np.repeat(np.eye(3), [PAPERS, AUTHORS, VENUES], axis=0)
    np.testing.assert_array_equal(arrays["x"], np.hstack([blocks, flags]))
    assert arrays["y"].tolist() == hetero["paper"].y.tolist() + [-1] * (AUTHORS + VENUES)
    assert arrays["val_idx"].tolist() == list(range(40, 80))

    prefixes = {"paper": "", "Author": "author:", "venue": "venue:"}
    expected = {
        (f"{prefixes[key[0]]}{source}", f"{prefixes[key[2]]}{target}", "__".join(key), weight)
        for key, weight in ((WRITES, 2.5), (CITES, 1), (APPEARS, 1))
        for source, target in hetero[key].edge_index.T.tolist()
    }
    ends = arrays["node_ids"][arrays["edge_index"]]
    edge_kinds = arrays["edge_type_names"][arrays["edge_type"]]
    assert set(zip(*ends, edge_kinds, arrays["edge_weight"], strict=True)) == expected
    assert "edge_weight" not in exported(Dataset.from_pyg(hetero, edge_weight=False))


def test_each_kind_is_scaled_over_its_own_rows(hetero):
    model = vrgnn.train(hetero, normalize="standardize", **SETTINGS).model
    authors = model.description["scaling"]["kinds"][1]["scaling"]
    np.testing.assert_allclose(authors["mean"][3:5], hetero["Author"].x.mean(0), rtol=1e-5)


@pytest.mark.parametrize("normalize", ["standardize", "quantile", "by-column", "row"])
def test_a_model_and_its_module_give_the_labelled_kinds_rows(hetero, exported, normalize):
    hetero[CITES].weight = torch.rand(PAPERS - 1)
    run = vrgnn.train(hetero, normalize=normalize, **SETTINGS)
    model = run.model
    logits = model.predict(hetero)
    assert logits.shape == (PAPERS, 3) and model.embed(hetero).shape == (PAPERS, 8)
    is_test = hetero["paper"].test_mask
    is_right = model.predict_labels(hetero, nodes=is_test) == hetero["paper"].y[is_test].numpy()
    assert is_right.mean() == pytest.approx(run.test) == model.evaluate(hetero)["test"]

    arrays = exported(Dataset.from_pyg(hetero))
    inputs = [torch.from_numpy(arrays[name]) for name in ("x", "edge_index", "edge_weight")]
    assert_close(model.to_pyg()(*inputs), logits)
    assert_close(Model.from_pyg(model.to_pyg()).predict(hetero), logits)
    assert_close(model.predict("exported"), logits)


def test_the_form_of_a_hetero_data_changes_nothing(hetero):
    expected = model_bytes(hetero)
    other = HeteroData()
    for key, store in reversed(hetero.node_items() + hetero.edge_items()):
        other[key].update(store.to_dict())
    assert other.node_types != hetero.node_types and not other["only looked at"]
    assert model_bytes(other) == expected
    assert model_bytes(ToSparseTensor()(hetero.clone())) == expected
    other["Author"].x = other["Author"].x.to_sparse()
    for part in ("train", "val", "test"):
        other["paper"][f"{part}_idx"] = other["paper"].pop(f"{part}_mask").nonzero().ravel()
    assert model_bytes(other) == expected

    model = pickle.loads(expected)
    del other["paper"].y
    assert_close(model.predict(other), model.predict(hetero))


def test_a_hetero_data_of_one_kind_is_a_data(data):
    assert model_bytes(data.to_heterogeneous()) == model_bytes(data)


def test_a_keyword_picks_among_labelled_kinds(hetero):
    hetero["Author"].y = torch.arange(AUTHORS) % 2 == 0
    with pytest.raises(ValueError, match='`Author`, `paper` each have a `y`.*`label="Author"`'):
        vrgnn.train(hetero)
    with pytest.raises(ValueError, match="must name a kind of node.*`venue`"):
        vrgnn.train(hetero, label="y")
    with pytest.warns(UserWarning, match="left unused.*`paper.y`"):
        model = vrgnn.train(hetero, label="Author", **SETTINGS).model
        labels = model.predict_labels(hetero)
    assert labels.shape == (AUTHORS,) and labels.dtype == bool
    with pytest.raises(ValueError, match="predicts `author`, and not `paper`"):
        model.predict(hetero, label="paper")


@pytest.mark.parametrize(
    ("y", "options", "names"),
    [
        (np.array(["a", "b"] * 60), {}, ["a", "b"]),
        (np.array([-1, 1] * 60), {}, ["-1", "1"]),
        (np.array([0, 1] * 60), {"class_names": ["no", "yes"]}, ["no", "yes"]),
        (np.array([[0, 1], [1, 1], [1, 0]] * 40), {}, ["0", "1"]),
        (np.linspace(-1, 1, PAPERS), {"regression": True}, ["y"]),
    ],
)
def test_labels_of_any_sort_stay_with_their_kind(hetero, exported, y, options, names):
    hetero["paper"].y = y
    dataset = Dataset.from_pyg(hetero, **options)
    assert dataset.class_names == names
    found = exported(dataset)["y"]
    is_known = (found >= 0 if found.dtype.kind == "i" else ~np.isnan(found)).reshape(len(found), -1)
    assert is_known[:PAPERS].all() and not is_known[PAPERS:].any()


def test_keywords_give_the_labelled_kinds_split_and_ids(hetero, exported):
    ids = [f"p{node}" for node in range(PAPERS)]
    dataset = Dataset.from_pyg(hetero, node_ids=ids, train_mask=np.arange(PAPERS) < 9)
    arrays = exported(dataset)
    assert dataset.node_ids == ids
    assert arrays["train_idx"].tolist() == list(range(9)) and not arrays["test_idx"].size


def test_an_unused_attribute_is_named(hetero):
    hetero["Author"].age = torch.ones(AUTHORS)
    hetero[CITES].edge_attr = torch.ones(PAPERS - 1, 2)
    hetero[WRITES].y = torch.ones(PAPERS)
    names = "`paper__cites__paper.edge_attr`, `Author__writes__paper.y`, `Author.age`$"
    with pytest.warns(UserWarning, match=names):
        Dataset.from_pyg(hetero)


@pytest.mark.parametrize(
    ("key", "name", "value", "words"),
    [
        (WRITES, "edge_index", [[AUTHORS], [0]], f"node {AUTHORS} of the kind `Author`"),
        (APPEARS, "edge_index", [[0], [-1]], "node -1 of the kind `venue`"),
        (CITES, "edge_index", [[0.5], [1]], "whole numbers"),
        (CITES, "edge_index", [0, 1], "give it two rows"),
        (CITES, "edge_weight", [1, 2], "one number for each edge"),
        (CITES, "edge_weight", [-1] * (PAPERS - 1), "edge 120.*counted through.*writes"),
        (("paper", "has", "topic"), "edge_index", [[0], [0]], r"data\['topic'\].num_nodes"),
        (("paper", "has", "paper"), "time", [1], "no edges"),
        ("paper", "y", [0, 1], r"data\['paper'\].y` has 2 rows"),
        ("paper", "val_mask", [True], "val_mask` has 1 rows"),
        ("paper", "val_idx", [PAPERS], f"node {PAPERS} of the kind `paper`"),
        ("paper", "val_idx", [0, 1] * 60, "like a mask"),
        ("venue", "x", [[1.0]], "has 1 rows, and the kind has 6"),
        ("venue", "x", [[0.0]] * 5 + [[np.nan]], r"'venue'\].x` has nan in row 5, column 0"),
        ("venue", "x", [[[1.0]]] * VENUES, "two dimensions"),
        ("author", "num_nodes", 3, "differ only in case"),
    ],
)
def test_a_wrong_hetero_data_is_refused(hetero, key, name, value, words):
    hetero[key][name] = torch.tensor(value)
    with pytest.raises((TypeError, ValueError), match=words):
        Dataset.from_pyg(hetero)


def test_kinds_without_any_features_need_a_keyword(hetero):
    with pytest.raises(ValueError, match="has no nodes"):
        vrgnn.train(HeteroData())
    hetero["Author"].num_nodes = AUTHORS
    del hetero["Author"].x, hetero["paper"].x
    with pytest.raises(ValueError, match="no kind of node has an `x`.*identity_features"):
        vrgnn.train(hetero)
    model = vrgnn.train(hetero, identity_features=True, **SETTINGS).model
    assert model.predict(hetero).shape == (PAPERS, 3)


def test_a_model_refuses_other_kinds_and_features(hetero, data):
    with pytest.raises(ValueError, match="model is for one kind"):
        vrgnn.train(data, **SETTINGS).model.predict(hetero)
    model = vrgnn.train(hetero, **SETTINGS).model
    for width, words in ((3, "HeteroData has the feature `author.2`"), (1, "model has.*author.1")):
        hetero["Author"].x = torch.ones(AUTHORS, width)
        with pytest.raises(ValueError, match=words):
            model.predict(hetero)
    del hetero["venue"], hetero[APPEARS]
    with pytest.raises(ValueError, match="for the kinds `paper`, `author`, `venue` of node"):
        model.predict(hetero)


def test_arrays_and_a_data_pass_on_their_kinds(arrays, data, exported):
    edge_type = (arrays["edge_index"].sum(axis=0) % 2).astype(np.int64)
    names = {"edge_type_names": ["even", "odd"], "node_type_names": ["user", "item"]}
    node_type = (np.arange(240) >= 200).astype(np.int64)
    labelled = {"y": np.where(node_type, -1, arrays["y"]), "train_mask": node_type == 0}
    labelled |= {"edge_type": edge_type, "node_type": node_type}
    del data.val_mask, data.test_mask
    data.update({name: torch.from_numpy(array) for name, array in labelled.items()})
    of_arrays = Dataset.from_arrays(arrays["x"], arrays["edge_index"], **labelled, **names)
    for dataset in (of_arrays, Dataset.from_pyg(data, **names)):
        found = exported(dataset)
        assert dataset.num_nodes == 200 and list(found["node_type_names"]) == ["user", "item"]
        assert list(found["edge_type_names"]) == ["even", "odd"]
        assert (found["edge_type"] == found["edge_index"].sum(axis=0) % 2).all()


def test_a_homogeneous_data_keeps_a_row_for_each_node(hetero, exported):
    hetero["venue"].x = torch.ones(VENUES, 1)
    data = hetero.to_homogeneous()
    with pytest.warns(UserWarning, match="`node_type` is left unused"):
        dataset = Dataset.from_pyg(data)
    assert "paper__in__venue" in exported(dataset)["edge_type_names"]
    model = vrgnn.train(dataset, **SETTINGS).model
    assert len(model.predict(data)) == hetero.num_nodes
