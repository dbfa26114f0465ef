"""What a host has left in the folder of one step, over all its attempts."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from desed_plugins.core.record import RECORD_FORMAT, RECORD_NAME
from desed_plugins.errors import UserError
from desed_plugins.files import read_versioned
from desed_plugins.hosts.checkpoint_files import LAST
from desed_plugins.hosts.fdy_sed.checkpoint import BEST_WEIGHTS

LOG_DIR = "attempts"
VALIDATION_LOSS = "val/synth/student/loss_strong"


@dataclass(frozen=True)
class StepFolder:
    path: Path

    @property
    def attempts(self) -> list[Path]:
        """Oldest first. Lightning numbers folders inside the one that it is given, and FDY-SED beside it."""
        patterns = (f"{LOG_DIR}/*/{RECORD_NAME}", f"{LOG_DIR}_iter_*/{RECORD_NAME}")
        return sorted((it.parent for pattern in patterns for it in self.path.glob(pattern)), key=_numbers)

    @property
    def records(self) -> list[dict[str, Any]]:
        """FDY-SED resumes in the folder that it had, which then holds several."""
        paths = (path for attempt in self.attempts for path in attempt.glob("desed_plugins*.json"))
        return [read_versioned(path, RECORD_FORMAT) for path in paths]

    @property
    def is_trained(self) -> bool:
        return any(record["status"] in ("trained", "finished") for record in self.records)

    def newest(self, pattern: str) -> Path | None:
        """A best model is followed only by its copy or by a better one, so the newest is the best."""
        found = [it for attempt in self.attempts for it in sorted(attempt.glob(pattern), key=_numbers)]
        return found[-1] if found else None

    def checkpoint(self, epoch: str) -> Path:
        patterns = [LAST] if epoch == "last" else ["epoch=*.ckpt", BEST_WEIGHTS["student"]]
        if not (found := next(filter(None, map(self.newest, patterns)), None)):
            raise UserError(
                f"The {epoch} checkpoint is gone from {self.path}. Delete that folder to retrain."
            )
        return found

    def detections(self, model: str) -> Path:
        """The folder in which the last attempt has a table for each threshold."""
        attempt = self.attempts[-1]
        tables = sorted(attempt.glob(f"**/*{model}/**/predictions_th_*.tsv"))
        if not tables:
            raise UserError(f"The host wrote no detections of the {model} to {attempt}.")
        return tables[0].parent

    def scores(self, model: str, name: str) -> Path:
        return self.attempts[-1] / "scores" / model / name

    def validation_loss(self) -> dict[int, float]:
        """Empty for FDY-SED, which computes none."""
        return {epoch + 1: loss for attempt in self.attempts for epoch, loss in _logged_losses(attempt)}


def _numbers(path: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", path.name)))


def _logged_losses(attempt: Path) -> list[tuple[int, float]]:
    if (path := attempt / "metrics.csv").exists() and path.stat().st_size:
        table = pd.read_csv(path).reindex(columns=["epoch", VALIDATION_LOSS]).dropna()
        return list(zip(table.epoch.astype(int), table[VALIDATION_LOSS], strict=True))
    if not any(attempt.glob("events.out.tfevents.*")):
        return []
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    log = EventAccumulator(str(attempt), size_guidance={"scalars": 0}).Reload()
    if VALIDATION_LOSS not in log.Tags()["scalars"]:
        return []
    # The test stage logs an epoch too, at a step that follows all others.
    epochs = {event.step: int(event.value) for event in log.Scalars("epoch")}
    return [(epochs[event.step], event.value) for event in log.Scalars(VALIDATION_LOSS)]
