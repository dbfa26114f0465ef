import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.plugin import Plugin
from desed_plugins.core.selection import PluginRequest
from desed_plugins.core.stacking import Predictions
from desed_plugins.core.step import Progress
from desed_plugins.core.views import TargetMap, View
from desed_plugins.errors import UserError
from tests.methods.test_bds import SHORT, Scene
from tests.support.toy import pipeline_of, runner_of


def resolved(plugins, *assignments, block=None):
    return Pipeline(PluginRequest.from_flags(plugins and [plugins], assignments).resolve(block)).options


def test_bundles_expand_and_run_in_stage_order():
    options = resolved("rct, bi_bds,bds")
    assert list(options) == ["bds", "hard_mixup", "random_warp", "self_consistency"]
    assert options["bds"]["bidirectional"] is True


def test_set_outranks_the_config_which_outranks_a_bundle():
    block = {"bds": {"threshold": 0.2, "start_fraction": 0.1, "bidirectional": False}}
    bds = resolved("bi_bds", "bds.threshold=0.3", block=block)["bds"]
    assert (bds["threshold"], bds["start_fraction"], bds["bidirectional"]) == (0.3, 0.1, False)


@pytest.mark.parametrize("block", ["rct,bds", ["rct", "bds"], {"rct": None, "bds": {}}])
def test_the_config_turns_plugins_on_unless_the_command_line_chooses(block):
    assert resolved(None, block=block) == resolved("rct,bds")
    assert list(resolved("hard_mixup", block=block)) == ["hard_mixup"]
    assert resolved("none", block=block) == {}


@pytest.mark.parametrize("value", ["time_mask,pitch_shift", "[time_mask, pitch_shift]"])
def test_a_bundles_option_reaches_the_member_that_has_it(value):
    assert resolved("rct", f"rct.methods={value}")["random_warp"]["methods"] == ["time_mask", "pitch_shift"]


@pytest.mark.parametrize(
    ("plugins", "assignment", "block", "message"),
    [
        ("rtc", None, None, "Unknown plugin 'rtc'. Did you mean 'rct'"),
        ("bds", "bds.treshold=0.3", None, "Did you mean 'threshold'"),
        ("bds", "bds.threshold=4", None, "threshold is '4'.*less than or equal to 1"),
        ("bds", "bds.threshold=0,3", None, "valid number"),
        ("bds", "bds.min_duration_s=nan", None, "finite"),
        ("bds", "threshold=0.3", None, "expected plugin.option=value"),
        ("rct", "bds.threshold=0.3", None, "bds is not on"),
        ("rct", "random_warp.methods=time_shfit", None, "Did you mean 'time_shift'"),
        ("rct", None, {"bsd": None}, "Did you mean 'bds'"),
        ("rct", None, {"bds": {"thresh": 1}}, "Did you mean 'threshold'"),
        ("rct", None, {"bds": 0.3}, "must be a list of names"),
        ("self_consistency", None, None, "needs another plugin that implements make_views"),
    ],
)
def test_mistakes_are_named(plugins, assignment, block, message):
    with pytest.raises(UserError, match=message):
        resolved(plugins, *filter(None, [assignment]), block=block)


def test_installing_a_plugin_does_not_turn_it_on(install_probes):
    install_probes()
    assert resolved(None) == {}
    assert resolved("copies") == {"copies": {}}


def test_two_packages_cannot_share_a_name(install_probes):
    install_probes("[desed_plugins.plugins]\nbds = tests.support.probes:Copies\n")
    with pytest.raises(UserError, match="Two packages provide the plugin 'bds'"):
        resolved("bds")


class Misspelt(Plugin):
    @hookimpl
    def make_view(self, batch): ...


class Unmarked(Plugin):
    def make_views(self, batch): ...


class WrongArgument(Plugin):
    @hookimpl
    def make_views(self, audio): ...


class Needy(Plugin):
    requires = ("hard_mixup",)


class Jealous(Plugin):
    conflicts = ("bds",)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Misspelt, "Did you mean 'make_views'"),
        (Unmarked, "lacks @hookimpl"),
        (WrongArgument, "audio"),
        (Needy, "needs the plugin hard_mixup"),
        (Jealous, "cannot run together with bds"),
    ],
)
def test_a_faulty_plugin_fails_at_once(plugin, message):
    with pytest.raises(UserError, match=message):
        Pipeline({"faulty": plugin(), **pipeline_of("bds").plugins})


def test_a_view_of_the_wrong_shape_is_named():
    class Short(Plugin):
        @hookimpl
        def make_views(self, batch):
            return [View(batch.groups[0], batch.audio[:1], TargetMap())]

    scene = Scene(0)
    with pytest.raises(UserError, match="short made a view of shape"):
        StepRunner(Pipeline({"short": Short()}), scene.host, Progress(0, 0, 0, 0)).prepare(scene.batch)


def test_activity_counts_only_steps_that_changed_something():
    scene, pipeline = Scene(1), pipeline_of("rct,bds", SHORT)
    for epoch in (0, 1, 9):
        runner = StepRunner(pipeline, scene.host, Progress(epoch, 0, 1, ramp=epoch and 1))
        labels = runner.prepare(replace(scene.batch)).batch.labels
        runner.finish(Predictions(torch.rand_like(labels), torch.rand(labels.shape[:2])))
    assert pipeline.activity == {"bds": 1, "hard_mixup": 3, "random_warp": 3, "self_consistency": 2}


def test_draws_depend_on_seed_rank_epoch_and_batch_and_on_nothing_else():
    scene = Scene(3, host=replace(Scene(3).host, groups=Scene(3).host.groups[:1]))

    def last_view(plugins="random_warp", seed=0, rank=0, **when):
        host = replace(scene.host, seed=seed, rank=rank)
        runner = runner_of(host, plugins, "random_warp.methods=time_mask", **when)
        return runner.prepare(scene.batch).batch.audio[-1].numpy().tobytes()

    def global_streams():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()

    before = global_streams()
    assert last_view() == last_view() == last_view("hard_mixup,random_warp")
    changed = [last_view(seed=1), last_view(rank=1), last_view(epoch=1), last_view(batch_index=1)]
    assert len({last_view(), *changed}) == 5
    assert global_streams() == before
