"""What the user sees while the library works: a bar, warnings, and a log of the other remarks."""

import json
import logging
import sys
import time
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from ._wording import in_keywords

BAR_CELLS = 24
SECONDS_A_REDRAW = 0.1


def warn(text: str) -> None:
    """Blames the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
        level += 1
    warnings.warn(text, stacklevel=level)


def remark(text: str) -> None:
    if text.startswith("warning: "):
        warn(text.removeprefix("warning: "))
    else:
        logging.getLogger("vrgnn").info("%s", text)


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook's cell."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class Hooks:
    """The native module calls these, on the thread that called it."""

    def __init__(
        self,
        shows_bar: bool | None = False,
        on_epoch: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        self.may_stop = on_epoch is not None
        self._shows_bar = is_watched() if shows_bar is None else shows_bar
        self._on_epoch = on_epoch
        self._latest = ""
        self._line = ""
        self._steps = (0, 0)
        self._started = time.monotonic()
        self._drawn = float("-inf")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw(end="\n")

    def remark(self, text: str) -> None:
        if self._line and text.startswith("warning"):
            self._draw(end="\n")
        remark(in_keywords(text))

    def epoch(self, text: str) -> bool:
        figures = json.loads(text)
        self._latest = f"epoch {figures['epoch']}  loss {figures['loss']:.4f}"
        if figures["val"] is not None:
            self._latest += f"  val {figures['val']:.4f}"
        if self._on_epoch is None:
            return False
        answer = self._on_epoch(figures)
        # A logger's return value must not end the run, but a comparison's does, of any library.
        return answer is True or (
            str(getattr(answer, "dtype", "")).endswith("bool") and bool(answer)
        )

    def progress(self, done: int, total: int) -> None:
        self._steps = (done, total)
        if time.monotonic() - self._drawn >= SECONDS_A_REDRAW:
            self._draw(end="")

    def _draw(self, end: str) -> None:
        done, total = self._steps
        if not self._shows_bar or not total:
            return
        self._drawn = time.monotonic()
        bar = ("#" * (BAR_CELLS * done // total)).ljust(BAR_CELLS, ".")
        line = f"[{bar}] {done}/{total} steps  {self._drawn - self._started:.0f} s  {self._latest}"
        print(f"\r{line.ljust(len(self._line))}", end=end, file=sys.stderr, flush=True)
        self._line = "" if end else line
