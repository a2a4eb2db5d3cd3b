"""Trains a workload in one peer, and prints JSON lines like those of `vrgnn train --json`."""

import argparse
import importlib
import json
import sys
import time
import warnings
from pathlib import Path

import torch
from torch.nn import functional

from blocks import DTYPES, Block, Graph, Peer
from model import Model
from workloads import PRECISIONS, WORKLOADS, Workload

BETA = 0.2


class Trainer:
    def __init__(self, workload: Workload, peer: Peer) -> None:
        self.workload, self.peer, self.graph = workload, peer, peer.graph
        self.device = peer.graph.features.device
        self.model = Model(workload, peer).to(self.device)
        self.adam = torch.optim.Adam(
            self.model.parameters(),
            lr=workload.learning_rate,
            fused=peer.fused_adam,
            foreach=not peer.fused_adam,
        )

    def logits(self, blocks: list[Block], beta: float) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.peer.dtype == torch.bfloat16):
            logits: torch.Tensor = self.model(blocks, beta)
        return logits.float()

    def epoch(self, done: int, epochs: int) -> dict[str, float]:
        graph, losses, flops = self.graph, [], 0
        beta = BETA / 2 ** sum(5 * done >= fifths * epochs for fifths in (2, 4))
        self.model.train()
        start = time.perf_counter()
        order = graph.train[torch.randperm(len(graph.train), device=self.device)]
        for batch in order.split(self.workload.batch_size):
            blocks = self.peer.sample(batch, self.workload)
            loss = functional.cross_entropy(self.logits(blocks, beta), graph.labels[batch])
            loss.backward()
            self.adam.step()
            self.adam.zero_grad()
            losses.append(loss.detach())
            flops += self.model.flops(blocks)
        # This waits for the device.
        mean_loss = float(torch.stack(losses).mean())
        seconds = time.perf_counter() - start
        return {"steps": len(losses), "loss": mean_loss, "train_seconds": seconds, "flops": flops}

    @torch.no_grad()
    def accuracies(self) -> tuple[float, float]:
        """The exact ones, of the validation nodes and the test nodes."""
        graph = self.graph
        nodes = torch.arange(graph.nodes, device=self.device)
        blocks = [Block(nodes, graph.propagation(self.peer.dtype))] * len(self.workload.hops)
        self.model.eval()
        correct = (self.logits(blocks, BETA).argmax(dim=1) == graph.labels).double()
        return float(correct[graph.val].mean()), float(correct[graph.test].mean())


def open_peer(name: str, graph: Graph) -> Peer:
    # By name, because each environment has only its own library.
    peer: Peer = getattr(importlib.import_module(f"peer_{name}"), name.capitalize())(graph)
    return peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=("torch", "pyg", "dgl"))
    parser.add_argument("arrays", type=Path, help="the folder that `vrgnn export` wrote")
    parser.add_argument("--workload", choices=WORKLOADS, required=True)
    parser.add_argument("--precision", choices=PRECISIONS, default="bf16")
    parser.add_argument("--device", default="cpu", help="cpu; for the peer `torch`, also cuda")
    parser.add_argument("--epochs", type=int, default=3, help="the first includes the warm-up")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--evaluate", action="store_true", help="exactly, after each epoch")
    parser.add_argument("--paced", action="store_true", help="read a line after each epoch")
    options = parser.parse_args()

    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(options.seed)
    workload = WORKLOADS[options.workload]
    graph = Graph(options.arrays, workload, DTYPES[options.precision], options.device)
    trainer = Trainer(workload, open_peer(options.peer, graph))
    scores = []
    for epoch in range(options.epochs):
        record = trainer.epoch(epoch, options.epochs)
        if options.evaluate:
            scores.append(trainer.accuracies())
        print(json.dumps({"event": "epoch", "epoch": epoch + 1, **record}), flush=True)
        if options.paced and not sys.stdin.readline():
            return
    val, test = max(scores, key=lambda score: score[0]) if scores else (None, None)
    summary = {
        "event": "done",
        "peer": trainer.peer.version(),
        "workload": options.workload,
        "device": options.device,
        "precision": options.precision,
        "val": val,
        "test": test,
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
