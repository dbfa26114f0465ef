"""`desed-plugins preview` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.splits import OVERRUN
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.preview.changes import sounds_in
from desed_plugins.experiments.preview.from_config import draw_from_config
from desed_plugins.experiments.preview.from_files import draw_from_files
from desed_plugins.experiments.preview.material import Material, read_batch
from desed_plugins.experiments.preview.notes import outcomes
from desed_plugins.experiments.preview.page import PAGE, write_page
from desed_plugins.experiments.preview.staging import busiest_step, staged, untrained_host
from desed_plugins.files import atomic_folder, check_unused
from desed_plugins.plugins.bds import BackgroundDomainSwitch
from desed_plugins.settings import is_yaml, read_yaml

Model = Any


@dataclass(frozen=True)
class Preview:
    page: Path
    outcomes: dict[str, str]
    """A few words on each plugin."""
    notes: list[str]


def run_preview(
    sources: Sequence[Path],
    request: PluginRequest,
    out: Path,
    labels: Sequence[Path] = (),
    model: Model | None = None,
    n_clips: int = 3,
    seed: int = 0,
) -> Preview:
    """`sources` is one config, or audio files and folders."""
    check_unused(out)
    is_config = any(map(is_yaml, sources))
    if is_config and (len(sources) > 1 or labels):
        raise UserError("Give one config, or else audio files and folders with their --labels.")
    config = read_yaml(sources[0]) if is_config else {}
    if not (plugins := PluginSet(request.resolve(config.get("plugins")))).plugins:
        raise UserError("No plugin is on, so there is nothing to show. Give --plugins, such as rct,bds.")

    rng = np.random.default_rng(seed)
    if is_config:
        needs_donors = not model and any(
            type(it) is BackgroundDomainSwitch for it in plugins.plugins.values()
        )
        material = draw_from_config(config, str(sources[0]), n_clips, rng, with_labelled_real=needs_donors)
    else:
        material = draw_from_files(sources, labels, n_clips, rng)
    material = _for_model(material, model) if model else material
    host = model.host if model else untrained_host(material)
    batch = read_batch(material.splits, material.classes, material.geometry)

    is_trained = model is not None
    changes = busiest_step(staged(plugins.plugins, is_trained), host, batch, material.names, seed)
    result = Preview(out / PAGE, outcomes(plugins, changes, batch, is_trained), _notes(material))
    with atomic_folder(out) as folder:
        write_page(folder, material, sounds_in(batch, host), changes, result.outcomes, result.notes)
    return result


def _for_model(material: Material, model: Model) -> Material:
    """The student needs the clips as it was trained on them."""
    if set(material.classes) <= set(model.classes):
        return replace(material, geometry=model.host.geometry, classes=model.classes)
    unknown = [name for name in material.classes if name not in model.classes]
    note = f"The checkpoint does not know {listed(unknown)}, and may take them for background."
    return replace(material, geometry=model.host.geometry, notes=[*material.notes, note])


def _notes(material: Material) -> list[str]:
    clip_s = material.geometry.duration_s
    long = [
        clip for split in material.splits for clip, it in split.durations_s.items() if it > OVERRUN * clip_s
    ]
    return material.notes + [f"Only the first {clip_s:g} s are shown of {listed(long)}."] * bool(long)
