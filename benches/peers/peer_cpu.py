"""What PyG and DGL share on the CPU. Neither has a LADIES sampler, so this one uses SciPy."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from blocks import Csr, Peer


def to_scipy(matrix: Csr) -> Any:
    arrays = (matrix.weights.float().numpy(), matrix.indices.numpy(), matrix.offsets.numpy())
    return csr_array(arrays, shape=(matrix.rows, matrix.columns))


class CpuPeer(Peer):
    def from_scipy(self, matrix: Any) -> Csr:
        offsets, indices, weights = map(
            torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data)
        )
        return Csr(offsets, indices, weights.to(self.dtype), matrix.shape[1])

    @cached_property
    def propagation(self) -> Any:
        return to_scipy(self.graph.propagation(torch.float32))

    def ladies(self, destinations: Tensor, size: int, relabel: bool) -> tuple[Csr, Tensor]:
        nodes = destinations.numpy()
        rows = self.propagation[nodes]
        # A weight is the product of two scales, so one product sums the squared weights.
        scores = (rows.T @ self.graph.row_scales.numpy()[nodes]) * self.graph.column_scales.numpy()
        scores[nodes] = 0
        chosen = np.flatnonzero(scores).astype(np.int32)
        scales = np.ones(len(nodes) + min(size, len(chosen)), dtype=np.float32)
        if len(chosen) > size:
            priorities = scores[chosen] / (1 - torch.rand(len(chosen)).numpy())
            order = np.argpartition(-priorities, size)
            chosen = chosen[order[:size]]
            scales[len(nodes) :] = np.maximum(1, priorities[order[size]] / scores[chosen])
        sources = np.concatenate([nodes, chosen])
        kept = rows[:, sources]
        kept.data *= scales.take(kept.indices)
        edges = self.from_scipy(kept)
        if not relabel:
            edges.indices = torch.from_numpy(sources.take(kept.indices))
            edges.columns = self.graph.nodes
        return edges, torch.from_numpy(sources)

    def transpose(self, matrix: Csr) -> Csr:
        # A counting sort, where the libraries' own transposes compare.
        return self.from_scipy(to_scipy(matrix).T.tocsr())

    @staticmethod
    def multiply(matrix: Csr, rows: Tensor) -> Tensor:
        # FBGEMM's generated CSR product. With weighted edges it beats those of torch.sparse,
        # torch_sparse and DGL, and it equals DGL's unweighted one.
        return functional.embedding_bag(
            matrix.indices,
            rows,
            matrix.offsets,
            mode="sum",
            per_sample_weights=matrix.weights,
            include_last_offset=True,
        )
