"""Frames keep their types, and give the graph that the same tables give as files."""

import datetime
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import vrgnn
from vrgnn import Dataset

CUSTOMERS = 90
MERCHANTS = 25
WORDS = np.array(["red", "green", "blue", "salt", "sugar", "iron", "wool", "clay", "oak", "tin"])

both_libraries = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])


def shop(seed=0):
    """Two kinds of node whose ids overlap, and two kinds of edge."""
    random = np.random.default_rng(seed)
    label = random.integers(2, size=CUSTOMERS)
    age = random.normal(40 + 10 * label, 8)
    customers = {
        "customer_id": np.arange(CUSTOMERS),
        "age": np.where(random.random(CUSTOMERS) < 0.1, np.nan, age),
        "region": random.choice(["NA", "EU", "AS", None], CUSTOMERS),
        "zip": random.choice(["01010", "02020", "30303"], CUSTOMERS),
        "member": random.random(CUSTOMERS) < 0.5,
        "joined": pd.to_datetime(random.integers(10**9, size=CUSTOMERS), unit="s"),
        "note": [" ".join(random.choice(WORDS, 6)) + ', "ok"' for _ in label],
        "label": label,
        "split": random.choice(["train", "val", "test"], CUSTOMERS),
    }
    merchants = {
        "merchant_id": np.arange(MERCHANTS),
        "turnover": random.lognormal(10, 1, MERCHANTS),
        "place": random.normal(size=(MERCHANTS, 2)).tolist(),
    }
    orders = {
        "customer_id": random.integers(CUSTOMERS, size=300),
        "merchant_id": random.integers(MERCHANTS, size=300),
        "weight": random.integers(1, 9, size=300) / 4,
    }
    friends = {
        "from_customer": random.integers(CUSTOMERS, size=100),
        "to_customer": random.integers(CUSTOMERS, size=100),
    }
    nodes = {"customers": pd.DataFrame(customers), "merchants": pd.DataFrame(merchants)}
    return nodes, {"orders": pd.DataFrame(orders), "friends": pd.DataFrame(friends)}


def each(frames, change):
    return {name: change(frame) for name, frame in frames.items()}


def by_id(arrays):
    """All that an export says, in a form that no order changes."""
    ids = arrays["node_ids"] if "node_ids" in arrays else np.arange(len(arrays["x"])).astype(str)
    rows, columns = arrays["x"].nonzero()
    cells = zip(ids[rows], arrays["feature_names"][columns], strict=True)
    kinds = arrays["edge_type_names"][arrays["edge_type"]]
    return {
        "features": dict(zip(cells, arrays["x"][rows, columns], strict=True)),
        "labels": dict(zip(ids, arrays["y"], strict=True)),
        "edges": sorted(zip(*ids[arrays["edge_index"]], kinds, arrays["edge_weight"], strict=True)),
        "split": [set(ids[arrays[f"{part}_idx"]]) for part in ("train", "val", "test")],
    }


def from_files(command, nodes, edges, ending):
    flags = []
    for flag, frames in (("nodes", nodes), ("edges", edges)):
        for name, frame in frames.items():
            write = frame.to_csv if ending == "csv" else frame.to_parquet
            write(f"{name}.{ending}", index=False)
            flags.append(f"--{flag} {name}.{ending}")
    command(f"import {' '.join(flags)} --text note --out store --force")
    return Dataset.open("store")


@pytest.mark.parametrize("seed", range(5))
def test_files_and_frames_in_any_order_give_one_graph(seed, command, exported):
    nodes, edges = shop(seed)
    random = np.random.default_rng(seed)

    def shuffled(frames):
        return each(
            frames, lambda it: it.iloc[random.permutation(len(it)), random.permutation(it.shape[1])]
        )

    def mixed_edges():
        """Nothing but their order says which end of an order is its source."""
        mixed = shuffled(edges)
        mixed["orders"].insert(0, "customer_id", mixed["orders"].pop("customer_id"))
        return mixed

    expected = by_id(exported(Dataset.from_frames(nodes, edges, text="note")))
    names = {name for _, name in expected["features"]}
    assert {"customers.region=NA", "customers.zip=01010", "customers.note:oak"} < names
    assert {"merchants.place[1]", "(kind)=merchants"} < names
    order = edges["orders"].iloc[0]
    ends = (f"{order.customer_id:.0f}", f"merchants:{order.merchant_id:.0f}", "orders")
    assert ends in [edge[:3] for edge in expected["edges"]]

    polars_nodes = each(shuffled(nodes), pl.from_pandas)
    forms = {
        "pandas": Dataset.from_frames(shuffled(nodes), mixed_edges(), text="note"),
        "polars": Dataset.from_frames(
            polars_nodes, each(mixed_edges(), pl.from_pandas), text="note"
        ),
        "csv": from_files(command, shuffled(nodes), mixed_edges(), "csv"),
        "parquet": from_files(command, shuffled(nodes), mixed_edges(), "parquet"),
    }
    for form, dataset in forms.items():
        found = by_id(exported(dataset))
        for part in expected:
            assert found[part] == expected[part], (form, part)


