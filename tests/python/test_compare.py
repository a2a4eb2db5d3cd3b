"""`compare` is the command's."""

import inspect
import json
import os
import re
import signal
import threading
from pathlib import Path

import pytest
import torch

import vrgnn

SCORES = ["variant", "settings", "status", "seeds", "val", "test", "test_deviation", "train_loss"]


def scores(records):
    return [[record[key] for key in SCORES] for record in records]


def test_every_flag_is_a_keyword(command):
    flags = set(re.findall(r"^ +--([a-z-]+)", command("compare --help").stdout, re.MULTILINE))
    keywords = {name.replace("_", "-") for name in inspect.signature(vrgnn.compare).parameters}
    assert len(flags) > 60 and flags - keywords == {"json", "quiet", "variant"}


def test_the_figures_and_the_files_are_the_commands(data, command):
    vrgnn.Dataset.from_pyg(data).save("store")
    flags = "--variant a:fanout=3,2,batch-size=40 --variant b:head=false --grid lr=0.0001,0.01"
    printed = command(f"compare store {flags} --epochs 4 --seeds 2 --json --out theirs").stdout
    records = [json.loads(line) for line in printed.splitlines()]
    variants = {"a": {"fanout": [3, 2], "batch_size": 40}, "b": {"head": False}}
    grid = {"lr": [0.0001, 0.01]}
    result = vrgnn.compare(data, variants=variants, grid=grid, epochs=4, seeds=2, out="ours")
    assert scores(result.variants) == scores(it for it in records if it["event"] == "variant")
    assert sorted(os.listdir("ours")) == sorted(os.listdir("theirs"))
    assert "a lr=0.01" in repr(result) and "&lt;svg" in result._repr_html_()

    winner = result.variants[0]["variant"]
    first_run = next(run for run in result.runs if run["variant"] == winner)
    assert len(result.runs) == 8 and vrgnn.train(data, **result.best).val == first_run["val"]
    with pytest.raises(ValueError, match="replace the results with `force=True`"):
        vrgnn.compare(data, out="ours")


def test_the_line_up_all_splits_and_an_initial_model(data):
    assert len(vrgnn.compare(data, epochs=1, seeds=1, hidden=8).variants) == 10
    model = vrgnn.train(data, epochs=1).model
    result = vrgnn.compare(data, grid={"fanout": [[3, 2], 5]}, init=model, epochs=1, seeds=1)
    assert result.best["init"] is model and "raise `seeds=`" in result.table
    for name in ("train_mask", "val_mask", "test_mask"):
        data[name] = torch.stack([data[name], data[name].roll(1)], dim=1)
    result = vrgnn.compare(data, variants=["NS"], split="all", epochs=1)
    assert [run["split"] for run in result.runs] == [0, 1] and result.best is None


def test_a_variant_that_fails_leaves_the_others(data):
    variants = {"wild": {"lr": 1e30}, "tame": {}}
    with pytest.warns(UserWarning, match="wild is left out"):
        result = vrgnn.compare(data, variants=variants, norm="none", epochs=3, seeds=1)
    assert [variant["status"] for variant in result.variants] == ["diverged", "ok"]
    assert "`lr=`" in result.variants[0]["problem"]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"variants": ["NSS"]}, "name one of Exact"),
        ({"variants": [{"lr": 1}]}, "must be names"),
        ({"variants": {"a": {"hiden": 3}}}, "did you mean `hidden`"),
        ({"variants": {"a": {"metric": "roc-auc"}}}, "give it as `metric=`"),
        ({"variants": {"a:b": {}}}, "has a colon"),
        ({"grid": {"lr": 0.1}}, "a list of values for `lr`"),
        ({"grid": {"lr": []}}, "at least one value"),
        ({"seeds": 0}, "`seeds` cannot be 0"),
        ({"target": float("nan")}, "`target` cannot be nan"),
        ({"target": 90}, "`target=` takes a score from 0 to 1"),
    ],
)
def test_mistakes_are_named(data, keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        vrgnn.compare(data, **keywords)


def test_ctrl_c_keeps_the_finished_variants(data):
    def interrupt_after_the_first():
        while not Path("study/results.csv").exists():
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    variants = {"short": {"epochs": 1}, "long": {"epochs": 10**6}}
    threading.Thread(target=interrupt_after_the_first, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        vrgnn.compare(data, variants=variants, out="study")
    assert "short" in Path("study/results.csv").read_text()
