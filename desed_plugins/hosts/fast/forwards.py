"""Quicker passes of single modules on a CPU. A call that one does not cover goes to the module's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from desed_plugins.ops.fused.recurrence import bidirectional_gru
from desed_plugins.ops.precision import product_type
from desed_plugins.ops.spectra import magnitudes, mel_bands


def quicker_forward(module: nn.Module) -> Callable[..., Any] | None:
    """For a module of one of these classes, or of a subclass. `partial` follows it into a `deepcopy`."""
    for ancestor in type(module).__mro__:
        if forward := FORWARDS.get((ancestor.__module__.partition(".")[0], ancestor.__name__)):
            return partial(forward, module)
    return None


def _gru(gru: nn.GRU, input: Any, hx: Tensor | None = None) -> Any:
    if hx is None and _is_plain_batch(input, n_axes=3) and gru.bidirectional and gru.batch_first and gru.bias:
        return bidirectional_gru(gru, input)
    return nn.GRU.forward(gru, input, hx)


def _spectrogram(module: Any, waveform: Tensor) -> Tensor:
    form = (module.power, module.pad, module.normalized, module.center, module.pad_mode, module.onesided)
    usual = form == (1, 0, False, True, "reflect", True) and module.win_length == module.n_fft
    # The square root has no gradient in silence, where `abs` has one.
    if usual and _is_plain_batch(waveform, n_axes=2) and not waveform.requires_grad:
        return magnitudes(waveform, module.window, module.hop_length)
    return type(module).forward(module, waveform)


def _mel_scale(module: Any, specgram: Tensor) -> Tensor:
    if _is_plain_batch(specgram, n_axes=3) and not module.fb.requires_grad:
        return mel_bands(specgram, module.fb)
    return type(module).forward(module, specgram)


def _is_plain_batch(x: Any, n_axes: int) -> bool:
    return isinstance(x, Tensor) and x.is_cpu and x.ndim == n_axes and product_type(x).itemsize > 2


# By name, since torchaudio need not be installed.
FORWARDS: dict[tuple[str, str], Callable[..., Any]] = {
    ("torch", "GRU"): _gru,
    ("torchaudio", "Spectrogram"): _spectrogram,
    ("torchaudio", "MelScale"): _mel_scale,
}
