"""DGL, with GraphBolt's sampler called directly, without its data pipes."""

import dgl
import torch
from dgl import graphbolt
from torch import Tensor

from blocks import Csr, Graph
from peer_cpu import CpuPeer


class Dgl(CpuPeer):
    # DGL needs PyTorch 2.3, which fuses Adam on GPUs only.
    fused_adam = False

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        dgl.seed(torch.initial_seed())
        graphbolt.seed(torch.initial_seed())
        self.sampling = graphbolt.fused_csc_sampling_graph(graph.offsets, graph.neighbors)

    def version(self) -> str:
        return f"DGL {dgl.__version__} GraphBolt on PyTorch {torch.__version__}"

    def neighbor(self, destinations: Tensor, fanout: int, relabel: bool) -> tuple[Csr, Tensor]:
        edges = self.sampling.sample_neighbors(destinations, torch.tensor([fanout])).sampled_csc
        if not relabel:
            return self.mean_over(edges.indptr, edges.indices, self.graph.nodes), destinations
        sources, edges = graphbolt.unique_and_compact_csc_formats(edges, destinations)
        return self.mean_over(edges.indptr, edges.indices, len(sources)), sources
