"""Challenge teams' own forks, with no edit to their code."""

from pathlib import Path

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook

from tests.support.commands import tables
from tests.support.forked import watched
from tests.support.forks import FORKS, tiny_fork
from tests.support.runs import EAGER_BDS_FLAGS, assert_rct_and_bds_acted, record_in

pytestmark = pytest.mark.host


@pytest.fixture(params=FORKS)
def fork(request, tiny, tmp_path, install_probes):
    install_probes()
    return tiny_fork(request.param, tiny, tmp_path)


def test_it_trains_validates_and_tests_with_rct_and_bds(fork):
    fork.command("run", "--plugins", "rct,bds", *EAGER_BDS_FLAGS, keep_steps=False)
    record = record_in(fork.results())
    assert_rct_and_bds_acted(record, record["steps"], record["steps"])
    assert (record["status"], {it["model"] for it in record["scores"]}) == (
        "finished",
        {"student", "teacher"},
    )


def test_with_bds_alone_it_gives_a_model_that_predict_rebuilds(fork, tiny):
    # With a temperature, the run keeps the raw scores of its own test.
    fork.command("run", "--plugins", "bds,temperature", *EAGER_BDS_FLAGS, keep_steps=False)
    run = fork.results()
    assert record_in(run)["activity"]["bds"] > 0
    watched(
        "predict", run, Path(tiny["data"]["test_folder"]), "--out", "found", *fork.network, cwd=fork.folder
    )
    ours, theirs = tables(fork.folder / "found/scores_raw"), tables(run / "scores/student/test_raw")
    assert ours.keys() == theirs.keys()
    # FDY-SED's family scales over the batch, and `predict` takes each clip for the last of the first batch.
    for clip in ["test_0003"] if "generals" in fork.config else ours:
        assert ours[clip].to_numpy() == pytest.approx(theirs[clip].to_numpy(), abs=1e-4)


def test_identical_views_give_identical_inputs_for_student_and_teacher(fork):
    output = fork.command("run", "--plugins", "copies,alike,bds", *EAGER_BDS_FLAGS, keep_steps=False).output
    n_steps = record_in(fork.results())["steps"]
    assert [output.count(f"{role}'s views are alike") for role in ("student", "teacher")] == [n_steps] * 2


def add_loudness_by_hand():
    """The loss of the probe `loudness`, added to whatever the script calls `backward` on."""
    outputs, backward = [], torch.Tensor.backward

    def keep(network, _inputs, given):
        if type(network).__name__.endswith("CRNN") and torch.is_grad_enabled():
            outputs.append(given)

    def summed(loss, *args, **kwargs):
        frames, clips = outputs[0][:2]
        outputs.clear()
        backward(loss + 3 * frames.square().mean() + clips.mean(), *args, **kwargs)

    register_module_forward_hook(keep)
    torch.Tensor.backward = summed


def test_an_extra_loss_gives_the_gradients_of_an_explicit_sum(fork):
    def gradients(plugins, **options):
        steps = fork.command("run", "--plugins", plugins, **options).steps
        return [it for it in next(it for it in steps if "gradients" in it)["gradients"] if it is not None]

    plugged, without = gradients("copies,loudness"), gradients("copies")
    torch.testing.assert_close(
        plugged, gradients("copies", prepare=add_loudness_by_hand), atol=1e-6, rtol=1e-4
    )
    assert max((one - other).abs().max() for one, other in zip(plugged, without, strict=True)) > 1e-4


def test_doctor_takes_a_trial_and_leaves_nothing(fork):
    before = set(fork.folder.rglob("*"))
    report = fork.command("doctor", "--plugins", "rct,bds", keep_steps=False).output
    assert "passed a training step and validation, and a test" in " ".join(report.split())
    assert {it.name for it in set(fork.folder.rglob("*")) - before if "__pycache__" not in it.parts} == {
        "my.yaml"
    }