def chain(nodes):
    return pd.DataFrame({"source": range(nodes - 1), "target": range(1, nodes)})


def features(arrays):
    return dict(zip(arrays["feature_names"], arrays["x"].T.tolist(), strict=True))


@both_libraries
def test_columns_keep_their_types(convert, exported):
    nodes = {
        "id": range(8),
        "size": pd.Categorical(["10", "20"] * 4),
        "zip": ["01", "02"] * 4,
        "region": ["NA", "Europe", None, "Europe"] * 2,
        "count": pd.array([1, None, 3, 2] * 2, "Int64"),
        "flag": pd.array([True, False, None, True] * 2, "boolean"),
        "small": np.float32([0.1, 0.7] * 4),
        "vector": [np.array([1 / 3, 2.0]), np.array([4.0, 5.0])] * 4,
        "wait": pd.to_timedelta(["1 day", "90 s"] * 4),
        "seen": pd.to_datetime(["2001-01-01 01:00+01:00", "1970-01-01 01:01+01:00"] * 4),
        "born": [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)] * 4,
    }
    options = {"numeric": "seen", "split_shares": [100, 0, 0]}
    dataset = Dataset.from_frames(convert(pd.DataFrame(nodes)), convert(chain(8)), **options)
    expected = {
        "size=10": [1, 0] * 4,
        "size=20": [0, 1] * 4,
        "zip=01": [1, 0] * 4,
        "zip=02": [0, 1] * 4,
        "region=NA": [1, 0, 0, 0] * 2,
        "region=Europe": [0, 1, 0, 1] * 2,
        "count=(missing)": [0, 1, 0, 0] * 2,
        "flag=(missing)": [0, 0, 1, 0] * 2,
        "small": np.float32([0.1, 0.7] * 4).tolist(),
        "vector[0]": np.float32([1 / 3, 4] * 4).tolist(),
        "vector[1]": [2, 5] * 4,
        "wait": [86_400, 90] * 4,
        "seen": [978_307_200, 60] * 4,
    }
    found = features(exported(dataset))
    assert found.keys() == {"count", "flag", *expected}
    assert {name: found[name] for name in expected} == expected


def test_each_librarys_own_types_are_read(exported):
    nodes = pd.DataFrame({"code": pd.Categorical([7, 9] * 2), "about": [{"a b": "c d e"}] * 4})
    nodes["month"] = pd.period_range("2024-01", periods=4, freq="M")
    dataset = Dataset.from_frames(nodes, chain(4), first_id=0)
    assert features(exported(dataset)) == {"code=7": [1, 0] * 2, "code=9": [0, 1] * 2}
    assert re.search("`about` .*map", "\n".join(dataset.remarks))

    code = pl.Series(["7", "9"] * 2, dtype=pl.Enum(["7", "9"]))
    pair = pl.Series([[1, 2], [3, 4]] * 2, dtype=pl.Array(pl.Int8, 2))
    dataset = Dataset.from_frames(pl.DataFrame({"code": code, "pair": pair}), chain(4), first_id=0)
    assert list(features(exported(dataset))) == ["pair[0]", "pair[1]", "code=7", "code=9"]


@both_libraries
def test_a_row_of_gaps_keeps_its_place(convert, exported):
    nodes = pd.DataFrame({"f": [0.5, np.nan, 2.5, 3.5, 4.5], "c": ["a", "", "a", "b", "b"]})
    found = features(exported(Dataset.from_frames(convert(nodes), chain(4))))
    assert found["f"][2:] == [2.5, 3.5, 4.5] and found["f=(missing)"] == [0, 1, 0, 0, 0]


