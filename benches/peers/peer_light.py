"""The light model on links in plain PyTorch, with vrgnn's recipe. `links.py` paces it.

Each line of input gets one epoch. If the feed is a number, it gets one search for every
source's best targets instead, in blocks of so many sources.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from links import FEEDS, GROUP_LINKS, LAYERS, NEGATIVES, STEPS, TOP, WIDTH

TEMPERATURE = 0.1


def propagation(edges: Tensor, nodes: int, feed: str) -> Callable[[Tensor], Tensor]:
    """A product with GCN's matrix, which is symmetric."""
    loops = torch.arange(nodes).repeat(2, 1)
    ends = torch.cat([edges, loops], dim=1)
    scales = torch.bincount(ends[0], minlength=nodes).rsqrt()
    values = scales[ends[0]] * scales[ends[1]]
    matrix = torch.sparse_coo_tensor(ends, values, (nodes, nodes)).coalesce().to_sparse_csr()
    offsets, columns = matrix.crow_indices().int(), matrix.col_indices().int()
    values = matrix.values()
    if feed == FEEDS[0]:
        narrow = torch.sparse_csr_tensor(offsets, columns, values, (nodes, nodes))
        return lambda rows: narrow @ rows
    return lambda rows: functional.embedding_bag(
        columns, rows, offsets, mode="sum", per_sample_weights=values, include_last_offset=True
    )


class MeanOfPowers(torch.autograd.Function):
    """Its matrix is symmetric, so the backward pass is the forward one, and keeps nothing."""

    @staticmethod
    def forward(context: Any, rows: Tensor, multiply: Callable[[Tensor], Tensor]) -> Tensor:
        context.multiply = multiply
        total = rows
        for _ in range(LAYERS):
            total = multiply(total).add_(rows)
        return total.div_(LAYERS + 1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return MeanOfPowers.forward(context, gradients[0], context.multiply), None


def loss(embeddings: Tensor, batch: Tensor, links: Tensor, first_target: int) -> Tensor:
    groups = batch.shape[1] // GROUP_LINKS
    half = (groups, NEGATIVES // 2)
    popular = links[1, torch.randint(links.shape[1], half)]
    negatives = torch.cat([popular, torch.randint(first_target, len(embeddings), half)], dim=1)
    # One lookup has one dense gradient.
    slots = torch.cat([batch.flatten(), negatives.flatten()])
    rows = functional.normalize(embeddings).index_select(0, slots)
    sources, targets, others = rows.split([batch.shape[1], batch.shape[1], negatives.numel()])
    sources = sources / TEMPERATURE
    own: Tensor = (sources * targets).sum(dim=1)
    by_group = sources.view(groups, GROUP_LINKS, WIDTH)
    scores = by_group @ others.view(groups, NEGATIVES, WIDTH).transpose(1, 2)
    return (torch.logaddexp(scores.logsumexp(dim=2).flatten(), own) - own).mean()


def top_targets(embeddings: Tensor, links: Tensor, first_target: int, block: int) -> Tensor:
    """`links` ascend, and are left out."""
    best = []
    candidates = embeddings[first_target:].T
    starts = torch.searchsorted(links[0], torch.arange(first_target + block))
    for first in range(0, first_target, block):
        scores = embeddings[first : min(first + block, first_target)] @ candidates
        known = links[:, starts[first] : starts[first + block]]
        scores[known[0] - first, known[1] - first_target] = -torch.inf
        best.append(scores.topk(TOP).indices)
    return torch.cat(best)


def main() -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    arrays, feed = Path(sys.argv[1]), sys.argv[2]
    edges, links, kinds = (
        torch.from_numpy(np.load(arrays / f"{name}.npy")).long().contiguous()
        for name in ["edge_index", "train_links", "node_type"]
    )
    first_target = int((kinds == 0).sum())
    weight = (0.01 * torch.randn(len(kinds), WIDTH)).requires_grad_()
    adam = torch.optim.Adam([weight], lr=0.01, fused=True)
    multiply = propagation(edges, len(kinds), feed)
    size = links.shape[1] // STEPS // GROUP_LINKS * GROUP_LINKS

    def take_epoch() -> None:
        for batch in torch.randperm(links.shape[1])[: STEPS * size].split(size):
            adam.zero_grad()
            embeddings = MeanOfPowers.apply(weight, multiply)
            loss(embeddings, links[:, batch], links, first_target).backward()
            adam.step()

    for _ in sys.stdin:
        since = time.perf_counter()
        if feed.isdigit():
            top_targets(weight.detach(), links, first_target, int(feed))
        else:
            take_epoch()
        print(json.dumps({"seconds": time.perf_counter() - since}), flush=True)


if __name__ == "__main__":
    main()
