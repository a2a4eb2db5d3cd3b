"""The measurements. Nothing else runs while one is timed, and what is compared takes turns."""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from processes import BenchmarkError, Process, Record, start_peer
from workloads import FULL_BATCH, WORKLOADS

PEERS = ("pyg", "dgl")
# Each graph's shape and scale, for `vrgnn generate`.
GRAPHS = {
    "arxiv": ("arxiv", 1.0),
    "reddit/4": ("reddit", 0.25),
    "arxiv*10": ("arxiv", 10.0),
    "arxiv/50": ("arxiv", 0.02),
}
ACCURACY_GRAPH = "arxiv/50"
ACCURACY_EPOCHS = {"W1": 25, "W2": 35}
WARM_EPOCHS = 3


@dataclass(frozen=True)
class Data:
    store: Path
    arrays: Path
    steps: int


@dataclass
class Bench:
    binary: Path
    work: Path
    scale: float
    rounds: int
    steps: int

    def vrgnn(self, *arguments: object) -> Process:
        return Process([self.binary, *arguments, "--json"], {"VRGNN_HOME": str(self.work / "home")})

    def train(
        self, data: Path, *flags: object, precision: str = "f32", threads: int = 1
    ) -> Process:
        machine = ("--device", "cpu", "--precision", precision, "--threads", threads)
        return self.vrgnn("train", data, *machine, *flags)

    def graph(self, name: str) -> tuple[Path, Path]:
        """The store and its export."""
        shape, scale = GRAPHS[name]
        store, arrays = (self.work / f"{shape}-{scale}.{kind}" for kind in ("store", "arrays"))
        if not store.exists():
            scale *= 1 if name == ACCURACY_GRAPH else self.scale
            self.vrgnn("generate", shape, "--scale", scale, "--out", store).finish()
            self.vrgnn("export", store, "--out", arrays).finish()
        return store, arrays

    def data(self, graph: str, workload: str, steps: int) -> Data:
        """The whole graph, with training nodes for at most `steps` whole batches.

        Both sides report time by the epoch, so short epochs let both leave out their warm-up.
        """
        whole, batch_size = self.graph(graph)[1], WORKLOADS[workload].batch_size
        train = np.load(whole / "train_idx.npy")
        steps = min(steps, len(train) // batch_size)
        if steps == 0:
            raise BenchmarkError(f"{graph} is too small for a batch of {workload}; raise --scale")
        nodes = steps * batch_size
        store, arrays = (self.work / f"{whole.stem}-{nodes}.{kind}" for kind in ("store", "arrays"))
        if not store.exists():
            shutil.copytree(whole, arrays, copy_function=os.link)
            (arrays / "train_idx.npy").unlink()
            np.save(arrays / "train_idx.npy", np.random.default_rng(0).permutation(train)[:nodes])
            self.vrgnn("import", arrays, "--out", store).finish()
            # Writing back must not run beside a measurement.
            os.sync()
        return Data(store, arrays, steps)

    def step_seconds(
        self,
        data: Data,
        workload: str,
        *flags: str,
        precision: str = "f32",
        threads: int = 1,
    ) -> float:
        """Of a new vrgnn process, which is ended before it would evaluate."""
        # SpSC's steps reach their steady cost once its ring is full.
        warm_epochs = WORKLOADS[workload].chunks // data.steps + 1
        settings = (*WORKLOADS[workload].flags, *flags, "--eval-every", 0, "--epochs", 1000)
        with self.train(data.store, *settings, precision=precision, threads=threads) as process:
            epochs = [process.read() for _ in range(warm_epochs + 1)]
        return float(epochs[-1]["train_seconds"] / epochs[-1]["steps"])

    def memory(self, data: Data, workload: str, precision: str, epochs: int) -> Record:
        """vrgnn's resident set after these epochs, and its own count once it has evaluated too."""
        settings = (*WORKLOADS[workload].flags, "--eval-every", 0, "--epochs", epochs + 1)
        with self.train(data.store, *settings, precision=precision) as process:
            for _ in range(epochs):
                process.read()
            resident = process.peak_resident_bytes()
            counted = process.finish()[-1]["peak_bytes"]
        return {"peak_resident_bytes": resident, "peak_bytes": counted}

    def peak_gflops(self, precision: str) -> float:
        machine = ("--device", "cpu", "--precision", precision, "--threads", 1)
        return float(self.vrgnn("bench", "--limits", *machine).finish()[0]["peak_gflops"])

    def against_peers(self, graph: str, workload: str, precision: str) -> Record:
        progress(f"{workload} on {graph} in {precision}, against the peers")
        data, epochs = self.data(graph, workload, self.steps), 1 + self.rounds
        flags = ("--workload", workload, "--precision", precision, "--epochs", epochs, "--paced")
        systems: Record = {name: {"seconds": []} for name in ("vrgnn", *PEERS)}
        with ExitStack() as stack:
            peers = {
                peer: stack.enter_context(start_peer(peer, "train.py", peer, data.arrays, *flags))
                for peer in PEERS
            }
            # This is not timed, so it can run while the peers start and warm up.
            systems["vrgnn"] |= self.memory(data, workload, precision, epochs)
            for process in peers.values():
                process.read()
            flops = []
            for _ in range(self.rounds):
                seconds = self.step_seconds(data, workload, precision=precision)
                systems["vrgnn"]["seconds"].append(seconds)
                for peer, process in peers.items():
                    process.resume()
                    epoch = process.read()
                    systems[peer]["seconds"].append(epoch["train_seconds"] / epoch["steps"])
                    flops.append(epoch["flops"] / epoch["steps"])
            for peer, process in peers.items():
                systems[peer]["peak_resident_bytes"] = process.peak_resident_bytes()
                process.resume()
                systems[peer]["version"] = process.read()["peer"]
        case = {"workload": workload, "graph": graph, "precision": precision, "steps": data.steps}
        return case | {"flops": sum(flops) / len(flops), "systems": systems}

    def variants(self, graph: str, workload: str, parts: list[str]) -> Record:
        """vrgnn against itself, in float32."""
        progress(f"{workload} on {graph}, against itself")
        data, chunks = self.data(graph, workload, 2 * self.steps), WORKLOADS[workload].chunks
        variants: dict[str, tuple[Data, tuple[str, ...], int]] = {}
        if "threads" in parts:
            variants["threads"] = (data, (), 2)
        if "spsc" in parts and chunks:
            variants["plain"] = (data, ("--estimator", "plain"), 1)
        if "growth" in parts and graph == "arxiv":
            variants["growth"] = (self.data("arxiv*10", workload, data.steps), (), 1)
        if variants:
            variants["base"] = (data, (), 1)
        seconds: dict[str, list[float]] = {name: [] for name in variants}
        for _ in range(self.rounds):
            for name, (on, flags, threads) in variants.items():
                seconds[name].append(self.step_seconds(on, workload, *flags, threads=threads))
        return {"workload": workload, "graph": graph, "steps": data.steps, "seconds": seconds}

    def epoch_seconds_and_memory(self, store: Path, name: str) -> tuple[float, int]:
        """Times a new vrgnn process from outside, by the lines that it prints after validating."""
        workload = FULL_BATCH[name]
        with self.train(store, *workload.flags(), "--eval-every", 1, "--epochs", 1000) as process:
            for _ in range(WARM_EPOCHS):
                process.read()
            since = time.perf_counter()
            epochs = [process.read() for _ in range(workload.epochs)]
            seconds = time.perf_counter() - since
            resident = process.peak_resident_bytes()
        if any(epoch["val"] is None for epoch in epochs):
            raise BenchmarkError(f"vrgnn did not validate every epoch on {name}")
        return seconds / len(epochs), resident

    def full_batch(self, name: str, data: Path) -> Record:
        progress(f"full batches on {name}, against PyG's stock layers")
        store = self.work / f"{name}.store"
        arrays = self.work / f"{name}.arrays"
        source = (word.format(data) for word in FULL_BATCH[name].source)
        self.vrgnn("import", *source, "--out", store).finish()
        self.vrgnn("export", store, "--out", arrays).finish()
        # Writing back must not run beside a measurement.
        os.sync()
        # The trials have a process of their own, so that they do not count towards the memory.
        with start_peer("pyg", "stock_pyg.py", name, arrays) as peer:
            trials = peer.read()
        systems: Record = {"vrgnn": {"seconds": []}, "pyg": trials | {"seconds": []}}
        with start_peer("pyg", "stock_pyg.py", name, arrays, trials["feed"]) as peer:
            peer.read()
            for _ in range(self.rounds):
                seconds, resident = self.epoch_seconds_and_memory(store, name)
                systems["vrgnn"]["seconds"].append(seconds)
                systems["vrgnn"]["peak_resident_bytes"] = resident
                systems["pyg"]["seconds"].append(peer.seconds_of_turn())
            systems["pyg"]["peak_resident_bytes"] = peer.peak_resident_bytes()
        return {"graph": name, "systems": systems}

    def cora(self, path: Path) -> Record:
        progress("Cora, as a whole process")
        flags = ("--preset", "vrgcn-citation", "--sampler", "full", "--estimator", "plain")
        starters = {
            "vrgnn": lambda seed: self.train(path, *flags, "--seed", seed),
            "pyg": lambda seed: start_peer("pyg", "cora.py", path, seed),
        }
        systems: Record = {name: {"seconds": [], "test": []} for name in starters}
        for seed in range(self.rounds):
            # Without its cache, vrgnn reads the same file as PyG each time.
            shutil.rmtree(self.work / "home", ignore_errors=True)
            for name, start in starters.items():
                since = time.perf_counter()
                done = start(seed).finish()[-1]
                systems[name]["seconds"].append(time.perf_counter() - since)
                systems[name]["test"].append(done["test"])
        return systems

    def accuracy(self, workload: str, precision: str) -> Record:
        progress(f"{workload} on {ACCURACY_GRAPH} in {precision}, for its accuracy")
        (store, arrays), epochs = self.graph(ACCURACY_GRAPH), ACCURACY_EPOCHS[workload]

        def test(system: str) -> float:
            if system == "vrgnn":
                settings = (*WORKLOADS[workload].flags, "--eval-every", 1, "--epochs", epochs)
                process = self.train(store, *settings, precision=precision)
            else:
                flags = ("--workload", workload, "--precision", precision, "--epochs", epochs)
                process = start_peer(system, "train.py", system, arrays, *flags, "--evaluate")
            return float(process.finish()[-1]["test"])

        systems = ("vrgnn", *PEERS)
        with ThreadPoolExecutor() as pool:
            scores = dict(zip(systems, pool.map(test, systems), strict=True))
        case = {"workload": workload, "graph": ACCURACY_GRAPH, "precision": precision}
        return case | {"epochs": epochs, "test": scores}


def progress(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr)
