"""The adapter around a host's step, on the embedded trainer."""

import itertools
import random
from copy import deepcopy

import numpy as np
import pytest
import torch

from desed_plugins.builtin import mean_teacher, script
from desed_plugins.builtin.config import Config
from desed_plugins.builtin.datasets import load_datasets
from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin import Plugin
from desed_plugins.core.registry import WARPS
from desed_plugins.errors import UserError
from desed_plugins.hosts.desed_task.host import LightningHost
from desed_plugins.hosts.desed_task.step import plugged_in
from desed_plugins.plugins.self_consistency import SelfConsistency
from tests.support.probes import Copies, DistinctTags
from tests.support.runs import EAGER_BDS, NO_RANDOMNESS, assert_same_weights, merged, train_embedded
from tests.support.toy import pipeline_of
from tests.support.tracing import traced

pytestmark = pytest.mark.filterwarnings("ignore:You are trying to `self.log")


def module_of(settings, device="cpu", module_class=MeanTeacher, strong_real=False):
    config = Config.parse(settings, "test")
    torch.manual_seed(0)
    return module_class(config, load_datasets(config, strong_real, test_only=False)).to(device)


def first_batch(module):
    torch.manual_seed(1)
    audio, labels, *rest = next(iter(module.train_dataloader()))
    return [audio.to(module.device), labels.to(module.device), *rest]


def one_step(module, pipeline):
    """Loss and gradients of a copy of `module`."""
    module = deepcopy(module)
    with plugged_in(LightningHost(module, n_epochs=1), pipeline):
        loss = module.training_step(first_batch(module), 0)
    loss.backward()
    return loss.detach(), [parameter.grad for parameter in module.sed_student.parameters()]


def streams():
    cuda = [state.tolist() for state in torch.cuda.get_rng_state_all()] if torch.cuda.is_available() else []
    return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist(), cuda


def test_without_plugins_the_adapter_changes_no_bit(tiny, tmp_path):
    with traced() as adapted_steps:
        adapted = train_embedded(tiny, tmp_path / "adapted", fast=False).module
    with traced() as plain_steps:
        plain = script.train_and_test(Config.parse(tiny, "test"), script.Flags(tmp_path / "plain", gpus=0))
    assert len(plain_steps) == 8
    assert [step["loss"] for step in adapted_steps] == [step["loss"] for step in plain_steps]
    assert_same_weights(adapted.state_dict(), plain.state_dict())


