"""PyG, with pyg-lib's sampler called a hop at a time, so that each layer has its own block."""

from importlib.metadata import version

import torch
from pyg_lib.sampler import neighbor_sample
from torch import Tensor

from blocks import Csr, offsets_of
from peer_cpu import CpuPeer


class Pyg(CpuPeer):
    def version(self) -> str:
        return f"PyG {version('torch_geometric')} on PyTorch {torch.__version__}"

    def neighbor(self, destinations: Tensor, fanout: int, relabel: bool) -> tuple[Csr, Tensor]:
        graph = self.graph
        _, indices, sources, *_ = neighbor_sample(
            graph.offsets, graph.neighbors, destinations, [fanout], return_edge_id=False
        )
        offsets = offsets_of(graph.degrees.index_select(0, destinations).clamp_(max=fanout))
        if relabel:
            return self.mean_over(offsets, indices, len(sources)), sources
        return self.mean_over(offsets, sources.index_select(0, indices), graph.nodes), sources
