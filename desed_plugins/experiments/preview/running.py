"""`desed-plugins preview` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
from desed_plugins.experiments.preview.trained import for_model, mask_maestro, stored_embeddings
from desed_plugins.files import atomic_folder
from desed_plugins.inference.answers import Answers
from desed_plugins.inference.model import load_model
from desed_plugins.plugins.bds import BackgroundDomainSwitch
from desed_plugins.settings import is_yaml, read_yaml


@dataclass(frozen=True)
class Preview:
    page: Path
    outcomes: dict[str, str]
    """A few words on each plugin."""
    notes: list[str]


def run_preview(
    sources: Sequence[Path],
    labels: Sequence[Path],
    request: PluginRequest,
    checkpoint: Path | None,
    answers: Answers,
    n_clips: int,
    seed: int,
    out: Path,
) -> Preview:
    """`sources` is one config, or audio files and folders."""
    is_config = any(map(is_yaml, sources))
    if is_config and (len(sources) > 1 or labels):
        raise UserError("Give one config, or else audio files and folders with their --labels.")
    config = read_yaml(sources[0]) if is_config else {}
    if not (plugins := PluginSet(request.resolve(config.get("plugins")))).plugins:
        raise UserError("No plugin is on, so there is nothing to show. Give --plugins, such as rct,bds.")

    rng, is_trained = np.random.default_rng(seed), checkpoint is not None
    if is_config:
        has_bds = any(isinstance(it, BackgroundDomainSwitch) for it in plugins.plugins.values())
        material = draw_from_config(config, str(sources[0]), n_clips, rng, has_bds and not is_trained)
    else:
        material = draw_from_files(sources, labels, n_clips, rng)
    model = load_model(checkpoint, answers) if checkpoint else None
    material = for_model(material, model) if model else material
    host, batch = model.host if model else untrained_host(material), read_batch(material)
    if model and model.uses_embeddings:
        batch.embeddings = stored_embeddings(material, model, config, answers.embeddings)
        mask_maestro(model, config)

    changes = busiest_step(staged(plugins.plugins, is_trained), host, batch, material.names, seed)
    result = Preview(out / PAGE, outcomes(plugins, changes, batch, is_trained), _notes(material))
    with atomic_folder(out) as folder:
        write_page(folder, material, sounds_in(batch, host), changes, result.outcomes, result.notes)
    return result


def _notes(material: Material) -> list[str]:
    clip_s = material.geometry.duration_s
    long = [
        clip for split in material.splits for clip, it in split.durations_s.items() if it > OVERRUN * clip_s
    ]
    notes = [f"Only the first {clip_s:g} s are shown of {listed(long)}."] if long else []
    notes += ["Each clip is scaled to a peak of 1, as FDY-SED reads it."] if material.at_full_scale else []
    return material.notes + notes