@pytest.mark.parametrize("sizes", [[2, 2, 2], [1, 3, 0], [0, 2, 3]])
def test_identical_views_give_the_plain_steps_loss_and_gradients(sizes, tiny, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    module = module_of(merged(merged(tiny, NO_RANDOMNESS), {"training": {"batch_size": sizes}}), device)
    for parameter in module.sed_teacher.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    with_copies = Pipeline({"copies": Copies(), "self_consistency": SelfConsistency()})

    plain = module.training_step(first_batch(module), 0)
    gradients = list(torch.autograd.grad(plain, list(module.sed_student.parameters())))
    torch.testing.assert_close(
        one_step(module, with_copies), (plain.detach(), gradients), atol=2e-6, rtol=1e-4
    )


def test_every_order_of_plugins_gives_the_same_loss(tiny):
    module = module_of(tiny)
    orders = itertools.permutations(["bds", "hard_mixup", "random_warp", "self_consistency"])
    losses = {one_step(module, pipeline_of(",".join(order), *EAGER_BDS))[0].item() for order in orders}
    assert len(losses) == 1
    assert one_step(module, pipeline_of("rct"))[0].item() not in losses


@pytest.mark.parametrize("dropout", [False, True])
def test_the_detector_leaves_no_trace(dropout, tiny, device):
    module = module_of(tiny, device)
    module.sed_student.cnn.cnn.batchnorm1.eval()
    host = LightningHost(module, 1)
    host.find_groups()
    batch = Batch.of(*first_batch(module)[:2], host.groups)
    features = module.mel_spec(batch.audio)
    state, modes, before = (
        deepcopy(module.state_dict()),
        [part.training for part in module.modules()],
        streams(),
    )

    scores = [host.frame_scores(batch, slice(None), seed if dropout else None) for seed in (1, 1, 2)]

    assert_same_weights(module.state_dict(), state)
    assert [part.training for part in module.modules()] == modes
    assert streams() == before
    assert not scores[0].requires_grad
    assert torch.equal(scores[0], scores[1])
    assert torch.equal(scores[0], scores[2]) != dropout
    assert torch.equal(scores[0], module.detect(features, module.sed_student.eval())[0]) != dropout


def test_bds_that_finds_no_background_changes_no_bit_of_a_run(tiny, tmp_path, capsys):
    options = ["bds.start_fraction=0", "bds.threshold=1e-9", "bds.detector_dropout=true"]
    with_bds = train_embedded(tiny, tmp_path, "bds", options)
    assert "bds was on, but changed nothing in any of the 8 steps" in capsys.readouterr().err
    assert_same_weights(with_bds.module.state_dict(), train_embedded(tiny, tmp_path).module.state_dict())


@pytest.mark.parametrize("plugins", ["rct", "strong_aug"])
def test_the_hosts_settings_are_back_after_the_step(plugins, tiny):
    module = module_of(tiny)
    sizes = module.hparams["training"]["batch_size"]
    with plugged_in(LightningHost(module, 1), pipeline_of(plugins)):
        module.training_step(first_batch(module), 0)
        assert module.hparams["training"]["batch_size"] is sizes
    assert (sizes, module.hparams["training"]["mixup"]) == ([2, 2, 2], "soft")
    assert "training_step" not in vars(module)


@pytest.mark.parametrize(
    ("plugins", "mixes"),
    [("bds,copy_paste,spec_augment", True), ("random_warp", False), ("strong_aug", False)],
)
def test_the_hosts_mixup_is_off_only_with_views_or_another_in_its_place(plugins, mixes, tiny, monkeypatch):
    module, losses = module_of(merged(tiny, NO_RANDOMNESS)), []
    monkeypatch.setattr(mean_teacher, "MIXUP_PROBABILITY", 1)
    monkeypatch.setattr(mean_teacher, "MIXUP_BETA", 50)
    monkeypatch.setattr(torch, "randperm", lambda n, **_: torch.arange(n).roll(1))
    for module.hparams["training"]["mixup"] in ("soft", None):
        losses.append(one_step(module, pipeline_of(plugins))[0].item())
    assert (losses[0] != losses[1]) == mixes


def test_real_strong_clips_count_as_real(tiny):
    seen = []

    class Watch(Plugin):
        @hookimpl
        def edit_audio(self, batch):
            seen.extend(zip(batch.audio[:, :50].tolist(), batch.real.tolist(), strict=True))

    module = module_of(tiny, strong_real=True)
    synthetic = [audio[:50].tolist() for audio, *_ in module.train_data.datasets[0].datasets[1]]
    with plugged_in(LightningHost(module, 1), Pipeline({"watch": Watch()})):
        for index, batch in enumerate(module.train_dataloader()):
            module.training_step(batch, index)
    assert all(real == (audio not in synthetic) for audio, real in seen)
    assert {real for _, real in seen[0::6] + seen[1::6]} == {False, True}


class Edited(MeanTeacher):
    def training_step(self, batch, index):
        return {"loss": super().training_step(batch, index) + 100, "rows": len(batch[0])}


def test_a_users_edit_of_the_step_survives(tiny):
    module = module_of(tiny, module_class=Edited)
    with plugged_in(LightningHost(module, 1), pipeline_of("rct")):
        result = module.training_step(first_batch(module), 0)
    assert result["rows"] == 18
    assert result["loss"].item() == pytest.approx(
        100 + one_step(module_of(tiny), pipeline_of("rct"))[0].item()
    )


def test_the_teachers_predictions_come_from_the_hosts_only_pass(tiny):
    module, passes, seen = module_of(tiny), [], []

    class Watch(Plugin):
        needs_teacher = True

        @hookimpl
        def extra_losses(self, outputs):
            seen.append((outputs.teacher.frames, outputs.teacher.clips))
            return {}

    module.sed_teacher.register_forward_hook(lambda _, __, outputs: passes.append(outputs))
    one_step(module, Pipeline({"watch": Watch(), **pipeline_of("ict,sct").plugins}))
    assert len(passes) == 1
    torch.testing.assert_close(seen, passes, atol=0, rtol=0)


class RoundsTags(MeanTeacher):
    """As the real hosts do. It also has a loss on the strong clips' tags, whose target has the same shape."""

    def training_step(self, batch, index):
        n_strong, n_weak, _ = self.hparams["training"]["batch_size"]
        self.clips = self.detect(self.mel_spec(batch[0]), self.sed_student)[1]
        self.tags = batch[1].amax(dim=-1)
        strong, weak = (
            self.supervised_loss(self.clips[rows], (self.tags[rows] > 0).float())
            for rows in (slice(n_strong), slice(n_strong, n_strong + n_weak))
        )
        return strong + 0.5 * weak


@pytest.mark.parametrize(("name", "size"), [("vanilla_mixup", 4), ("strong_aug", 2)])
def test_the_weak_loss_is_the_bce_against_the_soft_tags(name, size, tiny, device):
    module = module_of(tiny, device, RoundsTags)
    always = ["strong_aug.probability=1"] if name == "strong_aug" else []
    plugins = {"tags": DistinctTags(), **pipeline_of(name, f"{name}.alpha=5", *always).plugins}
    with plugged_in(LightningHost(module, 1), Pipeline(plugins)):
        loss = module.training_step(first_batch(module), 0).item()

    def bce(scores, targets):
        pairs = zip(scores.flatten().tolist(), targets.flatten().tolist(), strict=True)
        return -np.mean([target * np.log(p) + (1 - target) * np.log(1 - p) for p, target in pairs])

    (strong, weak, _), (strong_tags, weak_tags, _) = module.clips.split(size), module.tags.split(size)
    assert ((weak_tags > 0.1) & (weak_tags < 0.9)).any()
    assert loss == pytest.approx(bce(strong, strong_tags.ceil()) + 0.5 * bce(weak, weak_tags), rel=1e-5)


class Reverses(MeanTeacher):
    def training_step(self, batch, index):
        return super().training_step([batch[0].flip(-1), *batch[1:]], index)


class FixedSizes(MeanTeacher):
    def training_step(self, batch, index):
        return self.detect(self.mel_spec(batch[0]), self.sed_student)[0][:2].mean()


class NoTeacherNoBce(MeanTeacher):
    def training_step(self, batch, index):
        n_strong = self.hparams["training"]["batch_size"][0]
        return self.detect(self.mel_spec(batch[0]), self.sed_student)[0][:n_strong].mean()


class OwnMel(MeanTeacher):
    def training_step(self, batch, index):
        return self.detect(self.mel_spec.forward(batch[0]), self.sed_student)[0].mean()


@pytest.mark.parametrize(
    ("module_class", "plugins", "message"),
    [
        (Reverses, "rct", "moves frames in time"),
        (FixedSizes, "rct", "did not read"),
        (OwnMel, "bds", "did not pass the whole batch"),
        (NoTeacherNoBce, "sct", "through sed_teacher"),
        (NoTeacherNoBce, "vanilla_mixup", "would round up"),
        (NoTeacherNoBce, "strong_aug", "would round up"),
    ],
)
def test_an_edit_that_would_train_wrongly_is_refused(module_class, plugins, message, tiny):
    with pytest.raises(UserError, match=message):
        one_step(module_of(tiny, module_class=module_class), pipeline_of(plugins))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("plugins", "options"),
    [
        ("bi_bds", []),
        *(("rct,bi_bds", [f"random_warp.methods={method}"]) for method in WARPS.names()),
        ("bi_bds,strong_aug", ["strong_aug.probability=1"]),
        ("bi_bds,strong_aug,vanilla_mixup,ict,sct,teacher_consistency", ["strong_aug.probability=1"]),
    ],
)
def test_no_plugin_waits_for_the_gpu(plugins, options, tiny):
    module = module_of(merged(tiny, {"training": {"mixup": None}}), "cuda")
    batch = first_batch(module)
    with plugged_in(LightningHost(module, 1), pipeline_of(plugins, *EAGER_BDS, *options)):
        # The first step is rehearsed, which reads values.
        module.training_step(first_batch(module), 0)
        torch.cuda.set_sync_debug_mode("error")
        try:
            loss = module.training_step(batch, 0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
