"""Puts the stand-ins wherever a host has bound the stock functions."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from desed_plugins.hosts.fixes import Patches, Skipped, rebound
from desed_plugins.hosts.namespaces import modules_under
from desed_plugins.hosts.stand_ins import decoding
from desed_plugins.hosts.stand_ins.psd_roc import with_fast_psd_roc
from desed_plugins.hosts.stand_ins.psds_scorer import with_fast_scorer
from desed_plugins.hosts.stand_ins.sed_eval_metrics import compute_sed_eval_metrics
from desed_plugins.hosts.stand_ins.stock import NotCovered, version_of

Function = Callable[..., Any]

STAND_INS: dict[str, Function | dict[str, Function]] = {
    "batched_decode_preds": {
        "2021": decoding.decode_2021,
        "2023": decoding.decode_2023,
        "2024": decoding.decode_2024,
    },
    "decode_pred_batch": decoding.decode_fdy,
    "compute_per_intersection_macro_f1": with_fast_scorer,
    "compute_psds_from_operating_points": with_fast_scorer,
    "compute_psds_from_scores": with_fast_psd_roc,
    "compute_sed_eval_metrics": compute_sed_eval_metrics,
}
"""For each of the hosts' functions its stand-in, or one for each of its versions."""


def fast_scoring(root: Path) -> Patches:
    """The host's decoding and scoring are vectorised, and give the same figures and files.

    Apply it once the modules under `root` are imported. Applied again, it reaches those imported since.
    """
    namespaces = list(modules_under(root))
    stand_ins: dict[Function, Function] = {}
    for name, stand_in in STAND_INS.items():
        for function in [it[name] for it in namespaces if callable(it.get(name))]:
            if version := version_of(function, name):
                stand_ins[function] = _standing_in(
                    function, stand_in[version] if isinstance(stand_in, dict) else stand_in
                )
            elif not hasattr(function, "stands_in"):
                yield Skipped(
                    f"fast_scoring of {name}", "it is edited, or calls edited code, and so runs slower"
                )
    # By identity, which also finds the bindings of `import ... as ...`.
    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if inspect.isfunction(value) and value in stand_ins:
                yield rebound(namespace, **{name: stand_ins[value]})


def _standing_in(original: Function, stand_in: Function) -> Function:
    signature = inspect.signature(original)

    @wraps(original)
    def fast(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        try:
            return stand_in(original, **call.arguments)
        except NotCovered:
            pass
        return original(*args, **kwargs)

    vars(fast)["stands_in"] = True
    return fast
