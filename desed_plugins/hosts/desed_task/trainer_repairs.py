"""Repairs of what DESED_task saves and reports, for the length of one `fit` or `test`."""

import sys
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only

from desed_plugins.files import new_folder
from desed_plugins.hosts.fixes import DONE, Fix, Patches, replace, require_parameters, wrap
from desed_plugins.hosts.trainer_calls import TrainerCall
from desed_plugins.ops.streams import borrowed_streams

THRESHOLD_FREE_PSDS = "compute_psds_from_scores"


def runs_kept_apart() -> Patches:
    """Runs that start at the same moment get different version folders."""

    def next_version(original: Any, logger: Any) -> int:
        if getattr(rank_zero_only, "rank", 0) or "://" in logger.save_dir:
            return original(logger)
        folder = new_folder(
            Path(logger.save_dir, logger.name, f"version_{n}") for n in count(original(logger))
        )
        return int(folder.name.removeprefix("version_"))

    for kind in (CSVLogger, TensorBoardLogger):
        yield wrap(kind, "_get_next_version", next_version)


def results_in_log_dir(call: TrainerCall) -> Patches:
    """Testing a checkpoint writes to a new version folder under --log_dir."""
    logger, log_dir = call.trainer.logger, call.module.hparams.get("log_dir")
    if log_dir and isinstance(logger, TensorBoardLogger | CSVLogger) and logger.name == "lightning_logs":
        call.trainer.logger = type(logger)(Path(log_dir).parent, Path(log_dir).name)
        yield DONE


def results_kept_apart(call: TrainerCall) -> Patches:
    """Test results go to the run's own version folder, not over those of the run before."""
    if "exp_dir" in vars(call.module) and call.module.exp_dir != call.trainer.log_dir:
        yield replace(call.module, "exp_dir", call.trainer.log_dir)


def teacher_files_hold_teacher(call: TrainerCall) -> Patches:
    """The teacher's threshold files get the teacher's predictions, not the student's."""
    module = call.module

    def on_test_epoch_end(original: Any) -> None:
        original()
        folder = Path(call.trainer.log_dir, "metrics_test", "teacher")
        for threshold, predictions in getattr(module, "test_psds_buffer_teacher", {}).items():
            if (path := folder / f"predictions_th_{threshold:.2f}.tsv").exists():
                predictions.to_csv(path, sep="\t", index=False)

    if getattr(module, "evaluation", False) and not _threshold_free_recipes(module):
        yield wrap(module, "on_test_epoch_end", on_test_epoch_end)


def false_alarms_count_threshold_free(call: TrainerCall) -> Patches:
    """The threshold-free PSDS covers the clips without events too."""

    def psds(
        original: Any, scores: Any, ground_truth_file: Any, durations_file: Any, *args: Any, **options: Any
    ) -> Any:
        ground_truth, durations = ground_truth_file, durations_file
        if isinstance(ground_truth, dict) and isinstance(durations, dict):
            table = call.module.hparams["data"].get("test_dur" if call.trainer.testing else "synth_val_dur")
            is_there = table and Path(table).exists()
            listed = sys.modules["sed_scores_eval"].io.read_audio_durations(table) if is_there else {}
            columns, whole = next(iter(scores.values())).columns, _unfiltered(scores, call.module)
            eventless = [clip for clip in listed if clip in whole and clip not in ground_truth]
            scores = scores | {clip: whole[clip][columns] for clip in eventless}
            ground_truth = ground_truth | {clip: [] for clip in eventless}
            durations = durations | {clip: listed[clip] for clip in eventless}
        return original(scores, ground_truth, durations, *args, **options)

    for recipe in _threshold_free_recipes(call.module):
        require_parameters(
            getattr(recipe, THRESHOLD_FREE_PSDS), "scores", "ground_truth_file", "durations_file"
        )
        yield wrap(recipe, THRESHOLD_FREE_PSDS, psds)


def one_mixup_for_all_inputs(call: TrainerCall) -> Patches:
    """Mixup gives the mel and the embeddings the same partners and shares, and mixes the labels once."""

    def mixup(original: Any, features: Any, embeddings: Any, labels: Any, *rows: Any, **options: Any) -> Any:
        if embeddings is not None:
            with borrowed_streams():
                embeddings, _, _ = original(embeddings, None, labels.clone(), *rows, **options)
        features, _, labels = original(features, None, labels, *rows, **options)
        return features, embeddings, labels

    if call.stage == "fit" and hasattr(call.module, "apply_mixup"):
        require_parameters(
            call.module.apply_mixup, "features", "embeddings", "labels", "start_indx", "stop_indx"
        )
        yield wrap(call.module, "apply_mixup", mixup)


def _threshold_free_recipes(module: Any) -> list[ModuleType]:
    """The Python modules of its classes that score frames without thresholds, as 2023 and 2024 do."""
    homes = {sys.modules.get(owner.__module__) for owner in type(module).__mro__}
    return [home for home in homes if home and THRESHOLD_FREE_PSDS in vars(home)]


def _unfiltered(scores: dict[str, Any], module: Any) -> dict[str, Any]:
    """The buffer that `scores` were taken from: the 2024 recipe passes on only the clips with events."""
    buffers = [buffer for name, buffer in vars(module).items() if "_buffer_sed_scores_eval_" in name]
    for buffer in buffers:
        if all(
            clip in buffer and buffer[clip][table.columns].equals(table) for clip, table in scores.items()
        ):
            return buffer
    return scores


TRAINER_REPAIRS: tuple[Fix, ...] = (
    results_in_log_dir,
    results_kept_apart,
    teacher_files_hold_teacher,
    false_alarms_count_threshold_free,
    one_mixup_for_all_inputs,
)
