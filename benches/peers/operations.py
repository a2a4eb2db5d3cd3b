"""Times PyTorch's operations at the shapes in the output of `vrgnn bench --json`.

PyTorch runs the bare operation, without the dropout, activation or blend that vrgnn fuses into it.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from torch.nn import functional

from blocks import DTYPES, Csr
from peer_torch import Torch

Launch = Callable[[], object]
# The kernels that PyTorch has an operation for.
OPERATIONS = {
    "aggregate": "torch.sparse.mm",
    "aggregate_backward": "torch.sparse.mm",
    "gemm": "matmul",
    "gemm_input_gradient": "matmul",
    "gemm_weight_gradient": "matmul",
    "layer_norm": "layer_norm",
    "layer_norm_backward": "native_layer_norm_backward",
    "adam": "Adam(fused=True)",
}
# About two milliseconds, in which Python queues a launch, so that only the GPU's time counts.
HEAD_START_CYCLES = 4_000_000


def sparse_product(rows: int, sources: int, edges: int, width: int, dtype: torch.dtype) -> Launch:
    """With rows of equal length, which is the easy case."""
    offsets = (torch.arange(rows + 1) * edges // rows).int()
    indices = torch.randint(sources, (edges,), dtype=torch.int32)
    matrix = Csr(offsets, indices, torch.rand(edges, dtype=dtype), sources)
    dense = torch.randn(sources, width, dtype=dtype)
    return lambda: Torch.multiply(matrix, dense)


def prepare(kernel: str, shape: dict[str, int], dtype: torch.dtype) -> Launch:
    def random(*sizes: str) -> Tensor:
        return torch.randn([shape[size] for size in sizes], dtype=dtype)

    if kernel.startswith("aggregate"):
        rows, sources = shape["rows"], shape["sources"]
        sizes = (rows, sources) if kernel == "aggregate" else (sources, rows)
        return sparse_product(*sizes, shape["edges"], shape["width"], dtype)
    if kernel.startswith("gemm"):
        x, gradient = random("rows", "inputs"), random("rows", "outputs")
        weight = random("outputs", "inputs")
        left, right = {
            "gemm": (x, weight.T),
            "gemm_input_gradient": (gradient, weight),
            "gemm_weight_gradient": (gradient.T, x),
        }[kernel]
        return lambda: torch.matmul(left, right)
    if kernel.startswith("layer_norm"):
        x, gradient = random("rows", "width"), random("rows", "width")
        width, weight, bias = [shape["width"]], random("width"), random("width")
        if kernel == "layer_norm":
            return lambda: functional.layer_norm(x, width, weight, bias)
        _, mean, inverse_deviation = torch.native_layer_norm(x, width, weight, bias, 1e-5)
        return lambda: torch.ops.aten.native_layer_norm_backward(
            gradient, x, width, mean, inverse_deviation, weight, bias, [True] * 3
        )
    weights = torch.nn.Parameter(torch.randn(shape["len"]))
    weights.grad = torch.randn(shape["len"])
    adam = torch.optim.Adam([weights], fused=True)
    return lambda: adam.step()


def seconds(launch: Launch, on_gpu: bool, flush: Tensor | None) -> float:
    if flush is not None:
        flush.sum()
    if not on_gpu:
        since = time.perf_counter()
        launch()
        return time.perf_counter() - since
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(HEAD_START_CYCLES)
    start.record()
    launch()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="a file with the lines of `vrgnn bench --json`")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--repeats", type=int, default=11)
    options = parser.parse_args()

    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    limits, *cases = map(json.loads, options.bench.read_bytes().splitlines())
    torch.set_default_device(options.device)
    if limits["threads"]:
        torch.set_num_threads(limits["threads"])
    # 256 MiB, several times any cache.
    flush = torch.ones(1 << 26)
    for case in cases:
        if case.get("kernel") not in OPERATIONS or not case["passed"]:
            continue
        launch = prepare(case["kernel"], case["shape"], DTYPES[limits["precision"]])
        cold = flush if case["cache"] == "cold" else None
        # The first two launches choose algorithms and allocate.
        times = [seconds(launch, flush.is_cuda, cold) for _ in range(2 + options.repeats)][2:]
        record = {key: case[key] for key in ("event", "kernel", "layer", "shape", "cache")}
        record |= {
            "torch": OPERATIONS[case["kernel"]],
            "seconds": median(times),
            "vrgnn_seconds": case["seconds"],
            "speedup": median(times) / case["seconds"],
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
