import math

import pytest
import torch

from desed_plugins.builtin.mean_teacher import MeanTeacher
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.errors import UserError
from desed_plugins.hosts.non_finite import kept_finite
from tests.faults.conftest import REAL
from tests.faults.poison import ENTRY_POINT
from tests.faults.support import models_in, saved_steps
from tests.support.runs import merged, record_in, train_embedded

STOPPED = "Training stopped at step 8 (epoch 2): non-finite values (NaN or infinity) in "


def assert_only_the_first_epoch_is_kept(folder):
    assert (saved_steps(folder), record_in(folder)["status"]) == (4, "failed")
    assert all(it.isfinite().all() for weights in models_in(folder).values() for it in weights.values())


@pytest.mark.parametrize(
    ("spoils", "source"),
    [
        ("audio", "the audio that poison edited"),
        ("labels", "the labels that poison edited"),
        ("view", "the views of poison"),
        ("features", "the features that poison edited"),
        ("loss", "the loss poison/level"),
        ("gradient", "the gradient of the loss poison/level or of the host's own loss"),
    ],
)
def test_the_plugin_and_the_step_are_named(spoils, source, tiny, tmp_path, install_probes):
    install_probes(ENTRY_POINT)
    # The second epoch is saved without a validation that could fail first.
    config = merged(tiny, {"training": {"n_epochs": 3, "validation_interval": 3}})
    with pytest.raises(UserError) as raised:
        train_embedded(config, tmp_path, "poison,spec_augment", [f"poison.spoils={spoils}"])
    assert f"{STOPPED}{source}." in str(raised.value)
    assert_only_the_first_epoch_is_kept(tmp_path / "version_0")


@pytest.mark.parametrize("host", ["small loop", *REAL], indirect=True)
def test_so_they_are_on_every_host(host, install_probes):
    install_probes(ENTRY_POINT)
    run = host.run("--plugins", "poison", "--set", "poison.spoils=loss", expect=2)
    assert f"{STOPPED}the loss poison/level." in run.output
    assert_only_the_first_epoch_is_kept(host.results())


def test_without_plugins_it_is_the_hosts_own_loss(host):
    if host.script:
        old, new = (
            ("loss_total.backward()", "(loss_total / (train_cfg['scheduler'].step_num != 8)).backward()")
            if host.is_loop
            else ("return tot_loss", "return tot_loss / (self.global_step != 7)")
        )
        host.edit(old, new)
    run = host.run(prepare=() if host.script else spoil_embedded_loss, expect=2)
    assert f"{STOPPED}the host's own loss." in run.output
    assert_only_the_first_epoch_is_kept(host.results())


def spoil_embedded_loss():
    step = MeanTeacher.training_step
    MeanTeacher.training_step = lambda self, batch, index: step(self, batch, index) / (self.global_step != 7)


def test_gradients_that_a_grad_scaler_skips_are_no_fault():
    student, scaler = torch.nn.Linear(2, 2), torch.amp.GradScaler("cpu")
    optimiser, first_scale = torch.optim.SGD(student.parameters(), 0.1), scaler.get_scale()
    student.weight.register_hook(lambda gradient: gradient * math.inf)
    with kept_finite(student, Pipeline({}), lambda: (0, 0)) as watch:
        for _ in range(2):
            scaler.scale(student(torch.ones(1, 2)).sum()).backward()
            scaler.step(optimiser)
            scaler.update()
        watch.check_weights()
    assert scaler.get_scale() == first_scale / 4
