"""The few clips that a trial run validates and tests on."""

from collections.abc import Mapping
from dataclasses import replace

from desed_plugins.data.split_names import SCORED
from desed_plugins.data.splits import Split


def for_trial(splits: Mapping[str, Split]) -> dict[str, Split]:
    """The scripts score against whole tables, and need an event of each class, so the tables are cut down."""
    return {name: _one_clip_for_each_class(it) if name in SCORED else it for name, it in splits.items()}


def _one_clip_for_each_class(split: Split) -> Split:
    assert split.labels is not None
    clips = split.labels.dropna(subset="event_label").drop_duplicates("event_label").filename.unique()
    return replace(
        split,
        files={clip: split.files[clip] for clip in clips},
        labels=split.labels[split.labels.filename.isin(clips)].reset_index(drop=True),
        durations_s={clip: split.durations_s[clip] for clip in clips},
    )
