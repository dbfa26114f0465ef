"""What a checkpoint of either kind of host says about its model, in one form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from desed_plugins.builtin.config import Features
from desed_plugins.core.batch import Geometry
from desed_plugins.data.classes import DESED_CLASSES, MAESTRO_CLASSES
from desed_plugins.data.host_configs import with_usual_sections
from desed_plugins.errors import UserError, check_format
from desed_plugins.hosts.checkpoint_files import LAST, read_checkpoint
from desed_plugins.hosts.fdy_sed.checkpoint import BEST_WEIGHTS, CHECKPOINT_FORMAT, NETWORKS, best_weights_in
from desed_plugins.hosts.stamp import STAMP_KEY, Stamp, readable_stamp
from desed_plugins.inference.answers import Answers
from desed_plugins.messages import say
from desed_plugins.settings import read_yaml

Weights = Mapping[str, Tensor]
STOCK_CLASSES = {len(it): it for it in (DESED_CLASSES, DESED_CLASSES + MAESTRO_CLASSES)}


@dataclass(frozen=True, kw_only=True)
class Stored:
    path: Path
    is_fdy_sed: bool
    weights: Weights
    stamp: Stamp
    """Empty for a checkpoint of a plain host."""
    stamped_weights: Weights | None
    """The student's, when the stamp's fingerprint was taken."""
    classes: list[str]
    geometry: Geometry
    feats: Features
    net: Mapping[str, Any]
    """In the host's own keys."""
    scaler: Mapping[str, Any]
    """The config's section, and a fitted scaler's `mean` and `mean_squared`."""
    median_frames: int | list[int]
    weak_decoding: int = 0
    """FDY-SED's `decode_weak_test`."""


def read_stored(path: Path, role: str, answers: Answers) -> Stored:
    content = read_checkpoint(path)
    keys = content.keys() if isinstance(content, dict) else set()
    if not (keys & {"state_dict", "fdy_sed_format"} or any(str(key).endswith(".weight") for key in keys)):
        raise UserError(f"{path} is not a checkpoint of DESED_task, FDY-SED or the embedded trainer.")
    try:
        return (_of_lightning if "state_dict" in content else _of_fdy_sed)(path, content, role, answers)
    except KeyError as missing:
        raise UserError(
            f"The config of {path} has no key {missing}. Is it the one it was trained with?"
        ) from None


def _of_lightning(path: Path, content: Mapping[str, Any], role: str, answers: Answers) -> Stored:
    config = content.get("hyper_parameters") or _asked_config(path, answers)
    stamp, data, net = readable_stamp(content.get(STAMP_KEY) or {}), config["data"], config["net"]

    roles = {it: f"sed_{it}" for it in NETWORKS} | stamp.get("roles", {})
    if roles[role] is None:
        raise UserError(f"{path} has no {role}.")

    def part(name: str) -> Weights:
        weights = content["state_dict"].items()
        return {key.removeprefix(f"{name}."): it for key, it in weights if key.startswith(f"{name}.")}

    return Stored(
        path=path,
        is_fdy_sed=False,
        weights=part(roles[role]),
        stamp=stamp,
        stamped_weights=part(roles["student"]),
        classes=_classes(
            path, stamp, config, len(stamp.get("classes", ())) or int(np.sum(net["nclass"])), answers
        ),
        geometry=Geometry.of(data["fs"], {**data, **config["feats"]}),
        feats=Features.of_host(config["feats"], str(path)),
        net=net,
        scaler={**config["scaler"], **part("scaler")},
        median_frames=net.get("median_filter") or config["training"]["median_window"],
        weak_decoding=_weak_decoding(config["training"]),
    )


def _of_fdy_sed(path: Path, content: Mapping[str, Any], role: str, answers: Answers) -> Stored:
    """Its best weights are bare. The config and the stamp are in the files beside them."""
    last: Mapping[str, Any] = {}
    weights = content
    if "fdy_sed_format" in content:
        last, weights = content, content[NETWORKS[role]]
    elif path in (best := {it: best_weights_in(path.parent, it) for it in NETWORKS}).values():
        last = read_checkpoint(path.with_name(LAST)) if path.with_name(LAST).exists() else {}
        weights = (
            read_checkpoint(best[role] or path.with_name(BEST_WEIGHTS[role]))
            if role == "teacher"
            else content
        )
    check_format(path, last.get("fdy_sed_format", 0), CHECKPOINT_FORMAT)
    beside = path.with_name("config.yaml")
    config = read_yaml(beside) if beside.exists() and not answers.config else _asked_config(path, answers)
    config = with_usual_sections(config)
    stamp, feature, training = readable_stamp(last.get(STAMP_KEY, {})), config["feature"], config["training"]
    return Stored(
        path=path,
        is_fdy_sed=True,
        weights=weights,
        stamp=stamp,
        stamped_weights=last.get("net"),
        classes=_classes(path, stamp, config, config["CRNN"]["n_class"], answers),
        geometry=Geometry.of(feature["sr"], feature),
        feats=Features.of_host(feature, str(path)),
        net=config["CRNN"],
        scaler=config["scaler"],
        median_frames=training["median_window"],
        weak_decoding=_weak_decoding(training),
    )


def _weak_decoding(training: Mapping[str, Any]) -> int:
    """Forks of DESED_task have taken this setting over from FDY-SED."""
    return training.get("decode_weak_test", training.get("decode_weak", 0))


def _asked_config(path: Path, answers: Answers) -> dict[str, Any]:
    if answers.config is None:
        raise UserError(f"{path} holds no config. Which one was it trained with? Give it with --config.")
    return read_yaml(answers.config)


def _classes(path: Path, stamp: Stamp, config: Mapping[str, Any], n: int, answers: Answers) -> list[str]:
    classes = stamp.get("classes") or answers.classes or config.get("classes") or ()
    if not classes and (classes := STOCK_CLASSES.get(n, ())):
        say(f"{path} names no classes, so they are the host's own {n}. If you changed them, give --classes.")
    if len(set(classes)) != n or len(classes) != n:
        raise UserError(f"Which {n} classes has {path}? Give them in the network's order with --classes.")
    return list(classes)
