"""The library's messages name the command's flags. This spells those as keywords."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, ParamSpec, TypeVar

from . import _native

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

BOOLEANS = ["true", "false"]
# The flags that have a keyword, each with the words that it takes.
CHOICES = {
    name: choices for of_import in (False, True) for name, *_, choices in _native.keys(of_import)
} | {
    "device": ["auto", "cpu", "cuda"],
    "edge-weight": ["count", "none"],
    "ends": ["same", "different"],
    "force": BOOLEANS,
    **{name: [] for name in ("out", "resume", "config", "variant", "grid", "seeds", "target")},
}
# A flag stands between spaces or punctuation, which a part of a file's name does not.
FLAG = r"(?<![^\s(])--(?P<flag>[a-z][a-z-]*)(?=[\s,;:)=\[\]]|\.?$|\.\s)"
VALUE = r"[= ](?P<text>'.*?'(?![^\s,;)]))|=(?P<word>\w+)|(?P<placeholder> <\S+>|\[=<\w+>\])"
NEXT_WORD = r" (?P<next>\w+(?:[.,-]\w+)*)"
TRAIN_COMMAND = r"`(?:(?:vrgnn )?train (?:DATA )?(?=--)|(?=--init [^`]+ --out ))(?P<command>[^`]+)`"
REFUSED_KEY = r"^`(?P<key>[a-z-]+)`(?= cannot be )"
# The library puts all that it takes from a user's data in backticks.
QUOTATION = r"`[^`]*`"


class Call(NamedTuple):
    """What a message must respect of the public function that is running."""

    users_texts: Iterable[str] = ()
    keywords: Mapping[str, str] = {}


_call: ContextVar[Call | None] = ContextVar("call", default=None)


def public(
    **keywords: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Keeps a function's paths and names as they are in its messages, even if they look like flags.

    `keywords` has the function's own name for a flag, where that is another or it has none.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
            token = _call.set(Call(_texts([*positional, *named.values()]), keywords))
            try:
                return function(*positional, **named)
            finally:
                _call.reset(token)

        return call

    return decorate


def _texts(arguments: list[Any]) -> list[str]:
    """Those that could be taken for flags, the longest first."""
    keys = [key for argument in arguments if isinstance(argument, Mapping) for key in argument]
    texts = [os.fsdecode(it) for it in arguments + keys if isinstance(it, str | os.PathLike)]
    # A message may give a path in full.
    texts += [os.path.realpath(text) for text in texts if os.path.lexists(text)]
    return sorted((text for text in texts if "--" in text), key=len, reverse=True)


def in_keywords(message: str) -> str:
    """`--missing-label` becomes `missing_label=`, and `--device cpu` becomes `device="cpu"`."""
    call = _call.get() or Call()
    rules = [
        *map(re.escape, call.users_texts),
        TRAIN_COMMAND,
        REFUSED_KEY,
        QUOTATION,
        f"{FLAG}(?:{VALUE}|{NEXT_WORD})?",
        r"(?P<advice>drop the flag)",
    ]
    return re.sub("|".join(rules), lambda match: _rewritten(match, call), message)


def _rewritten(match: re.Match[str], call: Call) -> str:
    if match["command"]:
        return _train_call(match["command"], call)
    if match["key"]:
        return f"`{match['key'].replace('-', '_')}`"
    if match["advice"]:
        return "drop the keyword"
    flag = match["flag"]
    if flag not in CHOICES and flag not in call.keywords:
        return match[0]
    keyword = call.keywords.get(flag, flag.replace("-", "_"))
    word = match["word"] or match["next"] or ""
    if match["text"]:
        return f"`{keyword}={match['text']}`"
    choices = CHOICES.get(flag, [])
    is_pair_of_kinds = flag == "ends" and "," in word
    if match["word"] or word in choices or _is_number(word) or is_pair_of_kinds:
        return f"`{keyword}={_literal(word)}`"
    is_switch = choices == BOOLEANS
    return f"`{keyword}={'True' if is_switch else ''}`{word and ' '}{word}"


def _train_call(command: str, call: Call) -> str:
    """The flags of such a command take paths."""
    users_text = "|".join([*map(re.escape, call.users_texts), "."])
    pairs = re.findall(f"--([a-z-]+) ?((?:{users_text})*?)(?= --|$)", command)
    arguments = [f'{flag}="{path}"' if path else f"{flag}=" for flag, path in pairs]
    return f"`vrgnn.train(…, {', '.join(arguments)})`"


def _is_number(word: str) -> bool:
    return re.fullmatch(r"\d+(\.\d+)?", word) is not None


def _literal(word: str) -> str:
    if word in BOOLEANS:
        return word.capitalize()
    return word if _is_number(word) else f'"{word}"'
