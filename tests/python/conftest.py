"""These test the installed package: `pip install ./python`, then `pytest tests/python`."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

NODES = 240


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VRGNN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("VRGNN_CUDA_DRIVER", str(tmp_path / "no-driver.so"))


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts a background job with Ctrl-C ignored, and its tests would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def arrays():
    """Three classes that the features hint at, on a simple undirected graph."""
    random = np.random.default_rng(0)
    y = random.integers(3, size=NODES)
    x = (5 + 2 * random.normal(size=(NODES, 10)) + 3 * np.eye(10)[y]).astype(np.float32)
    pairs = torch.from_numpy(random.integers(NODES, size=(2, 600)))
    edge_index = to_undirected(remove_self_loops(pairs)[0]).numpy()
    parts = np.arange(NODES) % 4
    masks = {"train_mask": parts < 2, "val_mask": parts == 2, "test_mask": parts == 3}
    return {"x": x, "edge_index": edge_index, "y": y, **masks}


@pytest.fixture
def data(arrays):
    return Data(**{name: torch.from_numpy(array) for name, array in arrays.items()})


@pytest.fixture
def command():
    def run(arguments, status=0):
        words = [sys.executable, "-m", "vrgnn", *arguments.split()]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def exported():
    """Gives a data set's arrays by name, as `vrgnn export` writes them."""

    def export(dataset):
        dataset.save("exported-store", force=True)
        arguments = "vrgnn export exported-store --out exported --force"
        assert subprocess.run([sys.executable, "-m", *arguments.split()]).returncode == 0
        return {file.stem: np.load(file) for file in Path("exported").glob("*.npy")}

    return export
