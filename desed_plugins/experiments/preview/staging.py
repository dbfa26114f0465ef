"""A step in which the plugins can be seen to act, with or without a trained student."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NoReturn

import torch
from torch import Tensor

from desed_plugins.builtin.config import Training
from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.features import AmplitudeMel
from desed_plugins.builtin.network import Network
from desed_plugins.core.batch import Batch, Group, Supervision, lay_out
from desed_plugins.core.hooks import CLIP_HOOKS
from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin import Plugin
from desed_plugins.core.step import Step
from desed_plugins.errors import UserError
from desed_plugins.experiments.preview.changes import Change, changes_in
from desed_plugins.experiments.preview.material import Material
from desed_plugins.experiments.preview.tracing import N_EPOCHS, trace
from desed_plugins.plugins.bds import BackgroundDomainSwitch
from desed_plugins.plugins.occasional import Occasional

MAX_STEPS = 20


class _ByLabelsAlone(BackgroundDomainSwitch):
    """Without a trained student, nothing is known to be background in a clip that has no strong labels."""

    def detect(self, batch: Batch, group: Group, step: Step) -> Tensor:
        return torch.zeros(group.size, batch.labels.shape[-1], dtype=torch.bool)


def untrained_host(material: Material) -> Host:
    """Its student is there for plugins to set up, and refuses to be asked."""

    def refuse(*_: object) -> NoReturn:
        raise UserError("A plugin asks the student about the clips. Give a trained one with --checkpoint.")

    student = CRNN(Network(nclass=len(material.classes)))
    student.register_forward_pre_hook(refuse)
    return Host(
        geometry=material.geometry, groups=(), n_epochs=0, mel=AmplitudeMel(material.feats), student=student
    )


def staged(plugins: Mapping[str, Plugin], is_trained: bool) -> dict[str, Plugin]:
    """Occasional plugins always act, and bds asks no untrained student."""

    def stand_in(plugin: Plugin) -> Plugin:
        if type(plugin) is BackgroundDomainSwitch and not is_trained:
            return _ByLabelsAlone(**plugin.model_dump())
        return plugin.model_copy(update={"probability": 1}) if isinstance(plugin, Occasional) else plugin

    return {name: stand_in(plugin) for name, plugin in plugins.items()}


def busiest_step(
    plugins: Mapping[str, Plugin], host: Host, batch: Batch, names: Sequence[str], seed: int
) -> list[Change]:
    """Of the first few steps on these clips, the one in which most plugins act."""
    pipeline = Pipeline(plugins)
    host = replace(host, groups=batch.groups, n_epochs=N_EPOCHS, seed=seed)
    visible = pipeline.implementing(*CLIP_HOOKS)
    # Whether bds acts does not depend on its draws.
    wanted = {name for name in visible if not isinstance(plugins[name], BackgroundDomainSwitch)}
    busiest: list[Change] = []
    with host.patches:
        # On a few clips threads gain little, and beside a training they take several times as long.
        host.patches.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        _set_up(pipeline, host)
        for batch_index in range(MAX_STEPS):
            changes = changes_in(trace(plugins, host, batch, batch_index), names)
            busiest = max(busiest or changes, changes, key=lambda it: len(_acting(it)))
            if wanted <= _acting(busiest):
                break
    return busiest


def _acting(changes: Sequence[Change]) -> set[str]:
    return {change.plugin for change in changes if change.after}


def _set_up(pipeline: Pipeline, host: Host) -> None:
    """As for whole batches, since a few clips are no reason to refuse. New layers go into copies."""
    groups = lay_out(zip(Supervision, Training().batch_size, strict=True))
    whole = replace(host, groups=groups, student=deepcopy(host.student), teacher=deepcopy(host.student))
    for name, call in pipeline.callers("setup"):
        if name in pipeline.implementing(*CLIP_HOOKS):
            call(host=whole)
