"""Each shim, with a use that fails without it."""

import io
import logging
import multiprocessing
import sys
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import codecarbon
import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import torchmetrics
from codecarbon.core.units import Energy

from desed_plugins.data.tables import EVENT_COLUMNS
from desed_plugins.hosts.compat import lightning, packages, scorers, shims, steps
from desed_plugins.hosts.fixes import Ledger

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
USES = {}


def use_of(*names):
    return lambda function: USES.update(dict.fromkeys(names, function)) or function


@contextmanager
def applied(*shims):
    with ExitStack() as stack:
        ledger = Ledger()
        ledger.apply(stack, shims)
        yield ledger.names


@use_of("offline_energy_tracking")
def _():
    # Only looked at: building the online tracker would contact other hosts.
    assert "OfflineEmissionsTracker" in [base.__name__ for base in codecarbon.EmissionsTracker.__mro__]


@use_of("cuda_calls_on_cpu")
def _():
    torch.cuda.set_device("cuda:0" if torch.cuda.is_available() else "cpu")
    assert (torch.cuda.current_device(), torch.ones(1).cuda().item()) == (0, 1)


@use_of("compute_on_step")
def _():
    assert (
        torchmetrics.classification.MultilabelF1Score(2, compute_on_step=False)(torch.eye(2), torch.eye(2))
        == 1
    )


@use_of("forked_workers")
def _():
    assert multiprocessing.get_context().get_start_method() == "fork"


@use_of("dcase_util_without_pkg_resources")
def _():
    assert (
        import_module("dcase_util.data").DecisionEncoder().find_contiguous_regions(np.array([0, 1])).size == 2
    )


@use_of("asteroid_scheduler")
def _():
    class Halving(import_module("asteroid.engine.schedulers").BaseScheduler):
        def _get_lr(self):
            return 0.5**self.step_num

    first, second = (Halving(SimpleNamespace(param_groups=[{}])) for _ in range(2))
    first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    assert (first.optimizer.param_groups, second.optimizer.param_groups) == ([{"lr": 0.5}], [{"lr": 0.25}])


@use_of("dataframe_append")
def _():
    assert pd.DataFrame({"a": [1]}).append(pd.DataFrame({"a": [2]}), ignore_index=True).a.to_dict() == {
        0: 1,
        1: 2,
    }


@use_of("energy_kwh")
def _():
    assert Energy.from_energy(2).kwh == 2


@use_of("torchaudio_through_soundfile")
def _():
    torchaudio, file, audio = import_module("torchaudio"), io.BytesIO(), torch.rand(2, 100)
    file.name = "a.wav"
    torchaudio.save(file, audio, 8000)
    file.seek(0)
    torch.testing.assert_close(torchaudio.load(file), (audio, 8000), atol=0, rtol=0)


@use_of("librosa_positional_rates")
def _():
    assert len(import_module("librosa").resample(np.zeros(441), 44100, 16000)) == 160


@use_of("torchaudio_backends")
def _():
    assert import_module("torchaudio").list_audio_backends()
    import_module("torchaudio.backend.no_backend")


@use_of("lightning_without_tips")
def _():
    logger = logging.getLogger("pytorch_lightning.utilities.rank_zero")
    with mock.patch.object(logger, "callHandlers") as shown, mock.patch.object(logger, "isEnabledFor"):
        pl.Trainer(logger=False)
    said = [call.args[0].getMessage() for call in shown.call_args_list]
    assert said
    assert not any("Tip" in it for it in said)


@use_of("sed_scores_eval_before_2024")
def _():
    library = import_module("sed_scores_eval")
    make_table = import_module("sed_scores_eval.utils.scores").create_score_dataframe
    scores = {"a": make_table(np.array([[0.9, 0.1], [0.1, 0.8]]), np.arange(3.0), ["x", "y"])}
    arguments = scores, {"a": [(0, 1, "x"), (1, 2, "y")]}, {"a": 2}
    criteria = {
        "dtc_threshold": 0.7,
        "gtc_threshold": 0.7,
        "cttc_threshold": None,
        "alpha_ct": 0,
        "alpha_st": 1,
    }
    with applied(scorers.sed_scores_eval_writable_arrays):
        psds, curve, _curves, *_ = library.intersection_based.psds(*arguments, **criteria)
        _, by_class, _, _ = library.intersection_based.psds(*arguments, **criteria)
    assert (psds, by_class) == (1, {"x": 1, "y": 1})
    plot = {"unit_of_time": "hour", "max_efpr": 100, "psds": psds, "filename": io.BytesIO()}
    library.utils.visualization.plot_psd_roc(curve, **criteria, **plot)


@use_of("trainer_arguments")
def _():
    trainer = pl.Trainer(
        gpus=0, distributed_backend=None, flush_logs_every_n_steps=1, amp_backend="native", **QUIET
    )
    assert trainer.strategy.root_device.type == "cpu"


@use_of("assignable_hparams")
def _():
    module = pl.LightningModule()
    module.hparams = {"a": 1}
    assert module.hparams["a"] == 1


@use_of("multilabel_f1")
def _():
    scores, tags = torch.tensor([[0.9, 0.1], [0.8, 0.7], [0.2, 0.6]]), torch.tensor([[1, 0], [1, 0], [1, 1]])
    f_beta = torchmetrics.classification.f_beta
    for old in (pl.metrics.classification.F1, f_beta.F1, f_beta.F1Score, torchmetrics.F1Score):
        assert old(2, average="macro", compute_on_step=False)(scores, tags) == pytest.approx(
            (4 / 5 + 2 / 3) / 2
        )


