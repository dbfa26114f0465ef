"""`data mismatch`: a test set like the BDS paper's, with unseen backgrounds and uniform co-occurrence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from desed_plugins.builtin.config import Data
from desed_plugins.data import scene_labels
from desed_plugins.data.cells import fold
from desed_plugins.data.classes import DESED_CLASSES, classes_of
from desed_plugins.data.host_configs import (
    data_section,
    named_test_sets,
    paths_of,
    stock_classes,
    timing_of,
    with_data,
)
from desed_plugins.data.recordings import Recording, Source, find_backgrounds, find_sources, identify
from desed_plugins.data.scenes import Style, events_table
from desed_plugins.data.soundbank import Sounds, load_sounds
from desed_plugins.data.soundscapes import plan_split, split_settings, write_labels
from desed_plugins.data.split_names import TRAINING
from desed_plugins.data.splits import folders_of
from desed_plugins.data.tables import read_events
from desed_plugins.errors import UserError, listed, suggest
from desed_plugins.experiments.data_sets.co_occurrence import co_occurrence, draw_co_occurrence
from desed_plugins.experiments.data_sets.libraries import import_scaper
from desed_plugins.experiments.data_sets.manifest import MANIFEST, trained_on, write_manifest
from desed_plugins.experiments.data_sets.options import SceneOptions
from desed_plugins.experiments.data_sets.scaper_mixer import ScaperMixer
from desed_plugins.files import atomic_folder
from desed_plugins.messages import say
from desed_plugins.settings import write_yaml

PICTURE, COUNTS, CONFIG = "co_occurrence.png", "co_occurrence.tsv", "config.yaml"
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Mismatch:
    picture: Path
    config: Path | None


def build_mismatch(
    foregrounds: Path,
    backgrounds: Path,
    out: Path,
    n_clips: int,
    options: SceneOptions,
    config: Mapping[str, Any] | None = None,
) -> Mismatch:
    """The training's `config` gives the classes, the recordings to avoid, and a set to compare with."""
    options.check_output(out, {"test": n_clips}, [foregrounds, backgrounds])
    ambience = find_backgrounds(backgrounds)
    events = _events(foregrounds, {source.path.resolve() for source in ambience})
    classes = _classes(config or {"classes": sorted({source.label for source in events})})
    data = data_section(config or {})
    compared = _own_test_set(data, classes)
    sources = [*_of_classes(events, classes, foregrounds), *ambience]
    recordings = _unseen(identify(sources, options.same_recording), data)
    _check_complete(recordings, classes)
    options.check_room(out, {"test": n_clips}, recordings)
    import_scaper()

    with atomic_folder(out) as folder:
        mixer = ScaperMixer(folder, options.sample_rate, options.n_samples)
        sounds = load_sounds(recordings, partial(mixer.store, whole=options.whole_events), options.jobs)
        _check_complete(list(sounds), classes)
        style = Style(scene_labels.uniform_pairs, options.events, options.snr)
        rng = np.random.default_rng(options.seed)
        scenes = plan_split(rng, Sounds.of(sounds, sounds), "test", n_clips, options.n_samples, style)
        write_labels(scenes, folder, "test", options.sample_rate)
        mixer.render({"test": scenes}, options.jobs)
        write_manifest(folder, options, {"test": n_clips}, {"test": sounds.keys()})

        counts = co_occurrence(events_table(scenes, options.sample_rate), classes)
        counts.to_csv(folder / COUNTS, sep="\t")
        draw_co_occurrence({**compared, f"Mismatch set, {n_clips} clips": counts}, folder / PICTURE)
        if config:
            own = split_settings(out, "test")
            test_sets = named_test_sets(config) | {"mismatch": paths_of(own, "test")}
            write_yaml(with_data(config, own) | {"test_sets": test_sets}, folder / CONFIG)
    return Mismatch(out / PICTURE, out / CONFIG if config else None)


def clip_format(config: Mapping[str, Any]) -> dict[str, Any]:
    """The options that make the set's clips like those of the training's `config`."""
    data = Data.parse(timing_of(config), "--config")
    return {"duration": max(1, int(data.audio_max_len)), "sample_rate": data.fs}


def _classes(config: Mapping[str, Any]) -> list[str]:
    classes = classes_of(config, stock_classes(config))
    if len(classes) > MAX_CLASSES:
        raise UserError(f"There are {len(classes)} classes; the limit for a mismatch set is {MAX_CLASSES}.")
    # The 2024 recipe scores MAESTRO's classes on clips of their own.
    return classes if config.get("classes") else list(DESED_CLASSES)


def _events(folder: Path, backgrounds: set[Path]) -> list[Source]:
    sources = find_sources(folder)
    if not (
        events := [it for it in sources if not it.is_background and it.path.resolve() not in backgrounds]
    ):
        raise UserError(
            f"The recordings in {folder} are the backgrounds. Keep those in a folder of their own."
        )
    return events


def _of_classes(events: Sequence[Source], classes: Sequence[str], folder: Path) -> list[Source]:
    """The events of the classes, whose folders may differ from them in case and spaces."""
    spelled, names = {fold(name): name for name in classes}, {source.label for source in events}
    meant = {name: name if name in classes else spelled.get(fold(name)) for name in names}
    if lacking := [label for label in classes if label not in meant.values()]:
        raise UserError("\n".join(f"{folder} has no folder '{it}'. {suggest(it, names)}" for it in lacking))
    if others := sorted(name for name in names if not meant[name]):
        say(f"Left out, as they are not among the config's classes: {listed(others)}")
    return [replace(source, label=label) for source in events if (label := meant[source.label])]


def _own_test_set(data: Mapping[str, Any], classes: Sequence[str]) -> dict[str, pd.DataFrame]:
    if not data.get("test_tsv"):
        return {}
    events = read_events(path := Path(str(data["test_tsv"])), classes)
    return {f"{path.name}, {events.filename.nunique()} clips": co_occurrence(events, classes)}


def _unseen(recordings: Sequence[Recording], data: Mapping[str, Any]) -> list[Recording]:
    """Only a set that `data synth` made says what went into it."""
    sets = {folder.parent for name in (*TRAINING, "synth_val") for folder in folders_of(data, name)}
    if not (seen := [entry for it in sorted(sets) if (it / MANIFEST).exists() for entry in trained_on(it)]):
        say(
            "Without the --config of a `data synth` set, it is up to you that training used other recordings."
        )
        return list(recordings)
    known = {entry[key] for entry in seen for key in ("sha256", "origin")}
    unseen = [it for it in recordings if not known & {it.sha256, it.origin}]
    if len(unseen) < len(recordings):
        say(f"Left out {len(recordings) - len(unseen)} recordings that training or validation used.")
    kinds = {entry["label"] for entry in seen if entry["is_background"]}
    if familiar := sorted(
        kinds & {name for it in unseen if it.is_background for name in (it.label, it.path.parent.name)}
    ):
        say(f"Training has other recordings of these backgrounds, so they mismatch less: {listed(familiar)}")
    return unseen


def _check_complete(recordings: Sequence[Recording], classes: Sequence[str]) -> None:
    present = {it.label for it in recordings if not it.is_background}
    lacking = [label for label in classes if label not in present]
    if not any(it.is_background for it in recordings):
        lacking.append("a background")
    if lacking:
        raise UserError(f"No recording of {listed(lacking)} is left that is unseen, not silent and no copy.")