def test_a_shuffled_index_must_be_explained(exported):
    nodes = pd.DataFrame({"f": np.arange(30) + 0.5}).sample(frac=1, random_state=0)
    edges = pd.DataFrame({"source": [0], "target": [1]})
    with pytest.raises(ValueError, match='^nodes: .*by their rows.*`id="index"`.*`first_id='):
        Dataset.from_frames(nodes, edges)
    meanings = [({"id": "index"}, [0.5, 1.5]), ({"first_id": 0}, nodes.f.iloc[:2].tolist())]
    for keywords, expected in meanings:
        arrays = exported(Dataset.from_frames(nodes, edges, directed=True, **keywords))
        assert arrays["x"][arrays["edge_index"].ravel()].tolist() == [[it] for it in expected]

    nodes["label"] = nodes.f > 15
    dataset = Dataset.from_frames(nodes, edges, id="index")
    model = vrgnn.train(dataset, epochs=1).model
    in_order = model.predict(Dataset.from_frames(nodes.sort_index(), edges, like=model))
    np.testing.assert_allclose(in_order[nodes.index], model.predict(dataset), atol=1e-5)


@pytest.mark.parametrize("name", [None, "paper"])
def test_a_model_of_numbered_rows_follows_a_later_shuffle(name):
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"size": random.normal(size=60), "label": np.arange(60) % 3})
    edges = pd.DataFrame({"source": np.arange(60), "target": random.integers(0, 60, 60)})
    graph = Dataset.from_frames(nodes, edges)
    model = vrgnn.train(graph, hidden=8, epochs=2, progress=False).model
    moved = nodes.rename_axis(name).sample(frac=1, random_state=0)
    shuffled = Dataset.from_frames(moved, edges, like=model)
    assert [int(node) for node in shuffled.node_ids] == list(moved.index)
    np.testing.assert_allclose(
        model.predict(shuffled), model.predict(graph)[moved.index], atol=1e-5
    )


def test_the_index_of_one_frame_leaves_anothers_ids_alone(exported):
    nodes, edges = shop()
    expected = by_id(exported(Dataset.from_frames(nodes, edges)))
    nodes = each(nodes, lambda it: it.sample(frac=1, random_state=0))
    nodes["customers"] = nodes["customers"].reset_index(drop=True)
    nodes["merchants"] = nodes["merchants"].drop(columns="merchant_id")
    with pytest.raises(ValueError, match='^merchants: .*`id="index"`'):
        Dataset.from_frames(nodes, edges)
    assert by_id(exported(Dataset.from_frames(nodes, edges, id="index"))) == expected


def test_a_model_reads_several_frames(exported):
    nodes, edges = shop()
    dataset = Dataset.from_frames(nodes, edges, text="note")
    assert (dataset.num_nodes, dataset.num_nodes_of_all_kinds) == (CUSTOMERS, CUSTOMERS + MERCHANTS)
    assert dataset.node_ids == [str(node) for node in range(CUSTOMERS)]
    run = vrgnn.train(dataset, hidden=8, epochs=5)
    model = run.model
    logits = model.predict(dataset)
    assert logits.shape == (CUSTOMERS, 2) and logits.std(axis=0).max() > 0.01
    assert model.embed(dataset).shape == (CUSTOMERS, 8)
    is_even = np.arange(CUSTOMERS) % 2 == 0
    np.testing.assert_allclose(model.predict(dataset, nodes=is_even), logits[::2], atol=1e-5)
    with pytest.raises(ValueError, match=f"there is no node {CUSTOMERS}"):
        model.predict(dataset, nodes=[CUSTOMERS])

    def reversed_polars(frames):
        return each(dict(reversed(frames.items())), lambda it: pl.from_pandas(it.iloc[::-1, ::-1]))

    later = Dataset.from_frames(reversed_polars(nodes), reversed_polars(edges), like=model)
    np.testing.assert_allclose(model.predict(later)[::-1], logits, atol=1e-5)
    assert model.evaluate(later)["test"] == pytest.approx(run.test)
    with pytest.raises(ValueError, match="`merchants`.*give the same ones"):
        Dataset.from_frames({"customers": nodes["customers"]}, edges, like=model)

    arrays = exported(later)
    x, *graph = (torch.from_numpy(arrays[name]) for name in ("x", "edge_index", "edge_weight"))
    module = model.to_pyg()
    np.testing.assert_allclose(module(x, *graph).detach().flip(0), logits, atol=1e-4)
    with pytest.raises(ValueError, match="features of `vrgnn export`"):
        module(x[:, : model.description["recipe"]["encoding"]["numbers"]], *graph)


