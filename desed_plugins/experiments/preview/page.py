"""The page, and the pictures and audio that it holds, as files beside it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from desed_plugins.core.batch import Geometry, Supervision
from desed_plugins.data.audio import write_pcm16
from desed_plugins.experiments.preview.changes import BACKGROUND, Change, Sound
from desed_plugins.experiments.preview.drawing import draw_sounds, labels_in_words
from desed_plugins.experiments.preview.material import SUPERVISION, Material
from desed_plugins.experiments.templating import template

PAGE = "index.html"
HIGHEST_SAMPLE = 1 - 2**-15
KINDS = {
    "synth": "Synthetic, with strong labels",
    "strong": "Real, with strong labels",
    "test": "From the test set, in place of a real training clip",
    "weak": "Real, with weak labels",
    "unlabeled": "Real, unlabelled",
}
ONLY_ON_THE_MEL = "This change is only on the mel, so there is nothing new to hear."
ONLY_THE_LABELS = "Only the labels change."
PARTLY_ON_THE_MEL = "The audio lacks what was changed on the mel."


@dataclass(frozen=True)
class _Side:
    title: str
    labels: str
    audio: Path | None
    remark: str


@dataclass(frozen=True)
class _Picture:
    title: str
    path: Path
    sides: list[_Side]
    remarks: Sequence[str]


def write_page(
    folder: Path,
    material: Material,
    originals: Sequence[Sound],
    changes: Sequence[Change],
    outcomes: Mapping[str, str],
    notes: Sequence[str],
) -> None:
    sounds = [*originals, *(it for change in changes for it in (change.before, change.after) if it)]
    # One gain for all, so that levels can be compared and a mix is still the sum of its sources.
    gain = HIGHEST_SAMPLE / max(HIGHEST_SAMPLE, *(float(sound.audio.abs().max()) for sound in sounds))
    if gain < 1:
        notes = [
            *notes,
            f"All audio is scaled by {gain:.3f}, so that none clips. Training does not scale it.",
        ]

    clips = []
    splits = [split.name for split in material.splits for _ in split.files]
    for clip, (name, split) in enumerate(zip(material.names, splits, strict=True)):
        home = folder / _file_name(f"{clip + 1:02d}", Path(name).stem)
        files = _ClipFiles(home, SUPERVISION[split], material.classes, material.geometry, gain)
        own = [change for change in changes if change.clip == clip and _is_worth_showing(change)]
        pictures = [files.of_change(number, change) for number, change in enumerate(own, 1)]
        clips.append((name, KINDS[split], pictures or [files.of_unchanged(originals[clip])]))

    page = template(__package__, "preview.html").stream(clips=clips, outcomes=outcomes, notes=notes)
    page.dump(str(folder / PAGE), encoding="utf-8", errors="replace")


def _is_worth_showing(change: Change) -> bool:
    return change.after is not None or bool(change.before.marks[BACKGROUND].any())


@dataclass(frozen=True)
class _ClipFiles:
    folder: Path
    supervision: Supervision
    classes: Sequence[str]
    geometry: Geometry
    gain: float

    def of_unchanged(self, sound: Sound) -> _Picture:
        side = self._side("Original", sound, "original")
        return self._picture("No plugin changed it", "original", {"Original": sound}, [side], ())

    def of_change(self, number: int, change: Change) -> _Picture:
        stem, before, after = _file_name(str(number), change.plugin), change.before, change.after
        if after is None:
            side = self._side("Unchanged", before, stem)
            title = f"{change.plugin} found backgrounds"
            return self._picture(title, stem, {side.title: before}, [side], change.remarks)
        title = f"After {change.plugin}"
        if change.plays_after:
            second = self._side(title, after, f"{stem}-after")
        else:
            remark = ONLY_THE_LABELS if change.keeps_mel else ONLY_ON_THE_MEL
            second = _Side(title, labels_in_words(after, self.supervision, self.classes), None, remark)
        sides = [self._side("Before", before, f"{stem}-before"), second]
        return self._picture(change.plugin, stem, {"Before": before, title: after}, sides, change.remarks)

    def _side(self, title: str, sound: Sound, stem: str) -> _Side:
        path = self.folder / f"{stem}.wav"
        write_pcm16(path, self.gain * sound.audio.numpy(), self.geometry.sample_rate)
        labels = labels_in_words(sound, self.supervision, self.classes)
        return _Side(title, labels, path, "" if sound.is_audible else PARTLY_ON_THE_MEL)

    def _picture(
        self, title: str, stem: str, sounds: Mapping[str, Sound], sides: list[_Side], remarks: Sequence[str]
    ) -> _Picture:
        path = self.folder / f"{stem}.png"
        draw_sounds(sounds, self.supervision, self.classes, self.geometry, path)
        return _Picture(title, path, sides, remarks)


def _file_name(number: str, words: str) -> str:
    return f"{number}-{re.sub(r'[^A-Za-z0-9]+', '_', words)[:60]}"
