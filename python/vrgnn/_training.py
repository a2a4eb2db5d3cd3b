"""Training, and its result."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import _hooks, _initial_model, _keywords, _native, _wording
from ._dataset import PathLike
from ._keywords import OPTIONS, SETTINGS
from ._model import Model


@dataclass(frozen=True)
class Run:
    """What `train` gives. A notebook shows its report.

    Attributes:
        model: That of the epoch with the best validation score.
        history: A dictionary for each epoch, as `on_epoch` gets it.
        val, test: The model's scores by `metric`, or None where there are no such nodes.
        report: A whole HTML page.
    """

    model: Model = field(repr=False)
    history: list[dict[str, Any]] = field(repr=False)
    metric: str
    val: float | None
    test: float | None
    best_epoch: int
    report: str = field(repr=False)

    def _repr_html_(self) -> str:
        return framed(self.report)


def framed(page: str) -> str:
    """A frame keeps the page's styles from the notebook."""
    style = "width: 100%; height: 48em; border: 0"
    return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'


@_keywords.listing(SETTINGS | OPTIONS)
@_wording.public()
def train(
    data: Any = None,
    *,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    progress: bool | None = None,
    out: PathLike | None = None,
    force: bool = False,
    resume: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Does what `vrgnn train` does. Each of its flags is a keyword, with underscores.

    `init` takes a `Model` too.

    Args:
        data: A PyG `Data` or `HeteroData`, a `Dataset`, a path, or a data set's name.
        on_epoch: Gets each epoch's epoch, steps, loss, val, val_loss, train_seconds and
            eval_seconds. If it returns True, that epoch is the last.
        progress: Whether to show a bar on stderr. By default a terminal or a notebook gets one.
        out: A folder for the model, the report and checkpoints. Ctrl-C writes one too.
        force: Replace the run that `out` holds, once the new one has a model.
        resume: The folder of a run to go on with. Data from memory must be given again.
        config: A TOML file of settings, over which keywords win.

    Raises:
        TypeError, ValueError, OSError: With the command's message. `Diverged` and `DoesNotFit`
            are kinds of ValueError.
    """
    own = ["on_epoch", "progress", "out", "force", "resume", "config"]
    _keywords.refuse_unknown(settings, [*SETTINGS, *OPTIONS, *own])
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"`on_epoch` must be a function, and not a {type(on_epoch).__name__}")
    if resume is not None and (out is not None or force):
        raise TypeError("a resumed run stays in its folder; drop `out` and `force`")
    with (
        _initial_model.as_file(settings, out if resume is None else resume) as with_file,
        _hooks.Hooks(progress, on_epoch) as hooks,
    ):
        native = _keywords.settings(with_file, config)
        if resume is None:
            dataset = _initial_model.training_data(data, settings)._native
            trained = _native.train(dataset, native, out, force, hooks)
        else:
            again = None if data is None else _initial_model.training_data(data, settings)._native
            trained = _native.resume(resume, again, native, hooks)
    model, report, figures = trained
    return Run(model=Model(model), report=report, **json.loads(figures))
