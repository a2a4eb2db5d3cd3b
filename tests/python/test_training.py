"""Keywords, hooks, interruptions and threads."""

import inspect
import json
import os
import pickle
import re
import signal
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import vrgnn

ROOT = Path(__file__).parents[2]


def saved(run):
    return pickle.dumps(run.model)


def test_every_flag_is_a_keyword(command):
    flags = set(re.findall(r"^ +--([a-z-]+)", command("train --help").stdout, re.MULTILINE))
    keywords = {name.replace("_", "-") for name in inspect.signature(vrgnn.train).parameters}
    assert len(flags) > 60 and flags - keywords == {"json", "quiet", "profile"}


def test_wrong_keywords_name_the_nearest(data):
    with pytest.raises(TypeError, match="did you mean `batch_size`"):
        vrgnn.train(data, batchsize=3)
    with pytest.raises(ValueError, match="did you mean `spsc`"):
        vrgnn.train(data, estimator="spcs")
    for wrong in ({"epochs": 2.5}, {"epochs": True}, {"lr": float("nan")}, {"hidden": -1}):
        with pytest.raises(ValueError, match="cannot be"):
            vrgnn.train(data, **wrong)
    with pytest.raises(TypeError, match="cannot be a dict"):
        vrgnn.train(data, hidden={})
    with pytest.raises(vrgnn.DoesNotFit):
        vrgnn.train(data, memory_limit="1KiB")
    with pytest.raises(vrgnn.Diverged):
        vrgnn.train(data, lr=1e30, norm="none")


def test_the_result_has_the_commands_figures(command, capsys):
    printed = command("train demo --epochs 3 --json --out run").stdout
    *epochs, done = map(json.loads, printed.splitlines())
    run = vrgnn.train("demo", epochs=np.int64(3), progress=True)
    assert (run.val, run.test, run.best_epoch) == (done["val"], done["test"], done["best_epoch"])
    assert [epoch["loss"] for epoch in run.history] == [epoch["loss"] for epoch in epochs]
    assert "12/12 steps" in capsys.readouterr().err
    assert "&lt;svg" in run._repr_html_()

    scores = json.loads(command("evaluate run demo --json --metric roc-auc").stdout)
    own = run.model.evaluate("demo", metric="roc-auc")
    assert all(own[key] == scores[key] for key in ("train", "val", "test", "classes"))
    command("predict run demo --out logits.npy --embeddings embeddings.npy")
    model = pickle.loads(saved(run))
    assert np.array_equal(model.predict("demo"), np.load("logits.npy"))
    assert np.array_equal(
        model.embed("demo", nodes=[9, 2, 9]), np.load("embeddings.npy")[[9, 2, 9]]
    )
    for nodes in ([4000], [-1], [0.5], [True]):
        with pytest.raises(ValueError):
            model.predict("demo", nodes=nodes)


def test_scores_without_nodes_are_none(arrays):
    dataset = vrgnn.Dataset.from_arrays(**arrays | {"val_mask": None, "test_mask": None})
    run = vrgnn.train(dataset, epochs=1)
    assert run.val is None and run.test is None


def test_on_epoch_runs_on_the_callers_thread_and_can_stop(data):
    seen = []

    def on_epoch(figures):
        seen.append(figures)
        assert threading.current_thread() is threading.main_thread()
        return np.int64(figures["epoch"]) == 3 if figures["epoch"] > 1 else "a logger's receipt"

    run = vrgnn.train(data, epochs=50, on_epoch=on_epoch)
    assert run.history == seen and saved(run) == saved(vrgnn.train(data, epochs=3))


def test_an_exception_in_on_epoch_leaves_a_run_to_resume(data, command):
    settings = {"epochs": 6, "estimator": "spsc", "batch_size": 32}
    whole = saved(vrgnn.train(data, **settings))
    with pytest.raises(ZeroDivisionError):
        vrgnn.train(
            data, out="run", on_epoch=lambda figures: 1 / (2 - figures["epoch"]), **settings
        )
    assert "memory" in command("train --resume run", status=1).stderr
    with pytest.raises(ValueError, match="already holds a run"):
        vrgnn.train(data, out="run")
    with pytest.raises(ValueError, match="cannot change `hidden=`"):
        vrgnn.train(data, resume="run", hidden=3)
    run = vrgnn.train(data, resume="run")
    assert saved(run) == whole and len(run.history) == 6


