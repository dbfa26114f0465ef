"""Shims for psds_eval and sed_scores_eval. Without them a run fails only when it is scored."""

import dis
import inspect
import sys
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.hosts.fixes import Patch, Patches, patched_during, rebound, replace, wrap


def installed_convention() -> str:
    """The convention of the figures that a host gets from psds_eval."""
    return "psds_eval-" + ".".join(version("psds_eval").split(".")[:2])


def psds_eval_fillna() -> Patches:
    """psds_eval calls `fillna(method="ffill")`, removed in pandas 3."""

    def fillna(original: Any, table: pd.DataFrame, method: str | None = None, **options: Any) -> Any:
        return getattr(table, method)() if method else original(table, **options)

    if find_spec("psds_eval") and "method" not in inspect.signature(pd.DataFrame.fillna).parameters:
        scorer = import_module("psds_eval").PSDSEval
        yield patched_during(scorer, "psd_roc_curves", lambda: wrap(pd.DataFrame, "fillna", fillna))


def psds_eval_array_to_int() -> Patches:
    """psds_eval calls `int()` on an array of one element, an error since NumPy 2.4."""
    if find_spec("psds_eval") and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        yield replace(import_module("psds_eval.psds"), "int", lambda value: int(np.asarray(value).item()))


def psds_eval_without_windows() -> Patches:
    """psds_eval shows each plot that it saves, which on a desktop stops the run until it is closed."""
    if find_spec("psds_eval"):
        yield patched_during(import_module("psds_eval"), "plot_psd_roc", _no_windows)


def sed_scores_eval_writable_arrays() -> Patches:
    """sed_scores_eval's workers die on the read-only arrays of pandas 3, and it waits for them for ever."""

    def to_numpy(original: Any, table: pd.DataFrame, *args: Any, **options: Any) -> np.ndarray:
        return original(table, *args, **options | {"copy": True})

    if find_spec("sed_scores_eval") and not pd.DataFrame([[0.0]]).to_numpy().flags.writeable:
        statistics = import_module("sed_scores_eval.base_modules.statistics")
        yield patched_during(statistics, "_worker", lambda: wrap(pd.DataFrame, "to_numpy", to_numpy))


def sed_scores_eval_before_2024() -> Patches:
    """`utils.scores`, and the results of `psds` in the order that the baseline took them until April 2024."""

    def psds(original: Any, *args: Any, **options: Any) -> Any:
        results = original(*args, **options)
        # The old results had no PSDS for each class. Only the caller's own line tells which it expects.
        return (results[0], *results[2:]) if _unpacks_three(sys._getframe(2)) else results

    if find_spec("sed_scores_eval") and not find_spec("sed_scores_eval.utils.scores"):
        library = import_module("sed_scores_eval")
        scores = library.base_modules.scores
        yield rebound(sys.modules, **{"sed_scores_eval.utils.scores": scores})
        yield replace(library.utils, "scores", scores)
        yield replace(library.utils, "create_score_dataframe", scores.create_score_dataframe)
        yield wrap(library.intersection_based, "psds", psds)
        yield patched_during(library.utils.visualization, "plot_psd_roc", _no_windows)


def _unpacks_three(frame: FrameType | None) -> bool:
    """Whether the script gives the results three names, with or without a `*rest`."""
    while frame and frame.f_globals["__name__"].startswith("desed_plugins."):
        frame = frame.f_back
    following = (
        (it for it in dis.get_instructions(frame.f_code) if it.offset > frame.f_lasti) if frame else iter(())
    )
    after_call = next(following, None)
    return bool(after_call and after_call.opname in ("UNPACK_SEQUENCE", "UNPACK_EX") and after_call.arg == 3)


def _no_windows() -> Patch:
    pyplot = import_module("matplotlib.pyplot")
    return replace(pyplot, "show", pyplot.close)
