"""Repairs of how DESED_task's datasets read clips. Each fix takes the module that defines them."""

import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import pandas as pd
import torch
from torch.utils.data import Dataset

from desed_plugins.data.audio import resample
from desed_plugins.hosts.fixes import DoesNotFit, Fix, Patches, replace, require_parameters, wrap
from desed_plugins.hosts.weak_tags import drop_empty_tags

DATASETS = ("StronglyAnnotatedSet", "WeakSet", "UnlabeledSet")


def keep_clips_without_events(datasets: Any) -> Patches:
    """Validation and test clips without events are scored, so that their false alarms count."""

    def adjust(arguments: dict[str, Any]) -> None:
        if arguments.get("return_filename"):
            # An event of no length passes the host's `dropna`, and labels no frame.
            label = arguments["encoder"].labels[0]
            nothing = {"onset": 0.0, "offset": 0.0, "event_label": label, "confidence": 1.0}
            arguments["tsv_entries"] = (
                arguments["tsv_entries"].astype({"event_label": object}).fillna(nothing)
            )

    if "dropna" in inspect.getsource(datasets.StronglyAnnotatedSet.__init__):
        require_parameters(datasets.StronglyAnnotatedSet, "audio_folder", "tsv_entries", "encoder")
        yield adjust_arguments(datasets.StronglyAnnotatedSet, adjust)


def weak_clips_without_tags(datasets: Any) -> Patches:
    """A weakly labelled clip may have no tag."""

    def init(
        original: Any, dataset: Any, audio_folder: Any, tsv_entries: pd.DataFrame, *args: Any, **kwargs: Any
    ) -> None:
        original(dataset, audio_folder, tsv_entries.fillna({"event_labels": ""}), *args, **kwargs)
        drop_empty_tags(dataset)

    require_parameters(datasets.WeakSet, "audio_folder", "tsv_entries")
    yield wrap(datasets.WeakSet, "__init__", init)


def audio_at_config_rate(datasets: Any) -> Patches:
    """Audio at another sample rate is resampled as it is read, not taken to be at data.fs."""

    def adjust(arguments: dict[str, Any]) -> None:
        arguments.setdefault("fs", arguments["encoder"].fs)

    def getitem(original: Any, dataset: Any, index: int) -> Any:
        def load(original_load: Any, *args: Any, channels_first: bool = True, **kwargs: Any) -> Any:
            audio, rate = original_load(*args, channels_first=False, **kwargs)
            audio = torch.from_numpy(resample(audio.numpy(), rate, dataset.fs))
            return audio.T if channels_first else audio, dataset.fs

        with wrap(datasets.torchaudio, "load", load):
            return original(dataset, index)

    for dataset_class in dataset_classes(datasets):
        if not {"fs", "encoder"} <= inspect.signature(dataset_class).parameters.keys():
            raise DoesNotFit(f"{dataset_class.__name__} takes no fs and encoder")
        if not hasattr(datasets, "torchaudio"):
            raise DoesNotFit("the datasets do not read their audio with torchaudio")
        yield adjust_arguments(dataset_class, adjust)
        yield wrap(dataset_class, "__getitem__", getitem)


def long_clips_stay_aligned(datasets: Any) -> Patches:
    """A clip that is too long is scored from its start, not from a random point."""
    # The commit of May 2021 cuts no clip at all, and fails on a batch of unequal ones.
    crops_at_random = hasattr(datasets, "process_labels")
    require_parameters(datasets.pad_audio, "audio", "target_len")

    def getitem(original: Any, dataset: Any, index: int) -> Any:
        def pad(original_pad: Any, audio: torch.Tensor, length: int, *args: Any, **kwargs: Any) -> Any:
            return original_pad(audio[..., :length], length, *args, **kwargs)

        if crops_at_random and not getattr(dataset, "return_filename", False):
            return original(dataset, index)
        with wrap(datasets, "pad_audio", pad):
            return original(dataset, index)

    for dataset_class in dataset_classes(datasets):
        yield wrap(dataset_class, "__getitem__", getitem)


def labels_past_ten_seconds(datasets: Any) -> Patches:
    """Labels reach to data.audio_max_len, not to a fixed 10 s."""

    def process_labels(events: pd.DataFrame, start_s: float, end_s: float) -> pd.DataFrame:
        onset = (events["onset"] - start_s).clip(lower=0)
        offset = (events["offset"] - start_s).clip(upper=round(end_s - start_s, 3))
        return events.assign(onset=onset, offset=offset)[onset < offset].drop_duplicates()

    if hasattr(datasets, "process_labels") and "min(10," in inspect.getsource(datasets.process_labels):
        if len(inspect.signature(datasets.process_labels).parameters) != 3:
            raise DoesNotFit("process_labels takes other arguments")
        yield replace(datasets, "process_labels", process_labels)


def dataset_modules() -> list[ModuleType]:
    """The imported modules that define the baseline's datasets, under whatever name a fork has them."""
    defining = {it.__module__ for it in Dataset.__subclasses__() if it.__name__ in DATASETS}
    return [sys.modules[name] for name in sorted(defining & sys.modules.keys())]


def dataset_classes(datasets: Any) -> list[type]:
    return [getattr(datasets, name) for name in DATASETS]


def adjust_arguments(dataset_class: Any, adjust: Callable[[dict[str, Any]], None]) -> Any:
    def init(original: Any, *args: Any, **kwargs: Any) -> None:
        bound = inspect.signature(original).bind(*args, **kwargs)
        adjust(bound.arguments)
        original(*bound.args, **bound.kwargs)

    return wrap(dataset_class, "__init__", init)


DATASET_REPAIRS: tuple[Fix, ...] = (
    keep_clips_without_events,
    weak_clips_without_tags,
    audio_at_config_rate,
    long_clips_stay_aligned,
    labels_past_ten_seconds,
)
