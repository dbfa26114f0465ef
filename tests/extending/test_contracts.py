import random

import numpy as np
import pytest
import torch
from torch import nn

from desed_plugins.api import Plugin, Scores, TargetMap, View, hookimpl
from desed_plugins.core.registry import PLUGINS, WARPS
from desed_plugins.data.score_files import write_scores
from desed_plugins.testing import check_plugin, check_warp, editing


@pytest.mark.parametrize("name", [*PLUGINS.names(), "rct,bi_bds,fdy", "strong_aug,bi_bds", "strong_aug,rct"])
def test_the_built_in_plugins_pass(name, tmp_path):
    times_s = np.arange(editing.N_FRAMES + 1) * editing.FRAME_S
    write_scores(
        Scores(np.zeros((3, 4, editing.N_FRAMES)), editing.CLIPS, editing.CLASSES, times_s), tmp_path / "run"
    )
    options = [f"average.runs={tmp_path / 'run'}"] if name == "average" else []
    check_plugin(name, *options, together_with="random_warp" if name.endswith("_consistency") else "")


@pytest.mark.parametrize("name", WARPS.names())
def test_the_built_in_warps_pass(name):
    check_warp(name)


def plugin_with(hook, body):
    return type("Faulty", (Plugin,), {hook: hookimpl(body), "__module__": __name__})()


def shifted(batch, target_map):
    return [View(group, batch.audio[group.rows].roll(20000, -1), target_map) for group in batch.groups]


class LabelsOnly(TargetMap):
    def frames(self, values):
        return values.flip(-1)

    def embeddings(self, values):
        return values


def reversed_views(batch):
    return [View(group, batch.audio[group.rows].flip(-1), LabelsOnly()) for group in batch.groups]


def counts(self, batch):
    self.__dict__["calls"] = self.__dict__.get("calls", 0) + 1
    batch.audio *= 1 + 0.01 * self.calls


def rolls_weak_labels(self, batch, step):
    batch.audio = batch.audio.roll(4 * step.host.geometry.label_hop_length, -1)
    batch.labels = batch.labels.roll(4, -1)


def runs_the_student(self, batch, step):
    step.host.student(batch.features)


@pytest.mark.parametrize(
    ("hook", "body", "rule"),
    [
        ("make_views", lambda self, batch: shifted(batch, TargetMap()), "sound and its label"),
        ("make_views", lambda self, batch: reversed_views(batch), "embeddings and its label"),
        ("make_views", lambda self, batch: (batch.audio.mul_(2), [])[1], "leave the originals"),
        ("make_views", lambda self: [], "never acted"),
        ("edit_audio", lambda self, batch: batch.audio.mul_(random.random()), "Draw from step.rng"),
        ("edit_audio", lambda self, batch: batch.audio.add_(torch.rand(1)), "Draw from step.rng"),
        ("edit_audio", lambda self, batch: batch.audio.div_(batch.audio.amax()), "in silence too"),
        ("edit_audio", lambda self, batch: batch.labels.mul_(2), "between 0 and 1"),
        ("edit_audio", counts, "resumed run would differ"),
        ("edit_audio", rolls_weak_labels, "stay in frame 0"),
        ("edit_features", runs_the_student, "Draw from step.rng|statistics"),
        (
            "extra_losses",
            lambda self, outputs: {"it": outputs.student.clips.detach().mean()},
            "with a gradient",
        ),
        (
            "edit_scores",
            lambda self, scores: np.divide(scores.frames, scores.frames.mean(), out=scores.frames),
            "other clips",
        ),
        ("setup", lambda self, host: host.student.add_module("more", nn.LayerNorm(2)), "host.replace_layer"),
    ],
)
def test_a_broken_rule_is_named(hook, body, rule):
    with pytest.raises(AssertionError, match=rule):
        check_plugin(plugin_with(hook, body))
