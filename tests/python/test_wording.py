"""Messages name keywords, and leave the user's own text alone."""

import inspect
import re

import numpy as np
import pytest

import vrgnn
from vrgnn import Dataset


def refusal(function, *arguments, **keywords):
    with pytest.raises((ValueError, OSError)) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            {"model": "gat", "heads": 3},
            "share `hidden=128` equally; make it a multiple of `heads=`",
        ),
        ({"model": "gat", "estimator": "sco"}, 'use `estimator="plain"` or cv'),
        ({"model": "gat", "preaggregate": True}, "add `preaggregate=False`"),
        ({"batch_size": -1}, "`batch_size` cannot be `-1`"),
        ({"memory_limit": "1KiB"}, "`memory_limit=` allows"),
        ({"lr": 1e30, "norm": "none"}, "(`lr=`)"),
        ({"device": "cuda"}, '`device="cpu"` needs no GPU'),
        (
            {"label": "y"},
            "`label=` is for tables, and the data has a layout of its own; drop the k",
        ),
        ({"stratify": True, "split_column": "part"}, "it conflicts with `s"),
        ({"resume": "absent"}, 'start one with `vrgnn.train(…, out="RUN")`'),
    ],
)
def test_errors_name_keywords(data, settings, words):
    message = refusal(vrgnn.train, data, **settings)
    assert words in message and not re.search("--[a-z]|<[A-Z]+>", message), message


def test_warnings_remarks_and_help_name_keywords(data):
    with pytest.warns(UserWarning, match="^`fanout=` lists 3 numbers.*`layers=` sets"):
        vrgnn.train(data, fanout=[3, 3, 3], epochs=1)
    data.edge_index = data.edge_index[:, :300]
    with pytest.warns(UserWarning, match="`directed=True` keeps edges as listed"):
        dataset = Dataset.from_pyg(data)
    assert "`directed=True`" in " ".join(dataset.remarks)
    assert not re.search("--[a-z]", inspect.getdoc(vrgnn.train))


@pytest.mark.parametrize("path", ["runs/--force", "try --hidden 64 --force/run", "--lr"])
def test_paths_stay_as_they_are(data, path):
    vrgnn.train(data, epochs=1, out=path)
    message = refusal(vrgnn.train, data, out=path)
    assert message.startswith(f"{path} already holds a run")
    assert f'`vrgnn.train(…, resume="{path}")`' in message and "`force=True`" in message

    store = f"{path} store"
    dataset = Dataset.from_pyg(data)
    dataset.save(store)
    message = refusal(dataset.save, store)
    assert f"store {store} exists" in message and "choose another `path=`" in message


def test_labels_stay_as_they_are(arrays):
    y = np.array(["use --seed 3", "--label", "drop the flag"])[arrays["y"]]
    dataset = Dataset.from_arrays(**arrays | {"y": y})
    model = vrgnn.train(Dataset.from_arrays(**arrays), epochs=1).model
    for label in set(y):
        mask = arrays["train_mask"] & (y == label)
        parts = {"y": y, "train_mask": mask, "val_mask": None, "test_mask": None}
        alone = Dataset.from_arrays(**arrays | parts)
        assert f"has the class `{label}`, which" in refusal(model.evaluate, alone)
    assert "`positive_class=` is for two" in refusal(vrgnn.train, dataset, positive_class="cat")
