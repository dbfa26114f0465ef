"""Repairs of how FDY-SED reads clips and decodes scores."""

import inspect
from typing import Any

import pandas as pd
import soundfile

from desed_plugins.data.audio import resample
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fixes import DoesNotFit, Fix, Patches, wrap
from desed_plugins.hosts.weak_tags import drop_empty_tags


def decoding_keeps_scores(code: ScriptCode) -> Patches:
    """Decoding on a CPU no longer overwrites the scores that the next threshold needs."""

    def decode(original: Any, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(original).bind(*args, **kwargs)
        frames, thresholds = next(iter(call.arguments)), list(call.arguments["thresholds"])
        # Within one call, going upwards masks only what the later thresholds would mask too.
        call.arguments.update({frames: call.arguments[frames].clone(), "thresholds": sorted(thresholds)})
        tables = original(*call.args, **call.kwargs)
        return (
            {threshold: tables[threshold] for threshold in thresholds} if isinstance(tables, dict) else tables
        )

    if function := code.get("decode_pred_batch"):
        if "thresholds" not in inspect.signature(function).parameters:
            raise DoesNotFit("decode_pred_batch takes other arguments")
        yield code.wrapped("decode_pred_batch", decode)


def audio_at_config_rate(code: ScriptCode) -> Patches:
    """Audio at another sample rate is resampled as it is read, not taken to be at feature.sr."""

    def load(original: Any, *args: Any, **kwargs: Any) -> Any:
        wanted = inspect.signature(original).bind(*args, **kwargs).arguments["encoder"].sr

        def read(original_read: Any, *args: Any, **kwargs: Any) -> Any:
            samples, rate = original_read(*args, **kwargs)
            return resample(samples, rate, wanted), wanted

        with wrap(soundfile, "read", read):
            return original(*args, **kwargs)

    functions = {
        name: it for names in code.namespaces for name, it in names.items() if inspect.isfunction(it)
    }
    for name, function in functions.items():
        # The function that reads one clip with soundfile, and knows the rate.
        if "read" in function.__code__.co_names and "encoder" in inspect.signature(function).parameters:
            yield code.wrapped(name, load)


def weak_clips_without_tags(code: ScriptCode) -> Patches:
    """A weakly labelled clip may have no tag."""

    def init(original: Any, *args: Any, **kwargs: Any) -> None:
        original(
            *(it.fillna({"event_labels": ""}) if isinstance(it, pd.DataFrame) else it for it in args),
            **kwargs,
        )
        drop_empty_tags(args[0])

    if dataset := code.get("WeaklyLabeledDataset"):
        yield wrap(dataset, "__init__", init)


REPAIRS: tuple[Fix, ...] = (decoding_keeps_scores, audio_at_config_rate, weak_clips_without_tags)
