"""Graphs and sampled blocks as PyTorch tensors, and what a peer has to do with them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from workloads import Workload

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


@dataclass
class Csr:
    offsets: Tensor
    indices: Tensor
    weights: Tensor
    columns: int

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1


@dataclass
class Block:
    """One layer's edges. The first layer's columns are node ids, so features need no gather."""

    destinations: Tensor
    edges: Csr
    # Absent where no gradient flows back.
    transposed: Csr | None = None


def offsets_of(counts: Tensor) -> Tensor:
    return torch.cat([counts.new_zeros(1), counts.cumsum(0, dtype=counts.dtype)])


def run_offsets(ascending: Tensor, runs: int) -> Tensor:
    """Where each of the values 0 to `runs` starts."""
    values = torch.arange(runs + 1, dtype=ascending.dtype, device=ascending.device)
    return torch.searchsorted(ascending, values, out_int32=True)


class Graph:
    """A folder that `vrgnn export` wrote. An edge u ← v weighs row_scales[u] * column_scales[v]."""

    def __init__(self, folder: Path, workload: Workload, dtype: torch.dtype, device: str) -> None:
        def load(name: str) -> Tensor:
            return torch.from_numpy(np.load(folder / f"{name}.npy")).to(device)

        self.labels, self.train = load("y"), load("train_idx").int()
        self.val, self.test = load("val_idx"), load("test_idx")
        self.nodes = len(self.labels)
        self.classes = int(self.labels.max()) + 1
        # An export is ordered by target.
        sources, targets = load("edge_index").int()
        if workload.model == "gcn":
            # As an edge, a node's own term needs no pass of its own.
            loops = torch.arange(self.nodes, dtype=torch.int32, device=device)
            targets, order = torch.cat([targets, loops]).sort(stable=True)
            sources = torch.cat([sources, loops])[order]
        self.offsets, self.neighbors = run_offsets(targets, self.nodes), sources.clone()
        self.degrees = self.offsets.diff()
        del sources, targets

        inverse = 1 / self.degrees.clamp(min=1)
        if workload.model == "gcn":
            self.row_scales = self.column_scales = inverse.sqrt()
        else:
            self.row_scales, self.column_scales = inverse, torch.ones_like(inverse)

        features = load("x")
        if workload.standardize:
            deviation, mean = torch.std_mean(features[self.train], dim=0, correction=0)
            features.sub_(mean).div_(deviation.where(deviation > 0, 1.0))
        self.features = features.to(dtype)

    def propagation(self, dtype: torch.dtype) -> Csr:
        weights = self.row_scales.repeat_interleave(self.degrees)
        weights *= self.column_scales[self.neighbors]
        return Csr(self.offsets, self.neighbors, weights.to(dtype), self.nodes)


class Peer(ABC):
    """A library's samplers and sparse product.

    A sampler gives the destinations' edges and, with `relabel`, the sources that their columns
    stand for: the destinations, then the new nodes. Without it the columns are node ids.
    """

    fused_adam = True

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.dtype = graph.features.dtype

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def neighbor(self, destinations: Tensor, fanout: int, relabel: bool) -> tuple[Csr, Tensor]:
        """GraphSAGE's mean over at most `fanout` neighbours, drawn without replacement."""

    @abstractmethod
    def ladies(self, destinations: Tensor, size: int, relabel: bool) -> tuple[Csr, Tensor]:
        """Every edge from the destinations and from `size` nodes that priority sampling picks."""

    @abstractmethod
    def transpose(self, matrix: Csr) -> Csr: ...

    @staticmethod
    @abstractmethod
    def multiply(matrix: Csr, rows: Tensor) -> Tensor: ...

    def mean_over(self, offsets: Tensor, indices: Tensor, columns: int) -> Csr:
        counts = offsets.diff()
        weights = (1 / counts).to(self.dtype).repeat_interleave(counts, output_size=len(indices))
        return Csr(offsets, indices, weights, columns)

    def sample(self, batch: Tensor, workload: Workload) -> list[Block]:
        """A step's blocks, the first layer's first."""
        sampler = self.neighbor if workload.sampler == "neighbor" else self.ladies
        blocks: list[Block] = []
        destinations = batch
        for hop, size in enumerate(workload.hops):
            inner = hop + 1 < len(workload.hops)
            edges, sources = sampler(destinations, size, inner)
            blocks.insert(0, Block(destinations, edges, self.transpose(edges) if inner else None))
            destinations = sources
        return blocks
