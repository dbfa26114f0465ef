"""From a traced step to what each plugin did to each clip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from desed_plugins.core.batch import Batch, Geometry
from desed_plugins.core.host import Host
from desed_plugins.core.views import Blend, Chain, Roll, RollEach, TargetMap, Union, View
from desed_plugins.experiments.preview.tracing import Call
from desed_plugins.ops.backgrounds import Segments
from desed_plugins.plugins.bds import BackgroundDomainSwitch
from desed_plugins.plugins.random_warp import RandomWarp

BACKGROUND, SWITCHED = "background", "switched"


@dataclass(frozen=True)
class Sound:
    """One clip at one point of the step."""

    audio: Tensor
    """(samples,)"""
    mel: Tensor
    """(mel bands, input frames) amplitudes."""
    labels: Tensor
    """(classes, label frames)"""
    is_audible: bool
    """Whether `audio` has all that the mel has."""
    marks: dict[str, Tensor] = field(default_factory=dict)
    """(input frames,) flags, by what they mark."""

    def equals(self, other: "Sound") -> bool:
        return (
            _same(self.audio, other.audio) and _same(self.mel, other.mel) and _same(self.labels, other.labels)
        )


@dataclass(frozen=True)
class Change:
    plugin: str
    clip: int
    before: Sound
    after: Sound | None
    """None where the plugin only looked for backgrounds."""
    remarks: tuple[str, ...] = ()

    @property
    def plays_after(self) -> bool:
        """Unchanged audio must not pass for the result."""
        return self.after is not None and not _same(self.before.audio, self.after.audio)

    @property
    def keeps_mel(self) -> bool:
        return self.after is None or _same(self.before.mel, self.after.mel)


def sounds_in(batch: Batch, host: Host) -> list[Sound]:
    heard = host.mel(batch.audio)
    mels = heard if batch.features is None else batch.features
    rows = zip(batch.audio, mels, batch.labels, heard, strict=True)
    return [Sound(audio, mel, labels, _same(mel, of_audio)) for audio, mel, labels, of_audio in rows]


def changes_in(calls: Sequence[Call], names: Sequence[str]) -> list[Change]:
    """`names` are the clips', for the remarks."""
    changes: list[Change] = []
    for call in calls:
        if call.hook == "make_views":
            changes += _views(call, names)
        elif not isinstance(call.plugin, BackgroundDomainSwitch):
            changes += _edits(call)
        elif call.step.views_follow == (call.hook == "edit_audio"):
            changes += _switches(call, call.plugin, names)
    return changes


def _edits(call: Call) -> list[Change]:
    """A clip's first changed row, which is the clip itself unless the plugin changes only views."""
    by_clip: dict[int, Change] = {}
    host = call.step.host
    for clip, before, after in zip(
        call.clips, sounds_in(call.before, host), sounds_in(call.after, host), strict=True
    ):
        if not before.equals(after):
            by_clip.setdefault(clip, Change(call.name, clip, before, after))
    return list(by_clip.values())


def _views(call: Call, names: Sequence[str]) -> Iterator[Change]:
    host = call.step.host
    originals = sounds_in(call.before, host)
    for view in call.views:
        group, mel = view.group, host.mel(view.audio)
        for edit in view.feature_edits:
            mel = edit(mel)
        made = Batch(view.audio, view.labels(call.before), call.before.real[group.rows], (), mel)
        warps = _warps(call, view)
        for row, after in enumerate(sounds_in(made, host)):
            if not (before := originals[group.start + row]).equals(after):
                moves = _moves(view.target_map, row, names[group.rows], host.geometry)
                remarks = ("A view, which is trained on beside the clip.", *warps, *moves)
                yield Change(call.name, group.start + row, before, after, remarks)


def _warps(call: Call, view: View) -> list[str]:
    """A view does not say what made it, so the draws are made again. Call it for each view in turn."""
    if not isinstance(call.plugin, RandomWarp):
        return []
    _, magnitudes = call.plugin.warped(View.of(call.before, view.group), call.step)
    return [f"{method} of magnitude {magnitude}." for method, magnitude in magnitudes.items()]


def _moves(target_map: TargetMap, row: int, names: Sequence[str], geometry: Geometry) -> list[str]:
    labelled_s = geometry.n_labelled_samples / geometry.sample_rate
    match target_map:
        case Chain(first, second):
            return _moves(first, row, names, geometry) + _moves(second, row, names, geometry)
        case Union(sources):
            return [f"The sum of {' + '.join(names[source] for source in sources[row])}."]
        case Blend(partners, share):
            return [f"{share:.1%} of this clip and {1 - share:.1%} of {names[int(partners[row])]}."]
        case Roll(fraction):
            return [f"Rolled by {fraction * labelled_s:+.2f} s."]
        case RollEach(fractions):
            return [f"Rolled by {fractions[row] * labelled_s:+.2f} s."]
    return []


def _switches(call: Call, bds: BackgroundDomainSwitch, names: Sequence[str]) -> Iterator[Change]:
    """The batch does not say what was background, so the plugin is asked again, with the same draws."""
    host = call.step.host
    segments = bds.segments(call.before, call.step)
    sources = bds.source_map(segments, call.before, call.step)
    is_switched = sources != torch.arange(sources.numel()).view_as(sources)
    waveforms = bds.switched_audio(call.before.audio, sources, host.geometry)
    pairs = zip(sounds_in(call.before, host), sounds_in(call.after, host), strict=True)
    for clip, (before, after) in enumerate(pairs):
        before = replace(before, marks={BACKGROUND: segments.length[clip] > 0})
        if before.equals(after):
            yield Change(call.name, clip, before, None)
            continue
        remarks = _donors(segments, sources, is_switched, clip, names, host.geometry)
        after = replace(after, marks={SWITCHED: is_switched[clip]})
        if call.hook == "edit_features":
            remarks.append("Training switches only the mel. You hear the same switch made on the waveform.")
            after = replace(after, audio=waveforms[clip], is_audible=before.is_audible)
        yield Change(call.name, clip, before, after, tuple(remarks))


def _donors(
    segments: Segments,
    sources: Tensor,
    is_switched: Tensor,
    clip: int,
    names: Sequence[str],
    geometry: Geometry,
) -> list[str]:
    frame_s, lines = geometry.hop_length / geometry.sample_rate, []
    for start in segments.start[clip][is_switched[clip]].unique().tolist():
        stop = start + int(segments.length[clip, start])
        donor, frame = divmod(int(sources[clip, start]), sources.shape[1])
        stretch = f"{start * frame_s:.2f} to {stop * frame_s:.2f} s"
        lines.append(f"{stretch} is from {names[donor]} at {frame * frame_s:.2f} s.")
    return lines


def _same(one: Tensor, other: Tensor) -> bool:
    """But for rounding, as when a lone clip is blended with itself."""
    return torch.equal(one, other) or torch.allclose(one, other, rtol=1e-4, atol=1e-7)
