"""The models that are compared: vrgnn's flags for each, and the same settings for the peers."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Workload:
    flags: tuple[str, ...]
    model: str
    hidden: int
    layer_norm: bool
    activation: str
    head: bool
    dropout: float
    input_dropout: float
    standardize: bool
    sampler: str
    # From the batch outward: the fan-outs, or the nodes that LADIES adds.
    hops: tuple[int, ...]
    batch_size: int
    learning_rate: float
    # Steps for which SpSC remembers a node; 0 is the plain estimator.
    chunks: int


OGB_SAGE = Workload(
    flags=("--preset", "ogb-sage"),
    model="sage",
    hidden=256,
    layer_norm=False,
    activation="relu",
    head=False,
    dropout=0.5,
    input_dropout=0.0,
    standardize=False,
    sampler="neighbor",
    hops=(15, 10, 5),
    batch_size=1024,
    learning_rate=0.003,
    chunks=0,
)
SPSC = Workload(
    flags=("--preset", "spsc"),
    model="sage",
    hidden=512,
    layer_norm=True,
    activation="elu",
    head=True,
    dropout=0.1,
    input_dropout=0.1,
    standardize=True,
    sampler="ladies",
    hops=(8192, 8192, 8192),
    batch_size=4096,
    learning_rate=0.01,
    chunks=8,
)
WORKLOADS = {
    "W1": OGB_SAGE,
    "W2": replace(SPSC, flags=(*SPSC.flags, "--model", "gcn"), model="gcn"),
    "spsc": SPSC,
}
PRECISIONS = ("f32", "bf16")


@dataclass(frozen=True)
class FullBatch:
    """A model with a head, on a real graph. It drops layers' inputs, but not the features."""

    # The arguments of `vrgnn import`, with {} for the folder of data sets.
    source: tuple[str, ...]
    sparse_features: bool
    layers: int
    hidden: int
    norm: str
    residual: bool
    dropout: float
    metric: str
    # Timed epochs a turn.
    epochs: int
    model: str = "gcn"
    heads: int = 1

    def flags(self) -> list[str]:
        return f"""--model {self.model} --heads {self.heads}
            --layers {self.layers} --dense-layers 1 --hidden {self.hidden}
            --norm {self.norm} --activation relu --head --residual={str(self.residual).lower()}
            --dropout-first --dropout {self.dropout} --input-dropout 0 --normalize none
            --sampler full --batch-size all --estimator plain --preaggregate=false --lr 0.01
            --metric {self.metric}""".split()


FULL_BATCH = {
    "musae-facebook": FullBatch(
        source=(
            "--edges={}/musae-facebook/facebook_edges.csv",
            "--nodes={}/musae-facebook/facebook_target.csv",
            "--features={}/musae-facebook/facebook.json",
            "--label=page_type",
            "--ignore=facebook_id",
        ),
        sparse_features=True,
        layers=2,
        hidden=64,
        norm="layer",
        residual=False,
        dropout=0.5,
        metric="accuracy",
        epochs=5,
    ),
    "minesweeper": FullBatch(
        source=("{}/arrays/minesweeper.npz",),
        sparse_features=False,
        layers=12,
        hidden=64,
        norm="batch",
        residual=True,
        dropout=0.2,
        metric="roc-auc",
        epochs=3,
    ),
    "amazon-computers": FullBatch(
        source=("{}/arrays/amazon-computers.npz",),
        sparse_features=False,
        layers=2,
        hidden=64,
        norm="layer",
        residual=False,
        dropout=0.5,
        metric="accuracy",
        epochs=3,
        model="gat",
        heads=4,
    ),
}
# Minesweeper's model is the `deep-gcn` preset with a head.
DEEP_GCN = replace(FULL_BATCH["minesweeper"], metric="accuracy")