def test_keywords_settle_the_ends_and_the_kinds_of_edges(exported):
    nodes, edges = shop()
    edges = each(edges, lambda it: it.iloc[:, :2].set_axis(["a", "b"], axis=1))
    advice = '^friends: .*`ends="customers,merchants"`'
    with pytest.raises(ValueError, match=advice):
        Dataset.from_frames(nodes, edges, ends="different")

    def kinds_at_ends(edges, **keywords):
        arrays = exported(Dataset.from_frames(nodes, edges, **keywords))
        ends = arrays["node_type_names"][arrays["node_type"][arrays["edge_index"]]]
        return set(zip(arrays["edge_type_names"][arrays["edge_type"]], *ends, strict=True))

    both = kinds_at_ends(edges, ends=["customers,merchants", ("customers", "customers")])
    assert both == {("orders", "customers", "merchants"), ("friends", "customers", "customers")}
    orders = edges["orders"].assign(way=["card", "cash"] * 150)
    ways = kinds_at_ends(orders, ends=("customers", "merchants"), edge_kind="way")
    assert ways == {(way, "customers", "merchants") for way in ("card", "cash")}


@both_libraries
def test_later_edges_and_weights_can_be_left_out(convert, exported):
    days = pd.date_range("2024-01-01", periods=9)
    nodes = pd.DataFrame({"id": range(9), "f": np.arange(9) / 2, "opened": days})
    nodes = convert(nodes.assign(label=np.arange(9) % 2))
    edges = convert(chain(9).assign(day=days[:8], weight=2.5))
    with pytest.raises(ValueError, match="`edges_before=`.*`ignore=") as caught:
        Dataset.from_frames(nodes, edges, split_by="opened")
    assert "--" not in str(caught.value)
    for date in ("2024-01-04", days[3], days[3].date(), np.datetime64("2024-01-04")):
        options = {"split_by": "opened", "edges_before": date, "directed": True}
        arrays = exported(Dataset.from_frames(nodes, edges, **options))
        assert arrays["edge_weight"].tolist() == [2.5] * 3
    for declined in (False, "none"):
        arrays = exported(Dataset.from_frames(nodes, edges, edge_weight=declined))
        assert "edge_weight" not in arrays


def test_edges_alone_make_the_nodes():
    edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
    assert Dataset.from_frames(None, edges, degree_features=True).node_ids == ["a", "b", "c"]
    with pytest.raises(ValueError, match="a table for `nodes=`.*`degree_features=True`"):
        Dataset.from_frames(None, edges)


def test_kinds_keep_their_names(exported):
    nodes, edges = shop()
    nodes = {"v1.2 Käufer": nodes["customers"], "orders.csv.gz": nodes["merchants"]}
    edges = {"orders.csv.gz": edges["orders"], ".hidden": edges["friends"]}
    dataset = Dataset.from_frames(nodes, edges)
    arrays = exported(dataset)
    assert list(arrays["node_type_names"]) == list(nodes)
    assert set(arrays["edge_type_names"]) == set(edges)
    assert not re.search(r"/(nodes|edges)/|\.gz\.csv", " ".join(dataset.remarks))


FRAME = pd.DataFrame({"id": [0, 1], "f": [0.5, 1.5]})


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([FRAME, FRAME], "not a list; give several in a dict"),
        ({"a": FRAME.to_numpy()}, r"`nodes\['a'\]` must be a DataFrame"),
        (pl.from_pandas(FRAME).lazy(), r"call its \.collect"),
        ({1: FRAME}, "name each kind with a string"),
        *(({name: FRAME}, "without slashes") for name in ("../a", "a,b", "", "a\0", "a" * 300)),
        ({"a": FRAME, "A": FRAME}, "differ only in case"),
        (pd.DataFrame(), "has no columns"),
        (pl.DataFrame(), "has no columns"),
        (FRAME.assign(f=[1j, 2]), "complex numbers in `f`"),
        (pl.DataFrame({"f": pl.Series([object()], dtype=pl.Object)}), "Python objects in `f`"),
        (pd.DataFrame({"c": ["a", None, "a"]}), "no value at all in row 1"),
        ({"users": pl.from_pandas(FRAME.assign(f=[1, np.inf]))}, "^users, row 2"),
    ],
)
def test_wrong_frames_are_refused(nodes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Dataset.from_frames(nodes, chain(2))


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl, vrgnn
nodes = pd.DataFrame({"id": ["a", "b"], "kind": pd.Categorical([1, 2]), "list": [[1, 2], [3, 4]]})
edges = pl.DataFrame({"source": ["a"], "target": ["b"]})
print(*vrgnn.Dataset.from_frames(nodes, edges).node_ids)
"""


def test_frames_need_no_pyarrow():
    Path("script.py").write_text(WITHOUT_PYARROW)
    assert subprocess.check_output([sys.executable, "script.py"]).split() == [b"a", b"b"]