def perfect_psds():
    events = pd.DataFrame([["x", 0.0, 1.0, "a"], ["x", 2.0, 3.0, "b"]], columns=EVENT_COLUMNS)
    durations = pd.DataFrame({"filename": ["x"], "duration": [10.0]})
    scorer = import_module("psds_eval").PSDSEval(ground_truth=events, metadata=durations)
    scorer.add_operating_point(events)
    return scorer.psds(max_efpr=100)


@use_of("psds_eval_fillna")
def _():
    with applied(scorers.psds_eval_array_to_int):
        assert perfect_psds().value == 1


@use_of("psds_eval_array_to_int")
def _():
    with applied(scorers.psds_eval_fillna):
        assert perfect_psds().value == 1


@use_of("psds_eval_without_windows")
def _():
    pyplot = import_module("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    pyplot.close("all")
    with applied(scorers.psds_eval_fillna, scorers.psds_eval_array_to_int):
        import_module("psds_eval").plot_psd_roc(perfect_psds())
    assert pyplot.get_fignums() == []


@use_of("sed_scores_eval_writable_arrays")
def _():
    library = import_module("sed_scores_eval")
    scores = library.base_modules.scores.create_score_dataframe(np.eye(2), np.arange(3.0), ["a", "b"])
    truth = {"x": [[0.0, 1.0, "a"], [1.0, 2.0, "b"]]}
    options = {"dtc_threshold": 0.7, "gtc_threshold": 0.7, "num_jobs": 1}
    assert library.intersection_based.psds({"x": scores}, truth, {"x": 2}, **options)[0] == 1


@use_of("allowed_checkpoint_types")
def _():
    file = io.BytesIO()
    torch.save({"lr": np.float64(0.5)}, file)
    assert torch.load(io.BytesIO(file.getvalue())) == {"lr": 0.5}


@use_of("gpu_checkpoints_on_cpu")
def _():
    file = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save(torch.ones(1), file)
    assert torch.load(io.BytesIO(file.getvalue())) == 1


@pytest.mark.parametrize("shim", shims.LIBRARY_SHIMS, ids=lambda shim: shim.__name__)
def test_each_library_shim_is_needed_works_and_comes_off(shim, request):
    use = USES[shim.__name__]
    if shim is packages.forked_workers:
        # The default from Python 3.14 on.
        multiprocessing.set_start_method("forkserver", force=True)
        request.addfinalizer(lambda: multiprocessing.set_start_method(None, force=True))
    if shim is scorers.sed_scores_eval_writable_arrays:
        with applied(packages.dcase_util_without_pkg_resources):
            pass
    forget_dcase_util = shim is packages.dcase_util_without_pkg_resources

    def fails():
        for name in [name for name in sys.modules if forget_dcase_util and name.startswith("dcase_util")]:
            del sys.modules[name]
        with suppress(Exception):
            use()
            return False
        return True

    failed_before = fails()
    with applied(shim) as names:
        if not names:
            pytest.skip("the installed versions do not need it")
        use()
    assert failed_before
    assert fails()


@pytest.mark.parametrize(
    ("gpus", "of_2021", "devices"),
    [
        ("0", True, [0]),
        ("1", True, [1]),
        ("0", False, None),
        ("1", False, 1),
        ("0,", False, [0]),
        (None, False, None),
    ],
)
def test_gpus_means_what_it_meant_to_the_recipes_lightning(gpus, of_2021, devices, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    expected = {"accelerator": "gpu", "devices": devices} if devices else {"accelerator": "cpu", "devices": 1}
    assert lightning._devices(gpus, text_is_index=of_2021) == expected


class Current(pl.LightningModule):
    """Trains as it is. Each subclass has one thing of the hosts' that does not."""

    extra_items = ()
    precision = "32-true"

    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(1, 1)
        self.seen = []

    def training_step(self, batch, index):
        inputs, _ = batch
        return self.dense(inputs).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def train_dataloader(self):
        return torch.utils.data.DataLoader([(torch.ones(1), 0, *self.extra_items)] * 2)

    def check(self):
        assert self.trainer.global_step == 4


class EpochEnd(Current):
    def training_epoch_end(self, outputs):
        self.seen.append(len(outputs))

    def check(self):
        assert self.seen == [2, 2]


class OwnScheduler(Current):
    def configure_optimizers(self):
        self.scheduler = packages._StepScheduler(super().configure_optimizers())
        self.scheduler._get_lr = lambda: 0.1
        return [self.scheduler.optimizer], [{"scheduler": self.scheduler, "interval": "step"}]

    def check(self):
        assert self.scheduler.step_num == 4


class OldSchedulerHook(OwnScheduler):
    def lr_scheduler_step(self, scheduler, optimizer_idx, metric):
        scheduler.step()


class Masked(Current):
    extra_items = (torch.ones(3, dtype=torch.bool),)


class Mixed(Current):
    precision = "bf16-mixed"

    def on_train_batch_end(self, outputs, batch, index):
        outputs["loss"].numpy()


@pytest.mark.parametrize(
    ("shim", "module_class"),
    [
        (steps.epoch_end_hooks, EpochEnd),
        (steps.scheduler_step, OwnScheduler),
        (steps.scheduler_step, OldSchedulerHook),
        (steps.unexpected_class_mask, Masked),
        (steps.full_precision_ends, Mixed),
    ],
)
def test_each_module_shim_is_needed_and_works(shim, module_class):
    def fit():
        module = module_class()
        pl.Trainer(max_epochs=2, accelerator="cpu", precision=module.precision, **QUIET).fit(module)
        module.check()

    with shims.module_shims(Ledger(), [shim]):
        fit()
    with pytest.raises(Exception, match=r"removed in v2|LRScheduler API|positional argument|unpack|BFloat16"):
        fit()
