"""Variants of one run, side by side."""

import json
import math
import numbers
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _hooks, _initial_model, _keywords, _native, _wording
from ._dataset import PathLike
from ._keywords import OPTIONS, SETTINGS
from ._training import framed

Variants = str | Iterable[str] | Mapping[str, Mapping[str, Any]]
MOST_SEEDS = 2**32 - 1


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` gives. It prints as the command's table, and a notebook shows its report.

    Attributes:
        variants: A dictionary for each variant, with the keys of `vrgnn compare --json`.
        runs: The same for each seed and split of each variant.
        best: After a grid, the keywords for `train` of the variant that validates best.
        report: A whole HTML page.
    """

    variants: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    best: dict[str, Any] | None
    table: str
    report: str

    def __repr__(self) -> str:
        return self.table

    def _repr_html_(self) -> str:
        return framed(self.report)


@_keywords.listing(SETTINGS | OPTIONS)
@_wording.public(variant="variants")
def compare(
    data: Any,
    *,
    variants: Variants = (),
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | None = None,
    target: float | None = None,
    progress: bool | None = None,
    out: PathLike | None = None,
    force: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """Does what `vrgnn compare` does. The variants share the other keywords, which are `train`'s.

    Args:
        data: A PyG `Data` or `HeteroData`, a `Dataset`, a path, or a data set's name.
        variants: Names from the papers' line-up, as in ["NS", "CV+PP"], or the settings in which
            each differs, as in {"wide": {"hidden": 256}}. The default is the whole line-up.
        grid: Values to try, as in {"lr": [0.01, 0.003]}. Each combination is a variant.
        seeds: The runs of each variant on each split: 3, or 1 with `split="all"`.
        target: The validation score to time the variants to.
        progress: Whether to show a bar on stderr. By default a terminal or a notebook gets one.
        out: A folder for the results.
        force: Replace the results that `out` holds.
        config: A TOML file of settings, over which keywords win.
    """
    own = ["variants", "grid", "seeds", "target", "progress", "out", "force", "config"]
    _keywords.refuse_unknown(settings, [*SETTINGS, *OPTIONS, *own])
    if seeds is not None and not (isinstance(seeds, numbers.Integral) and 1 <= seeds <= MOST_SEEDS):
        raise ValueError(f"`seeds` cannot be {seeds!r}; give the number of runs, such as 3")
    if target is not None and not (isinstance(target, numbers.Real) and math.isfinite(target)):
        raise ValueError(f"`target` cannot be {target!r}; give a score, such as 0.9")
    takes_all_splits = str(settings.get("split")).lower() == "all"
    if takes_all_splits:
        del settings["split"]
    study = _native.Study(_variants(variants), _axes(grid), seeds, target, takes_all_splits)

    with _initial_model.as_file(settings, out) as with_file, _hooks.Hooks(progress) as hooks:
        native = _keywords.settings(with_file, config)
        dataset = _initial_model.training_data(data, settings)._native
        result = json.loads(_native.compare(dataset, native, study, out, force, hooks))
    best = None if result["best"] is None else _as_keywords(result["best"])
    if best and best.get("init") == str(with_file.get("init")):
        best["init"] = settings["init"]
    return Comparison(
        variants=[_record(line) for line in result["variants"]],
        runs=[_record(line) for line in result["runs"]],
        best=best,
        table=_wording.in_keywords(result["table"]),
        report=result["report"],
    )


def _variants(variants: Variants) -> list[str]:
    """As `--variant` spells them."""
    if isinstance(variants, Mapping):
        return [_variant(str(name), settings) for name, settings in variants.items()]
    names = list(variants) if isinstance(variants, list | tuple) else [variants]
    if not all(isinstance(name, str) for name in names):
        raise TypeError('`variants` must be names, or be like {"wide": {"hidden": 256}}')
    return [str(name) for name in names]


def _variant(name: str, settings: Mapping[str, Any]) -> str:
    if not isinstance(settings, Mapping):
        raise TypeError(f'the variant `{name}` must be a dictionary, such as {{"hidden": 256}}')
    if ":" in name:
        raise ValueError(f"the name of the variant `{name}` has a colon; rename it")
    _keywords.refuse_unknown(settings, SETTINGS)
    return f"{name}:" + ",".join(map("=".join, _keywords.pairs(settings, SETTINGS)))


def _axes(grid: Mapping[str, Iterable[Any]] | None) -> list[str]:
    """As `--grid` spells them."""
    if not isinstance(grid, Mapping | None):
        raise TypeError('`grid` must be a dictionary, such as {"lr": [0.01, 0.003]}')
    _keywords.refuse_unknown(grid or {}, SETTINGS)
    axes = []
    for name, values in (grid or {}).items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"`grid` must have a list of values for `{name}`")
        texts = [f"{_keywords.flag_text(name, value)};" for value in values]
        axes.append(f"{name.replace('_', '-')}={''.join(texts)}")
    return axes


def _as_keywords(toml: str) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in tomllib.loads(toml).items()}


def _record(line: str) -> dict[str, Any]:
    record: dict[str, Any] = json.loads(line)
    del record["event"]
    if record.get("problem"):
        record["problem"] = _wording.in_keywords(record["problem"])
    return record
