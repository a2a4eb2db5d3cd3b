"""Trains GCN, GraphSAGE and GAT on large graphs, on CUDA or the CPU.

>>> run = vrgnn.train(data, model="gcn", epochs=50)  # a PyG Data, a Dataset, a path or a name
>>> logits = run.model.predict(data)
>>> module = run.model.to_pyg()
"""

from ._comparison import Comparison, compare
from ._dataset import Dataset
from ._errors import Diverged, DoesNotFit
from ._model import Model
from ._native import __version__
from ._training import Run, train

__all__ = [
    "Comparison",
    "Dataset",
    "Diverged",
    "DoesNotFit",
    "Model",
    "Run",
    "__version__",
    "compare",
    "train",
]
