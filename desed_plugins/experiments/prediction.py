"""`predict`: from checkpoints and audio to a folder of scores and events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field

from desed_plugins.core.record import RunRecord
from desed_plugins.data.probing import AudioFile
from desed_plugins.errors import UserError
from desed_plugins.files import atomic_folder, check_space
from desed_plugins.hosts.energy import measured
from desed_plugins.inference.labelling import Labeller, Stretch
from desed_plugins.inference.outputs import Outputs
from desed_plugins.messages import progress_bar
from desed_plugins.settings import Settings

BYTES_PER_SCORE = 14


class Options(Settings):
    model: Literal["student", "teacher"] = "student"
    threshold: float = Field(0.5, ge=0, le=1)
    overlap: float = Field(0.25, ge=0, le=0.95)
    audacity: bool = False
    timeline: bool = False
    gpus: int | None = Field(None, ge=0, le=1)

    @property
    def device(self) -> str:
        if self.gpus and not torch.cuda.is_available():
            raise UserError("--gpus 1: there is no GPU.")
        return "cuda" if self.gpus != 0 and torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Prediction:
    record: RunRecord
    n_events: int
    failed: dict[str, str]
    """The errors of files whose damage showed only when they were decoded."""


def predict(labeller: Labeller, files: Mapping[str, AudioFile], out: Path, options: Options) -> Prediction:
    total_s = sum(file.duration_s for file in files.values())
    n_scores = 2 * (len(labeller.classes) + 2) * total_s / labeller.geometry.label_frame_s
    check_space(out, n_scores * BYTES_PER_SCORE)
    record = RunRecord(
        status="finished",
        host={"name": "predict", "checkpoints": [str(run.checkpoint.absolute()) for run in labeller.runs]},
        classes=labeller.classes,
        post_processing={options.model: {"options": labeller.post_processing.options}},
    )
    failed: dict[str, str] = {}
    with atomic_folder(out) as folder:
        outputs = Outputs(folder, labeller.classes, options.threshold, options.audacity, options.timeline)
        with measured(record, "evaluation"):
            stretches = _with_progress(labeller.label(files, options.overlap, failed), total_s)
            for name, own in groupby(stretches, lambda stretch: stretch.name):
                outputs.add(name, files[name].duration_s, own)
        if len(failed) == len(files):
            raise UserError("\n".join(failed.values()))
        n_events = outputs.finish()
        record.save(folder)
    return Prediction(record, n_events, failed)


def _with_progress(stretches: Iterator[Stretch], total_s: float) -> Iterator[Stretch]:
    layout = "{l_bar}{bar}| {n:.0f}/{total:.0f} s of audio [{elapsed}<{remaining}]"
    with progress_bar(total=total_s, bar_format=layout) as bar:
        for stretch in stretches:
            yield stretch
            bar.update(min(stretch.times_s[-1] - stretch.times_s[0], total_s - bar.n))
        bar.update(total_s - bar.n)
