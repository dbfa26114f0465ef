"""The plugins inside the script's own loop."""

import pickle

import pytest
import torch

from tests.support.forked import watched
from tests.support.runs import record_in, saved

PLAIN = """
import random, runpy, sys
from contextlib import ExitStack
from desed_plugins.hosts.compat.shims import LIBRARY_SHIMS
from desed_plugins.hosts.fixes import Ledger
sys.path.insert(0, ".")
Ledger().apply(stack := ExitStack(), LIBRARY_SHIMS)
script = runpy.run_path("main.py")["main"].__globals__
script["get_labeldict"], script["test"] = lambda: dict.fromkeys({classes}), sys.exit
script["validation"] = lambda train_cfg: (1.0, 1.0)
random.seed(42)
try:
    script["main"](0)
except SystemExit:
    pass
"""


@pytest.fixture(autouse=True)
def _one_epoch(loop, install_probes):
    install_probes()
    loop.change(training={"n_epochs": 1})


def test_without_plugins_it_is_bit_identical_to_shims_alone(loop):
    configs = loop.script.parent / "configs"
    for name in ("config.yaml", "config_server.yaml"):
        saved(loop.config, configs).rename(configs / name)
    (loop.script.parent / "plain.py").write_text(PLAIN.format(classes=loop.config["classes"]))
    plain = watched("plain.py", cwd=loop.script.parent).steps
    assert len(plain) == 4
    torch.testing.assert_close(loop.run().steps, plain, atol=0, rtol=0)


def test_views_leave_the_originals_inputs_as_they_are(loop):
    """Louder views would move them through the scaler's statistics."""
    quiet, loud = (loop.run("--plugins", name).steps[0]["inputs"] for name in ("copies", "hard_mixup"))
    assert torch.equal(quiet.unflatten(0, (3, 3, 2))[:, 0], loud.unflatten(0, (3, 2, 2))[:, 0])


def test_labels_follow_the_scripts_shift_and_mask(loop):
    """The probe writes the labels into the audio, and reads them back after the script has moved both."""
    loop.run("--plugins", "label_echo")
    assert record_in(loop.results())["activity"]["label_echo"] == 4


def test_the_number_of_views_may_change_within_an_epoch(loop):
    loop.without_dropout()
    varying, steady = (loop.run("--plugins", name).steps for name in ("varying_copies", "copies"))
    assert [len(step["inputs"]) for step in varying] == [6, 12, 18, 6]
    # Copies change no mean, unless the loop takes them for another group's rows.
    torch.testing.assert_close(
        *([step["gradients"][-1] for step in run] for run in (varying, steady)), atol=1e-5, rtol=1e-2
    )


def test_the_logged_total_includes_the_plugins_losses(loop):
    loop.change(opt={"lr": 0})
    loop.edit('train_cfg["optimizer"].step()', "pass")
    for plugins in ("loudness", "none"):
        loop.run("--plugins", plugins)
    totals = [
        pickle.loads((loop.results(n) / "history.pickle").read_bytes())["train_total_loss"][0] for n in (0, 1)
    ]
    logged = (loop.results() / "log.txt").read_text().split("loudness/level: ")[1].split(",")[0]
    assert totals[0] - totals[1] == pytest.approx(float(logged), rel=0.01)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('mask_ratios=train_cfg["time_mask_ratios"]', "mask_ratios=[2, 3]"),
        ('train_cfg["mixup_type"] is not None', "True"),
    ],
)
def test_a_mask_or_mixup_with_settings_of_the_users_own_stays_aligned(old, new, loop):
    loop.edit(old, new)
    assert loop.run("--plugins", "copies,alike").output.count("views are alike") == 8


def test_a_shift_that_the_user_took_out_stays_out(loop):
    loop.edit('mels, labels = frame_shift(mels, labels, train_cfg["net_pooling"])', "pass")
    loop.edit("def train(", "def frame_shift(*_):\n    raise SystemExit(9)\n\n\ndef train(")
    assert len(loop.run("--plugins", "rct").steps) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('train_cfg["batch_sizes"]\n    ', "2, 2, 2\n    ", "did not read"),
        (
            'train_cfg["feat_ext"](wavs)',
            'train_cfg["feat_ext"].forward(wavs)',
            "did not pass the whole batch",
        ),
    ],
)
def test_an_edit_that_would_train_wrongly_is_refused(old, new, message, loop):
    source = loop.script.read_text()
    start = source.index("def train(")
    assert old in source[start:]
    loop.script.write_text(source[:start] + source[start:].replace(old, new, 1))
    assert message in loop.run("--plugins", "rct", expect=2).output


@pytest.mark.parametrize("scaled", ["{} / 4", 'torch.amp.GradScaler("cpu", 64).scale(0.5 * {})'])
def test_a_factor_on_the_whole_loss_is_on_the_plugins_losses_too(scaled, loop):
    loop.change(training={"n_epochs": 1})
    loop.edit("loss_total.backward()", f"({scaled.format('loss_total')}).backward()")
    plugged = loop.run("--plugins", "copies,loudness").steps
    by_hand = "(loss_total + 3 * strong_pred_stud.square().mean() + weak_pred_stud.mean())"
    loop.edit(scaled.format("loss_total"), scaled.format(by_hand))
    expected = loop.run("--plugins", "copies").steps
    torch.testing.assert_close(plugged[0]["gradients"], expected[0]["gradients"], atol=1e-5, rtol=1e-4)
