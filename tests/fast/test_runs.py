"""Runs with `fast`: their record, and their checkpoints."""

import shutil

import pytest
import torch

from desed_plugins.builtin.crnn import CRNN
from desed_plugins.builtin.network import Network
from desed_plugins.errors import UserError
from desed_plugins.hosts.fast.stack import FusedStack
from tests.support.hosts import tiny_host
from tests.support.runs import assert_same_weights, checkpoint_in, merged, record_in, train_embedded

BF16 = ["fast.bf16=true"]


@pytest.fixture
def short(tiny):
    return merged(tiny, {"training": {"n_epochs": 1}})


@pytest.mark.parametrize("first", [True, False])
def test_a_checkpoint_does_not_depend_on_it(first, short, tiny, tmp_path):
    trained = train_embedded(short, tmp_path, fast=first)
    last = tmp_path / "version_0/last.ckpt"
    stored = checkpoint_in(last.parent)
    assert "fast" not in str(stored["desed_plugins"])
    assert trained.record.activity == ({"fast": 4} if first else {})
    assert not any(isinstance(it, FusedStack) for it in trained.module.modules())
    CRNN(Network(**tiny["net"])).load_state_dict(stored["sed_student"])

    tested = train_embedded(short, tmp_path, fast=not first, test_from_checkpoint=last).record
    assert (tested.scores, "fast" in tested.plugins) == (trained.record.scores, not first)
    assert train_embedded(tiny, tmp_path, fast=not first, resume_from_checkpoint=last).record.steps == 8
    with pytest.raises(UserError, match=r"fast\.bf16 was False and is now True"):
        train_embedded(tiny, tmp_path, "", BF16, resume_from_checkpoint=last)


def test_bf16_is_recorded_and_needed_to_resume(short, tiny, tmp_path):
    assert train_embedded(short, tmp_path, "", BF16).record.plugins["fast"]["bf16"]
    last = tmp_path / "version_0/last.ckpt"
    assert train_embedded(short, tmp_path, test_from_checkpoint=last).record.plugins["fast"]["bf16"]
    assert train_embedded(tiny, tmp_path, "", BF16, resume_from_checkpoint=last).record.activity == {
        "fast": 8
    }
    with pytest.raises(UserError, match=r"fast\.bf16 was True and is now False"):
        train_embedded(tiny, tmp_path, resume_from_checkpoint=last)


def test_it_acts_in_validation_and_in_a_test_alone(short, tmp_path):
    stacks = []

    def note(module, *_):
        if isinstance(module, CRNN):
            stacks.append((module.training, type(module.cnn.cnn)))

    with torch.nn.modules.module.register_module_forward_hook(note):
        train_embedded(short, tmp_path, "fdy")
        assert set(stacks) == {(True, FusedStack), (False, FusedStack)}
        stacks.clear()
        train_embedded(short, tmp_path, test_from_checkpoint=tmp_path / "version_0/last.ckpt")
    assert stacks == [(False, FusedStack)] * 2


def test_a_killed_loop_resumes_to_the_same_bits_or_without_it(tiny, tmp_path):
    loop = tiny_host("small loop", tiny, tmp_path)
    loop.run("--plugins", "fast")
    loop.run("--plugins", "fast", kill_at_step=6, expect=-9)
    shutil.copytree(loop.results(1), loop.results(2))
    for plugins in ("fast", "none"):
        assert len(loop.run("--plugins", plugins).steps) == 4
    assert_same_weights(*(checkpoint_in(loop.results(number))["net"] for number in (0, 1)))
    assert record_in(loop.results(2))["status"] == "finished"
