"""The demo's picture of what the plugins do to one clip."""

from pathlib import Path

from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.core.batch import Batch, Supervision
from desed_plugins.core.selection import PluginRequest
from desed_plugins.experiments.preview.changes import SWITCHED, changes_in
from desed_plugins.experiments.preview.drawing import draw_sounds
from desed_plugins.experiments.preview.tracing import N_EPOCHS, trace
from desed_plugins.hosts.desed_task.host import LightningHost

ORIGINAL = "A synthetic clip and its labels"
TITLES = {
    "bds": "bds: its background is switched for a real one",
    "hard_mixup": "hard_mixup: other clips are added, and their labels",
    "random_warp": "random_warp: here a time shift, which the labels follow",
}


def draw_plugins(module: MeanTeacher, request: PluginRequest, path: Path) -> None:
    """Run `rct,bds` on a training batch, as late in training, and draw the clip that was switched most."""
    host = LightningHost(module, N_EPOCHS)
    host.find_groups()
    audio, labels, _ = next(iter(module.train_dataloader()))
    # Of the warps, this is the one that a picture shows best.
    plugins = request.resolve({"random_warp": {"methods": ["time_shift"]}})
    changes = changes_in(trace(plugins, host, Batch.of(audio, labels, host.groups)), [""] * len(audio))

    switched = {it.clip: int(it.after.marks[SWITCHED].sum()) for it in changes if it.after and it.after.marks}
    clip = max(switched, key=switched.__getitem__, default=0)
    own = [change for change in changes if change.clip == clip]
    sounds = {ORIGINAL: own[0].before} | {TITLES[it.plugin]: it.after for it in own if it.after}
    draw_sounds(sounds, Supervision.STRONG, module.encoder.labels, host.geometry, path)
