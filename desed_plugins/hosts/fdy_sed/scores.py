"""The PSDS figures among those that a script's test returns."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from desed_plugins.hosts.compat.scorers import installed_convention
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fixes import wrap
from desed_plugins.messages import say

N_STOCK_FIGURES = 14
DTC_THRESHOLDS = (0.7, 0.1)
"""Of PSDS1 and PSDS2."""


class ScoreWatch:
    """The student's figures come first and the teacher's second, and each begin with PSDS1 and PSDS2."""

    def __init__(self) -> None:
        self._computed: dict[tuple[float, float], str] = {}
        """The convention of each (DTC threshold, PSDS)."""

    @contextmanager
    def watching(self, code: ScriptCode) -> Iterator[None]:
        with ExitStack() as stack:
            if code.get(name := "compute_psds_from_operating_points"):
                stack.enter_context(code.wrapped(name, partial(self._note, installed_convention())))
            if library := sys.modules.get("sed_scores_eval"):
                stack.enter_context(
                    wrap(library.intersection_based, "psds", partial(self._note, "threshold-free"))
                )
            yield

    def scores(self, figures: Any) -> list[dict[str, Any]]:
        half = len(figures) // 2 if isinstance(figures, tuple | list) else 0
        pairs = {"student": figures[:2], "teacher": figures[half : half + 2]} if half > 1 else {}
        keys = [(dtc, it) for pair in pairs.values() for dtc, it in zip(DTC_THRESHOLDS, pair, strict=True)]
        if self._computed:
            conventions = {self._computed.get(key) if isinstance(key[1], float) else None for key in keys}
        else:
            conventions = {installed_convention()} if 2 * half == N_STOCK_FIGURES else set()
        if len(conventions) != 1 or None in conventions:
            say("The test does not return its PSDS where FDY-SED's does, so the record lacks them.")
            return []
        (convention,) = conventions
        return [
            {"model": model, "convention": convention, "psds1": float(psds1), "psds2": float(psds2)}
            for model, (psds1, psds2) in pairs.items()
        ]

    def _note(self, convention: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        dtc = inspect.signature(original).bind(*args, **kwargs).arguments.get("dtc_threshold", 0)
        self._computed[dtc, result[0] if isinstance(result, tuple) else result] = convention
        return result
