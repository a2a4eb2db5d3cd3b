"""Keywords, which are the command's flags with underscores. The native module lists them."""

import datetime
import difflib
import inspect
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _native
from ._listed_edges import NO_WEIGHTS
from ._wording import CHOICES, in_keywords

Function = TypeVar("Function", bound=Callable[..., Any])


class Key(NamedTuple):
    heading: str
    help: str


def _keys(of_import: bool) -> dict[str, Key]:
    keys = {}
    for name, heading, text, choices in _native.keys(of_import):
        description = f"{text}: {', '.join(choices)}" if choices else text
        keys[name.replace("-", "_")] = Key(heading, in_keywords(description))
    return keys


SETTINGS = _keys(of_import=False)
OPTIONS = _keys(of_import=True)
MACHINE = {name: key for name, key in SETTINGS.items() if key.heading == "Machine"}
LIMITS = {name: SETTINGS[name] for name in ("threads", "memory_limit")}
AS_IMPORTED = Key("Data", "Let a model from PyG take a graph on which its module would differ")
INFERENCE = (
    MACHINE
    | {name: SETTINGS[name] for name in ("eval_fanout", "seed")}
    | {"as_imported": AS_IMPORTED}
)
EVALUATION = INFERENCE | {name: SETTINGS[name] for name in ("metric", "split")}


def refuse_unknown(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            [nearest] = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
            raise TypeError(f"there is no setting `{name}`; did you mean `{nearest}`?")


def _text(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.date | np.datetime64):
        return str(value)
    if isinstance(value, str | numbers.Real) or type(value).__name__ == "device":
        return str(value)
    raise TypeError(
        f"`{name}` cannot be a {type(value).__name__}; give text, a number, a path or a list"
    )


def _texts(name: str, value: Any) -> list[str]:
    is_list = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    return [_text(name, item) for item in (value if is_list else [value])]


def flag_text(name: str, value: object) -> str:
    return ",".join(_texts(name, value))


def _ends(value: Any) -> list[str]:
    """One for each table of edges, or one for all. Each is a word, or two kinds of node."""
    is_list = isinstance(value, list | tuple)
    texts = [flag_text("ends", item) for item in (value if is_list else [value])]
    are_kinds = not any("," in text or text in CHOICES["ends"] for text in texts)
    return [",".join(texts)] if are_kinds and len(texts) == 2 else texts


def _flag_values(name: str, value: object) -> list[str]:
    """One for each time that the flag is given."""
    if name == "ends":
        return _ends(value)
    if name == "edge_weight" and value is False:
        return [NO_WEIGHTS]
    texts = _texts(name, value)
    # A label may hold a comma, so this flag is given once for each.
    return texts if name == "missing_label" or not texts else [",".join(texts)]


def pairs(keywords: Mapping[str, Any], known: Collection[str]) -> list[tuple[str, str]]:
    """The flags and their values, for those of the keywords that are `known`."""
    return [
        (name.replace("_", "-"), text)
        for name, value in keywords.items()
        if name in known and value is not None
        for text in _flag_values(name, value)
    ]


def settings(keywords: Mapping[str, Any], file: Any = None) -> _native.Settings:
    """Those of the keywords that are settings."""
    return _native.Settings(pairs(keywords, SETTINGS), file)


def options(
    keywords: Mapping[str, Any], like: _native.Model | None, needs_labels: bool
) -> _native.Options:
    """Those of the keywords that are import's options, or its limits."""
    limits = _native.Settings(pairs(keywords, LIMITS), None)
    return _native.Options(pairs(keywords, OPTIONS), limits, like, needs_labels)


def listing(keys: Mapping[str, Key]) -> Callable[[Function], Function]:
    """Adds the keywords to a function's signature and docstring, for `help` and completion."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        names = [name for name in keys if name not in signature.parameters]
        further = [
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in names
        ]
        vars(function)["__signature__"] = signature.replace(parameters=own + further)
        lines = "".join(f"\n    {name}: {keys[name].help}" for name in names)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nKeywords:{lines}"
        return function

    return decorate
