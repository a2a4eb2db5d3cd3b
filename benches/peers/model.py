"""vrgnn's model and its SpSC estimator in PyTorch, with no more arithmetic than they need."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from blocks import Block, Peer
from workloads import Workload


class Aggregate(torch.autograd.Function):
    """The destinations' own rows and their aggregates, with one pass for both gradients."""

    @staticmethod
    def forward(context: Any, rows: Tensor, block: Block, peer: Peer) -> tuple[Tensor, Tensor]:
        context.set_materialize_grads(False)
        context.block, context.peer = block, peer
        return rows[: block.edges.rows], peer.multiply(block.edges, rows.detach())

    @staticmethod
    def backward(context: Any, own: Tensor | None, sums: Tensor) -> tuple[Tensor, None, None]:
        gradient = context.peer.multiply(context.block.transposed, sums)
        if own is not None:
            gradient[: len(own)] += own
        return gradient, None, None


class MovingAverage:
    """One layer's ring, with bias correction. It holds each row's mean, and each node's mass."""

    def __init__(self, nodes: int, chunks: int, chunk_rows: int, width: int, like: Tensor) -> None:
        self.chunks, self.chunk_rows, self.step = chunks, chunk_rows, 0
        self.means = like.new_zeros(chunks * chunk_rows, width)
        self.masses = torch.zeros(nodes, device=like.device)
        self.slots = torch.zeros(nodes, dtype=torch.int32, device=like.device)
        self.written = torch.zeros_like(self.slots)

    def blend(self, nodes: Tensor, sums: Tensor, beta: float) -> None:
        """Changes `sums` in place, unseen by autograd, so the gradient passes straight through."""
        found = self.written[nodes] >= self.step - self.chunks
        self.masses *= 1 - beta
        before = self.masses[nodes] * found
        shares = (before / (before + beta)).to(sums.dtype)
        sums = sums.detach()
        # A miss reads slot 0, which stays in the cache, and gives it no share.
        sums.lerp_(self.means.index_select(0, self.slots[nodes] * found), shares[:, None])
        first = self.step % self.chunks * self.chunk_rows
        last = first + len(nodes)
        self.means[first:last] = sums
        self.slots[nodes] = torch.arange(first, last, dtype=torch.int32, device=nodes.device)
        self.masses[nodes], self.written[nodes] = before + beta, self.step
        self.step += 1


class DenseStep(nn.Module):
    """Dropout, a product, the norm and the activation, on inputs that are never concatenated."""

    def __init__(
        self, parts: int, width: int, outputs: int, dropout: float, finish: list[nn.Module]
    ) -> None:
        super().__init__()
        weight = nn.init.xavier_uniform_(torch.empty(outputs, parts * width))
        self.weights = nn.ParameterList(part.contiguous() for part in weight.chunk(parts, dim=1))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.dropout, self.finish = dropout, nn.Sequential(*finish)

    def forward(self, *parts: Tensor) -> Tensor:
        rows: Tensor = self.bias
        for part, weight in zip(parts, self.weights, strict=True):
            rows = torch.addmm(
                rows, functional.dropout(part, self.dropout, self.training), weight.T
            )
        rows = self.finish(rows)
        return rows


class Model(nn.Module):
    def __init__(self, workload: Workload, peer: Peer) -> None:
        super().__init__()
        self.peer, self.beside = peer, workload.model == "sage"
        graph, layers = peer.graph, len(workload.hops)
        count = layers + workload.head
        widths = [graph.features.shape[1], *[workload.hidden] * (count - 1), graph.classes]
        self.steps = nn.ModuleList()
        for step in range(count):
            finish: list[nn.Module] = []
            if step + 1 < count:
                finish += [nn.LayerNorm(workload.hidden)] if workload.layer_norm else []
                finish.append({"relu": nn.ReLU, "elu": nn.ELU}[workload.activation](inplace=True))
            parts = 2 if self.beside and step < layers else 1
            dropout = workload.dropout if step else workload.input_dropout
            self.steps.append(DenseStep(parts, widths[step], widths[step + 1], dropout, finish))

        self.averages = []
        for layer in range(layers if workload.chunks else 0):
            rows = min(graph.nodes, workload.batch_size + sum(workload.hops[: layers - 1 - layer]))
            self.averages.append(
                MovingAverage(graph.nodes, workload.chunks, rows, widths[layer], graph.features)
            )

    def forward(self, blocks: list[Block], beta: float) -> Tensor:
        peer = self.peer
        rows = peer.graph.features
        for layer, block in enumerate(blocks):
            if layer == 0:
                sums = peer.multiply(block.edges, rows)
                own = rows.index_select(0, block.destinations) if self.beside else None
            else:
                own, sums = Aggregate.apply(rows.to(peer.dtype), block, peer)
            if self.averages and self.training:
                self.averages[layer].blend(block.destinations, sums, beta)
            rows = self.steps[layer](own, sums) if self.beside else self.steps[layer](sums)
        if len(self.steps) > len(blocks):
            rows = self.steps[-1](rows)
        return rows

    def flops(self, blocks: list[Block]) -> int:
        """Of a step's dense products: three a weight, but the first needs no input gradient."""
        total = 0
        for index, step in enumerate(self.steps):
            rows = blocks[min(index, len(blocks) - 1)].edges.rows
            weights = sum(weight.numel() for weight in step.parameters() if weight.dim() == 2)
            total += (6 if index else 4) * rows * weights
        return total
