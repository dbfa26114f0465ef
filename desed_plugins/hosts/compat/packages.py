"""Shims for packages, attributes and defaults that have gone."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import pandas as pd
from codecarbon.core.units import Energy

from desed_plugins.errors import UserError
from desed_plugins.hosts.fixes import DONE, Patches, replace


def forked_workers() -> Patches:
    """Worker processes are forked, so that they inherit the shims."""
    if "fork" not in multiprocessing.get_all_start_methods():
        raise UserError("Running a host needs a system that can fork, such as Linux, macOS or WSL.")
    if (default := multiprocessing.get_start_method()) != "fork":
        yield _start_method("fork", afterwards=default)


def dcase_util_without_pkg_resources() -> Patches:
    """dcase_util imports pkg_resources, gone from setuptools, for functions that no host calls."""
    if find_spec("dcase_util") and not find_spec("pkg_resources"):
        # Only for this import: other libraries would take the empty module for the real one.
        with stand_in_module("pkg_resources"):
            import_module("dcase_util")
        yield DONE


def asteroid_scheduler() -> Patches:
    """The commit of May 2021 takes its scheduler's base class from asteroid, which is not installed."""
    if not find_spec("asteroid"):
        yield stand_in_module("asteroid")
        yield stand_in_module("asteroid.engine")
        yield stand_in_module("asteroid.engine.schedulers", BaseScheduler=_StepScheduler)


def desed_only_for_downloads() -> Patches:
    """The 2024 recipe imports desed, and so Scaper and libsox, for a download that it never makes."""
    if not find_spec("desed"):
        yield stand_in_module("desed")


def dataframe_append() -> Patches:
    """`DataFrame.append`, removed in pandas 2."""

    def append(table: pd.DataFrame, other: Any, **options: Any) -> pd.DataFrame:
        rows = other if isinstance(other, pd.DataFrame) else pd.DataFrame([other])
        return pd.concat([table, rows], **options)

    if not hasattr(pd.DataFrame, "append"):
        yield replace(pd.DataFrame, "append", append)


def energy_kwh() -> Patches:
    """codecarbon's `Energy.kwh`, now `kWh`."""
    if not hasattr(Energy.from_energy(0), "kwh"):
        yield replace(Energy, "kwh", property(lambda energy: energy.kWh))


class _StepScheduler:
    """Sets the optimiser's rate to a subclass's `_get_lr()` after each step."""

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer
        self.step_num = 0

    def _get_lr(self) -> float:
        raise NotImplementedError

    def step(self) -> None:
        self.step_num += 1
        for group in self.optimizer.param_groups:
            group["lr"] = self._get_lr()

    def state_dict(self) -> dict[str, Any]:
        state = dict(vars(self))
        del state["optimizer"]
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


@contextmanager
def stand_in_module(name: str, **attributes: Any) -> Iterator[None]:
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(attributes)
    try:
        yield
    finally:
        del sys.modules[name]


@contextmanager
def _start_method(method: str, afterwards: str | None) -> Iterator[None]:
    multiprocessing.set_start_method(method, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(afterwards, force=True)
