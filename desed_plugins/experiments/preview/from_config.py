"""Drawing clips from the training data of any host's config."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from desed_plugins.builtin.config import Data, Features
from desed_plugins.data.classes import classes_of
from desed_plugins.data.findings import Findings
from desed_plugins.data.host_configs import (
    data_section,
    in_own_keys,
    is_fdy_sed_config,
    named_test_sets,
    names_split,
    stock_classes,
    timing_of,
    training_splits,
)
from desed_plugins.data.splits import Split, draw_split
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.preview.material import Material, geometry_of
from desed_plugins.settings import section


def draw_from_config(
    config: Mapping[str, Any], where: str, n_clips: int, rng: np.random.Generator, with_labelled_real: bool
) -> Material:
    """`with_labelled_real` adds recordings with strong labels, if the config has any."""
    data, classes = data_section(config), classes_of(config, stock_classes(config))
    timing, feats = _front_end(config, where)
    if not (names := training_splits(data)):
        raise UserError(
            f"{where} names no training clips. Give `data:` keys such as synth_folder and synth_tsv."
        )
    findings, splits = Findings(), []
    for name in names:
        with findings.collecting():
            splits.append(draw_split(data, name, classes, n_clips, rng))
    findings.reworded(partial(in_own_keys, config)).report()
    if with_labelled_real and "synth" in names:
        splits[1:1] = _labelled_real(config, classes, n_clips, rng)

    notes = []
    if unusable := [clip for split in splits for clip in split.missing]:
        notes.append(f"These clips were passed over, and `data check` says why: {listed(unusable)}")
    if names_split(data, "real_maestro_train"):
        notes.append("MAESTRO's clips are not shown.")
    if config.get("pretrained"):
        notes.append("The stored embeddings are not shown. In training they follow the sound.")
    return Material(splits, classes, geometry_of(timing, feats), feats, notes, is_fdy_sed_config(config))


def _front_end(config: Mapping[str, Any], where: str) -> tuple[Data, Features]:
    """From the keys that decide the mel and the frames. An edited host may have any others."""
    data = Data.parse(timing_of(config), where)
    given = section(config, "feature" if is_fdy_sed_config(config) else "feats")
    feats = Features.of_host({"f_max": data.fs / 2, **given, "sample_rate": data.fs}, where)
    if not feats.f_min < feats.f_max:
        raise UserError(f"{where}: f_max must lie above f_min.")
    if data.audio_max_len * data.fs < max(feats.n_window, feats.hop_length * data.net_subsample):
        raise UserError(f"{where}: audio_max_len is shorter than a window or a label frame.")
    return data, feats


def _labelled_real(
    config: Mapping[str, Any], classes: list[str], n_clips: int, rng: np.random.Generator
) -> list[Split]:
    """The stock configs name sets that few users have, so one that cannot be read is no error."""
    candidates = [("strong", data_section(config))] + [
        ("test", {f"test_{kind}": path for kind, path in paths.items()})
        for paths in named_test_sets(config).values()
    ]
    for name, data in candidates:
        with suppress(UserError):
            return [draw_split(data, name, classes, n_clips, rng)]
    return []
