"""Plugins for tests, and a way to install them as another package would."""

from functools import partial

import torch

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Plugin, Stage
from desed_plugins.core.views import TargetMap, View

ENTRY_POINTS = """
[desed_plugins.plugins]
copies = tests.support.probes:Copies
varying_copies = tests.support.probes:VaryingCopies
loudness = tests.support.probes:Loudness
teacher_gap = tests.support.probes:TeacherGap
distinct_tags = tests.support.probes:DistinctTags
reporter = tests.support.probes:Reporter
label_echo = tests.support.probes:LabelEcho
alike = tests.support.probes:Alike
stripes = tests.support.probes:Stripes
silence = tests.support.probes:Silence
[desed_plugins.warps]
reverse = tests.support.probes:reverse
"""


class Copies(Plugin):
    """Two views that are the originals."""

    stage = Stage.WARP

    @hookimpl
    def make_views(self, batch):
        return [View.of(batch, group) for _ in range(2) for group in batch.groups]


class Alike(Plugin):
    """With `copies`: says of each network's pass whether the views' inputs equal the originals'."""

    @hookimpl
    def setup(self, host):
        sizes = [3 * group.size for group in host.groups]

        def report(role, _network, args, kwargs):
            tensors = [it for it in (*args, *kwargs.values()) if torch.is_tensor(it)]
            if len(tensors[0]) == sum(sizes):
                layers = [part.chunk(3) for it in tensors for part in it.split(sizes)]
                alike = all(torch.equal(original, copy) for original, *copies in layers for copy in copies)
                varied = not torch.equal(tensors[0][0], tensors[0][1])
                print(f"\n{role}'s views are {'alike' if alike and varied else 'unlike'}")

        for role in ("student", "teacher"):
            getattr(host, role).register_forward_pre_hook(partial(report, role), with_kwargs=True)


class Stripes(Plugin):
    """Makes one band of the mel, drawn at random, the loudest."""

    @hookimpl
    def edit_features(self, batch, step):
        batch.features[:, step.rng.integers(batch.features.shape[1])] = 1e4


class Silence(Plugin):
    """Silences the second half of each clip: on the waveform if it is told to, as bds is, else on the mel."""

    @hookimpl
    def edit_audio(self, batch, step):
        if step.views_follow:
            batch.audio[:, batch.audio.shape[1] // 2 :] = 0

    @hookimpl
    def edit_features(self, batch, step):
        if not step.views_follow:
            batch.features[..., batch.features.shape[-1] // 2 :] = 0


class VaryingCopies(Plugin):
    @hookimpl
    def make_views(self, batch, step):
        return [View.of(batch, group) for _ in range(step.progress.batch_index % 3) for group in batch.groups]


class Loudness(Plugin):
    @hookimpl
    def extra_losses(self, outputs):
        return {"level": 3 * outputs.student.frames.square().mean() + outputs.student.clips.mean()}


class TeacherGap(Plugin):
    """It also reaches the student past its outputs."""

    needs_teacher = True

    @hookimpl
    def extra_losses(self, outputs, step):
        gap = (outputs.student.frames - outputs.teacher.frames.flip(0)).square().mean()
        return {"gap": 30 * gap, "decay": step.host.student.dense.weight.square().sum()}


class DistinctTags(Plugin):
    """No two weak clips share a tag, so that any mix of them is soft."""

    stage = Stage.BACKGROUND

    @hookimpl
    def edit_audio(self, batch):
        tags = batch.labels[batch.groups[-2].rows, :, 0]
        tags.zero_().diagonal().fill_(1)


class Reporter(Plugin):
    @hookimpl
    def edit_audio(self, batch, step):
        print("reporter", "".join("R" if real else "S" for real in batch.real), step.progress.ramp)


class LabelEcho(Plugin):
    """Makes each strong clip sound just where it is labelled, and fails unless that still holds for views."""

    @hookimpl
    def edit_audio(self, batch, step):
        rows = batch.groups[0].rows
        batch.labels[rows] = torch.from_numpy(step.rng.random(batch.labels[rows].shape) < 0.2).float()
        batch.audio[rows] = batch.labels[rows, 0].repeat_interleave(
            step.host.geometry.label_hop_length, dim=1
        )
        self.__dict__["before"] = batch.labels.clone()

    @hookimpl
    def make_views(self, batch, step):
        strong, weak, _ = (group.rows for group in batch.groups)
        heard = batch.audio[strong].unflatten(1, (-1, step.host.geometry.label_hop_length))
        # A shift by an odd number of hops splits a frame, and the label goes with its last hop.
        assert torch.equal(heard[..., -1], batch.labels[strong, 0])
        assert not torch.equal(batch.labels[strong], self.before[strong])
        assert torch.equal(batch.labels[weak], self.before[weak])
        return []


class Reversed(TargetMap):
    def frames(self, values):
        return values.flip(-1)


def reverse(view, draw):
    return view.with_audio(view.audio.flip(-1), Reversed())


def install(folder, entry_points=ENTRY_POINTS):
    """Make `folder`, once on the path, a package with these entry points."""
    info = folder / "probes-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: probes\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    return folder
