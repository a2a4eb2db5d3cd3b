"""`task="links"`, and the answers of its models."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import vrgnn

LIGHT = {"model": "light", "hidden": 16, "sampler": "full", "batch_size": 200, "epochs": 3}


@pytest.fixture
def visits():
    """Each user visits only the items of one of six tastes."""
    users = np.tile(np.arange(120), 10)
    items = 6 * np.random.default_rng(0).integers(15, size=len(users)) + users % 6
    return pd.DataFrame({"user": users, "item": [f"i{item}" for item in items]})


def test_frames_give_the_commands_answers_with_the_users_ids(visits):
    dataset = vrgnn.Dataset.from_frames(None, visits, task="links")
    dataset.save("store")
    run = vrgnn.train(dataset, out="run", **LIGHT)
    assert run.metric == "recall@20" and run.model.evaluate(dataset)["test"] == run.test
    for command, found in [
        ("predict", run.model.predict_links(dataset, 5)),
        ("similar --kind item", run.model.similar(dataset, 5, kind="item")),
    ]:
        arguments = f"{command} run store --top 5 --out found.parquet".split()
        subprocess.run([sys.executable, "-m", "vrgnn", *arguments], check=True)
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.read_parquet("found.parquet"))

    some = run.model.predict_links(dataset, 2, nodes=[7, 3])
    assert some["node"].tolist() == [7, 7, 3, 3]
    scores = run.model.score_pairs(dataset, some["node"], pd.Series(some["target"]))
    assert np.allclose(scores, some["score"], atol=1e-6)


def test_wrong_questions_are_refused(visits, arrays):
    dataset = vrgnn.Dataset.from_frames(None, visits, task="links")
    model = vrgnn.train(dataset, **LIGHT).model
    with pytest.raises(ValueError, match=r"`user`.*`i3`"):
        model.predict_links(dataset, 2, nodes=["i3"])
    with pytest.raises(ValueError, match="top"):
        model.predict_links(dataset, 0)
    with pytest.raises(ValueError, match="predict_links"):
        model.predict(dataset)
    labelled = vrgnn.Dataset.from_arrays(**arrays)
    of_labels = vrgnn.train(labelled, epochs=1).model
    with pytest.raises(ValueError, match="links"):
        of_labels.predict_links(labelled, 2)
    assert len(of_labels.similar(labelled, 2)["target"]) == 2 * labelled.num_nodes


def test_a_heterodata_keeps_held_out_links_from_its_reverse_edges(visits):
    ends = torch.tensor(np.stack([visits.user, visits.item.str[1:].astype(int)]))
    data = HeteroData()
    data["user"].num_nodes = 120
    data["item"].num_nodes = 90
    data["user", "visits", "item"].edge_index = ends
    data["item", "rev_visits", "user"].edge_index = ends.flip(0)
    dataset = vrgnn.Dataset.from_pyg(data, task="links", link_kind="user__visits__item")
    assert any("loses those too" in remark for remark in dataset.remarks)
    model = vrgnn.train(dataset, **LIGHT | {"epochs": 10}).model
    found = model.predict_links(data, 1)
    assert found["node"].tolist() == list(range(120))
    assert (found["target"] % 6 == found["node"] % 6).mean() > 0.9
    assert model.embed(data).shape == (210, 16)


@pytest.mark.parametrize(
    "settings",
    [{"task": "links"}, {"task": "links", "link_score": "between", "model": "sage"}, {}],
)
def test_to_pyg_gives_the_same_rows(arrays, settings):
    data = Data(**{name: torch.from_numpy(array) for name, array in arrays.items()})
    model = vrgnn.train(data, **LIGHT | settings).model
    expected = model.embed(data) if settings else model.predict(data)
    found = model.to_pyg()(data.x, data.edge_index).detach().numpy()
    assert np.allclose(found, expected, atol=1e-5)
