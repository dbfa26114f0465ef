"""All the shims, in the order in which they are applied."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from desed_plugins.hosts.compat import audio, checkpoints, cuda, lightning, packages, scorers, steps
from desed_plugins.hosts.energy import offline_energy_tracking
from desed_plugins.hosts.fixes import Fix, Ledger, Patch
from desed_plugins.hosts.trainer_calls import TrainerCall, around_trainer_calls

LIBRARY_SHIMS: tuple[Fix, ...] = (
    # Here as well as among the repairs, so that no way of running a host goes without it.
    offline_energy_tracking,
    packages.forked_workers,
    packages.dcase_util_without_pkg_resources,
    packages.asteroid_scheduler,
    packages.dataframe_append,
    cuda.cuda_calls_on_cpu,
    packages.energy_kwh,
    audio.torchaudio_through_soundfile,
    audio.torchaudio_backends,
    audio.librosa_positional_rates,
    lightning.trainer_arguments,
    lightning.lightning_without_tips,
    lightning.assignable_hparams,
    lightning.multilabel_f1,
    lightning.compute_on_step,
    scorers.psds_eval_fillna,
    scorers.psds_eval_array_to_int,
    scorers.psds_eval_without_windows,
    scorers.sed_scores_eval_writable_arrays,
    scorers.sed_scores_eval_before_2024,
    checkpoints.allowed_checkpoint_types,
    checkpoints.gpu_checkpoints_on_cpu,
)
MODULE_SHIMS: tuple[Fix, ...] = (
    steps.epoch_end_hooks,
    steps.scheduler_step,
    steps.unexpected_class_mask,
    steps.full_precision_ends,
)


@contextmanager
def shimmed(ledger: Ledger) -> Iterator[None]:
    """All shims, for a host whose checkout is already importable."""
    with ExitStack() as stack:
        ledger.apply(stack, LIBRARY_SHIMS)
        stack.enter_context(module_shims(ledger, MODULE_SHIMS))
        yield


def module_shims(ledger: Ledger, shims: Sequence[Fix]) -> Patch:
    """Apply `shims` to the module of each `fit` and `test`."""

    @contextmanager
    def applied(call: TrainerCall) -> Iterator[None]:
        with ExitStack() as stack:
            ledger.apply(stack, shims, call)
            yield

    return around_trainer_calls(applied)