def test_init_takes_a_model(data):
    first = vrgnn.train(data, epochs=2, out="first")
    from_file = vrgnn.train(data, epochs=2, seed=1, init="first/model.safetensors")
    from_model = vrgnn.train(data, epochs=2, seed=1, init=first.model)
    assert saved(from_model) == saved(from_file) != saved(vrgnn.train(data, epochs=2, seed=1))


def test_a_run_that_began_with_a_model_can_be_resumed(data):
    model = vrgnn.train(data, epochs=1).model
    settings = {"init": model, "seed": 1}
    whole = saved(vrgnn.train(data, epochs=6, **settings))
    vrgnn.train(data, epochs=2, out="run", **settings)
    vrgnn.train(data, resume="run", epochs=4, **settings)
    assert saved(vrgnn.train(data, resume="run", epochs=6)) == whole
    # A run that is killed before its first checkpoint needs the initial weights again.
    Path("run/checkpoint.safetensors").unlink()
    Path("run/model.safetensors").unlink()
    assert saved(vrgnn.train(data, resume="run")) == whole


def test_a_refused_run_leaves_no_initial_model_behind(data):
    model = vrgnn.train(data, epochs=1, out="run").model
    before = sorted(Path().rglob("*"))
    with pytest.raises(ValueError, match="already holds a run"):
        vrgnn.train(data, init=model, out="run")
    with pytest.raises(ValueError, match="cannot be"):
        vrgnn.train(data, init=model, out="new", epochs=0)
    assert sorted(Path().rglob("*")) == before


def test_ctrl_c_raises_and_the_command_goes_on(command):
    handler = signal.getsignal(signal.SIGINT)

    def interrupt_once_training():
        # This thread could not run if training held Python's lock.
        metrics = Path("run/metrics.jsonl")
        while not (metrics.exists() and metrics.stat().st_size):
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_training, daemon=True).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        vrgnn.train("demo", epochs=1_000_000, out="run")
    steps = int(re.search(r"after step (\d+)", caught.value.__notes__[0])[1])
    assert signal.getsignal(signal.SIGINT) is handler
    command(f"train --resume run --max-steps {steps + 5}")
    whole = vrgnn.train("demo", epochs=1_000_000, max_steps=steps + 5)
    assert pickle.dumps(vrgnn.Model.load("run")) == saved(whole)


def test_threads_train_at_once_to_the_same_models(data):
    dataset = vrgnn.Dataset.from_pyg(data)
    both_are_training = threading.Barrier(2, timeout=60)

    def train(seed, on_epoch=None):
        return saved(vrgnn.train(dataset, epochs=5, seed=seed, on_epoch=on_epoch))

    with ThreadPoolExecutor(2) as pool:
        models = list(
            pool.map(lambda seed: train(seed, lambda _: both_are_training.wait()), [1, 2])
        )
    assert models == [train(1), train(2)] and models[0] != models[1]


def test_both_project_files_describe_one_package():
    root, own = (
        tomllib.loads((ROOT / path / "pyproject.toml").read_text()) for path in (".", "python")
    )
    del root["tool"]["maturin"]["manifest-path"], root["tool"]["maturin"]["python-source"]
    assert root == own
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert vrgnn.__version__ == version


def test_save_replaces_a_model_and_any_other_file_only_by_force(data, tmp_path):
    model = vrgnn.train(data, epochs=1).model
    for _ in range(2):
        model.save("model.safetensors")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="force=True"):
        model.save("notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    model.save("notes.txt", force=True)
    assert vrgnn.Model.load("notes.txt").description == model.description


def test_init_reads_a_folder_of_tables_as_its_model_did(tmp_path):
    rows = "".join(f"n{n},{n % 7},{'xyz'[n % 3]},{n // 2 % 2}\n" for n in range(60))
    (tmp_path / "g").mkdir()
    (tmp_path / "g/nodes.csv").write_text(f"id,size,land,fraud\n{rows}")
    (tmp_path / "g/edges.csv").write_text("source,target\nn0,n1\n")
    first = vrgnn.train("g", label="fraud", categorical="land", hidden=8, epochs=1, out="run")
    for init in (first.model, "run"):
        further = vrgnn.train("g", init=init, epochs=1).model
        assert further.description["recipe"] == first.model.description["recipe"]


def test_it_searches_unless_told_how_to_train(data):
    seen = []
    found = vrgnn.train(data, effort=0.2, on_epoch=seen.append)
    assert "The search" in found.report and seen == found.history
    assert "The search" not in vrgnn.train(data, search=False).report
    assert "The search" not in vrgnn.train(data, epochs=2).report
    assert "The search" in vrgnn.train(data, epochs=2, search=True).report
