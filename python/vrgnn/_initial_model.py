"""What `init=` means for the data, and the file through which a `Model` reaches the library."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._dataset import Dataset, PathLike, as_dataset
from ._model import Model


def training_data(data: Any, settings: Mapping[str, Any]) -> Dataset:
    """Files are read as the initial model's own were, as the command reads them."""
    model = settings.get("init")
    if isinstance(model, str | os.PathLike):
        try:
            model = Model.load(model)
        except (OSError, ValueError):
            # Bare weights say nothing of the data, and training reports a file that is neither.
            model = None
    has_recipe = isinstance(model, Model) and "recipe" in model.description
    is_path = isinstance(data, str | os.PathLike)
    return as_dataset(data, settings, like=model if has_recipe and is_path else None)


@contextlib.contextmanager
def as_file(settings: Mapping[str, Any], folder: PathLike | None) -> Iterator[Mapping[str, Any]]:
    """Gives the settings with a path in place of the model.

    The settings that a run's folder keeps name the file, so it goes into that folder.
    """
    model = settings.get("init")
    if not isinstance(model, Model):
        yield settings
    elif folder is None:
        with tempfile.TemporaryDirectory() as temporary, _written(model, Path(temporary)) as path:
            yield {**settings, "init": path}
    else:
        with _written(model, Path(folder)) as path:
            yield {**settings, "init": path}


@contextlib.contextmanager
def _written(model: Model, folder: Path) -> Iterator[Path]:
    # A name made of the contents replaces no other model, and is the same when a run is resumed.
    digest = hashlib.sha256(model._native.to_bytes()).hexdigest()[:16]
    path = folder / f"init-{digest}.safetensors"
    if path.exists():
        yield path
        return
    is_new_folder = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        model.save(path)
        yield path
    finally:
        # A refused run must leave the folder as it was.
        if not any(path.name.encode() in file.read_bytes() for file in folder.glob("*.toml")):
            path.unlink(missing_ok=True)
        if is_new_folder and not any(folder.iterdir()):
            folder.rmdir()
