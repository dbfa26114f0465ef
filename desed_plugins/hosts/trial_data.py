"""The few clips that a trial run validates and tests on."""

from collections.abc import Mapping
from dataclasses import replace

from desed_plugins.data.split_names import SCORED
from desed_plugins.data.splits import Split

N_WEAK_CLIPS = 200
"""Enough for any batch. A share of them is for validation."""


def for_trial(splits: Mapping[str, Split]) -> dict[str, Split]:
    """The scripts score against whole tables, and need an event of each class, so the tables are cut down."""
    kept = {name: _one_for_each_class(it) for name, it in splits.items() if name in SCORED}
    if "weak" in splits:
        kept["weak"] = list(splits["weak"].files)[:N_WEAK_CLIPS]
    return dict(splits) | {name: _only(splits[name], clips) for name, clips in kept.items()}


def _one_for_each_class(split: Split) -> list[str]:
    assert split.labels is not None
    return list(split.labels.dropna(subset="event_label").drop_duplicates("event_label").filename.unique())


def _only(split: Split, clips: list[str]) -> Split:
    assert split.labels is not None
    return replace(
        split,
        files={clip: split.files[clip] for clip in clips},
        labels=split.labels[split.labels.filename.isin(clips)].reset_index(drop=True),
        durations_s={clip: split.durations_s[clip] for clip in clips},
    )
