"""Plain PyTorch, with the graph and the samplers on the device: the baseline for a GPU."""

import torch
from torch import Tensor

from blocks import Csr, Peer, offsets_of, run_offsets


class Torch(Peer):
    def version(self) -> str:
        return f"PyTorch {torch.__version__}"

    def rows_of(self, sources: Tensor) -> Tensor:
        """Each node's place among the sources, or -1."""
        rows = torch.full_like(self.graph.degrees, -1)
        rows[sources] = torch.arange(len(sources), dtype=rows.dtype, device=rows.device)
        return rows

    def neighbor(self, destinations: Tensor, fanout: int, relabel: bool) -> tuple[Csr, Tensor]:
        graph = self.graph
        degrees = graph.degrees[destinations, None]
        counts = degrees.clamp(max=fanout)
        # Floyd's algorithm, for all rows at once: draw j is from 0 to highest[j], and becomes
        # highest[j] if it is taken. Its cost does not depend on the degrees.
        draws = torch.arange(fanout, dtype=torch.int32, device=degrees.device)
        highest = degrees - counts + draws
        uniform = torch.rand(highest.shape, device=degrees.device)
        picks = (uniform * (highest + 1)).int().minimum(highest)
        for draw in range(1, fanout):
            taken = (picks[:, :draw] == picks[:, draw, None]).any(dim=1)
            picks[:, draw] = highest[:, draw].where(taken, picks[:, draw])
        indices = graph.neighbors[(picks + graph.offsets[destinations, None])[draws < counts]]
        offsets = offsets_of(counts[:, 0])
        if not relabel:
            return self.mean_over(offsets, indices, graph.nodes), destinations
        is_new = torch.zeros(graph.nodes, dtype=torch.bool, device=degrees.device)
        is_new[indices] = True
        is_new[destinations] = False
        sources = torch.cat([destinations, is_new.nonzero()[:, 0].int()])
        return self.mean_over(offsets, self.rows_of(sources)[indices], len(sources)), sources

    def ladies(self, destinations: Tensor, size: int, relabel: bool) -> tuple[Csr, Tensor]:
        graph, device = self.graph, destinations.device
        degrees = graph.degrees[destinations]
        rows = torch.repeat_interleave(degrees)
        shifts = graph.offsets[destinations] - offsets_of(degrees)[:-1]
        positions = torch.arange(len(rows), dtype=torch.int32, device=device) + shifts[rows]
        neighbors, row_scales = graph.neighbors[positions], graph.row_scales[destinations][rows]

        scores = torch.zeros_like(graph.row_scales).index_add_(0, neighbors, row_scales.square())
        scores *= graph.column_scales.square()
        scores[destinations] = 0
        chosen, scales = scores.nonzero()[:, 0], graph.column_scales.clone()
        if len(chosen) > size:
            priorities = scores[chosen] / (1 - torch.rand(len(chosen), device=device))
            best = priorities.topk(size + 1)
            chosen = chosen[best.indices[:size]]
            scales[chosen] *= (best.values[size] / scores[chosen]).clamp(min=1)
        sources = torch.cat([destinations, chosen.int()])

        columns = self.rows_of(sources)[neighbors]
        kept = (columns >= 0).nonzero()[:, 0]
        offsets, neighbors = run_offsets(rows[kept], len(destinations)), neighbors[kept]
        weights = (row_scales[kept] * scales[neighbors]).to(self.dtype)
        if relabel:
            return Csr(offsets, columns[kept], weights, len(sources)), sources
        return Csr(offsets, neighbors, weights, graph.nodes), sources

    def transpose(self, matrix: Csr) -> Csr:
        rows = torch.repeat_interleave(matrix.offsets.diff(), output_size=len(matrix.indices))
        columns, order = matrix.indices.sort()
        offsets = run_offsets(columns, matrix.columns)
        return Csr(offsets, rows[order], matrix.weights[order], matrix.rows)

    @staticmethod
    def multiply(matrix: Csr, rows: Tensor) -> Tensor:
        sparse = torch.sparse_csr_tensor(
            matrix.offsets,
            matrix.indices,
            matrix.weights,
            (matrix.rows, matrix.columns),
            check_invariants=False,
        )
        # On the CPU only the product with a named reduction has bf16, and a GPU lacks that one.
        product: Tensor = (
            torch.sparse.mm(sparse, rows, "sum") if rows.is_cpu else torch.sparse.mm(sparse, rows)
        )
        return product
