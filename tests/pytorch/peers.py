"""Checks that the peers of benches/peers do the same work as vrgnn.

Usage: peers.py PATH_TO_VRGNN [PEER...]

A PEER is torch (the default), or pyg or dgl when this runs in that peer's environment.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benches" / "peers"))

from blocks import Graph, Peer  # noqa: E402
from model import MovingAverage  # noqa: E402
from peer_cpu import to_scipy  # noqa: E402
from train import Trainer, open_peer  # noqa: E402
from workloads import WORKLOADS  # noqa: E402

NODES, DRAWS = 60, 600


def vrgnn(*arguments: object) -> list[dict]:
    command = [sys.argv[1], *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def export_graph(folder: Path) -> None:
    random = np.random.default_rng(0)
    edges = random.integers(0, NODES - 2, size=(2, 150))
    x, y = random.normal(1, 2, size=(NODES, 7)), np.arange(NODES) % 3
    np.savez(folder / "graph.npz", edge_index=edges, x=x, y=y)
    vrgnn("import", folder / "graph.npz", "--out", folder / "store")
    vrgnn("export", folder / "store", "--out", folder / "arrays")


def check_unbiased(peer: Peer, sampler: str, size: int) -> None:
    """Each sampled weight's mean is within five standard errors of the exact weight."""
    destinations = torch.tensor([NODES - 1, 9, 3, 40, 17, 22], dtype=torch.int32)
    exact = to_scipy(peer.graph.propagation(torch.float32)).toarray()[destinations]
    samples = np.zeros((DRAWS, *exact.shape))
    for draw, sample in enumerate(samples):
        relabel = draw % 2 == 0
        edges, sources = getattr(peer, sampler)(destinations, size, relabel)
        sample[:, sources if relabel else slice(None)] = to_scipy(edges).toarray()
        if relabel:
            assert sources[: len(destinations)].equal(destinations)
        if sampler == "ladies":
            assert len(sources.unique()) == len(destinations) + size
        else:
            kept = np.minimum(size, np.count_nonzero(exact, axis=1))
            assert (np.count_nonzero(sample, axis=1) == kept).all()
    errors = samples.std(axis=0) / np.sqrt(DRAWS)
    assert errors.max() > 1e-3, "nothing was left out"
    assert (np.abs(samples.mean(axis=0) - exact) <= 5 * errors + 1e-6).all(), sampler


def check_ring() -> None:
    """Against the definition, with every row decayed at every step."""
    chunks, rows = 3, {}
    average = MovingAverage(20, chunks, 5, 2, torch.empty(0))
    for step in range(60):
        nodes, sums, beta = torch.randperm(20)[:5].int(), torch.randn(5, 2), 0.4 / (1 + step // 20)
        rows = {
            node: (y * (1 - beta), mass * (1 - beta), written)
            for node, (y, mass, written) in rows.items()
            if step - written <= chunks
        }
        for node, row in zip(nodes.tolist(), sums, strict=True):
            y, mass, _ = rows.get(node, (0, 0, 0))
            rows[node] = (y + beta * row, mass + beta, step)
        average.blend(nodes, sums, beta)
        expected = torch.stack([rows[node][0] / rows[node][1] for node in nodes.tolist()])
        torch.testing.assert_close(sums, expected)


def save_weights(trainer: Trainer, path: Path) -> None:
    tensors = {}
    for index, step in enumerate(trainer.model.steps):
        name = f"layers.{index}.dense.0" if index < len(trainer.workload.hops) else "head"
        tensors |= {f"{name}.weight": torch.cat([*step.weights], 1), f"{name}.bias": step.bias}
        tensors |= {f"{name}.norm.{key[2:]}": v for key, v in step.finish.state_dict().items()}
    save_file(tensors, path)


def check_losses(peer: str, name: str, folder: Path) -> None:
    """With every edge and no dropout, the same weights lead to vrgnn's losses and scores."""
    workload = replace(WORKLOADS[name], hidden=16, dropout=0.0, input_dropout=0.0, hops=(30,) * 3)
    graph = Graph(folder / "arrays", workload, torch.float32, "cpu")
    trainer, weights = Trainer(workload, open_peer(peer, graph)), folder / "weights.safetensors"
    save_weights(trainer, weights)
    changes = "--hidden 16 --dropout 0 --input-dropout 0 --fanout 30 --layer-size 30 --epochs 6"
    changes += " --device cpu"
    records = vrgnn("train", folder / "store", *workload.flags, *changes.split(), "--init", weights)
    expected = [(record["loss"], record["val"]) for record in records[:-1]]
    found = [(trainer.epoch(done, 6)["loss"], trainer.accuracies()[0]) for done in range(6)]
    np.testing.assert_allclose(found, expected, atol=1e-4, equal_nan=False, err_msg=name)


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    check_ring()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        export_graph(folder)
        for peer in sys.argv[2:] or ["torch"]:
            for name, workload in WORKLOADS.items():
                graph = Graph(folder / "arrays", workload, torch.float32, "cpu")
                size = 2 if workload.sampler == "neighbor" else 8
                check_unbiased(open_peer(peer, graph), workload.sampler, size)
                check_losses(peer, name, folder)
            print(f"{peer} samples without bias, and trains as vrgnn does")


if __name__ == "__main__":
    main()
