"""What the package adds to a checkpoint: plain values beside the weights, which a plain host ignores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.record import RunRecord
from desed_plugins.core.registry import PLUGINS
from desed_plugins.errors import UserError, check_format
from desed_plugins.hosts.checkpoint_files import load_checkpoint, save_checkpoint
from desed_plugins.hosts.constructors import arguments_of
from desed_plugins.hosts.fingerprint import fingerprint
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.messages import say

STAMP_KEY = "desed_plugins"
STAMP_FORMAT = 1
# In the state of the script's ModelCheckpoint: this last.ckpt has the very weights of the best one.
LAST_IS_BEST = "last_is_best"
Stamp = Mapping[str, Any]
UNSTAMPED: Stamp = {"plugins": {}, "activity": {}, "steps": 0}


def make_stamp(record: RunRecord, pipeline: Pipeline, input_range: list[int] | None) -> dict[str, Any]:
    binding = pipeline.binding_options
    return {
        "format": STAMP_FORMAT,
        "plugins": binding,
        "activity": {name: record.activity[name] for name in binding},
        "steps": record.steps,
        "costs": record.costs("train"),
        "lacks_earlier_costs": record.lacks_earlier_costs,
        "classes": record.classes,
        "input_range": input_range,
        "network_plugins": [name for name in pipeline.network_plugins if name not in pipeline.accelerators],
    }


def for_prediction(host: ScriptHost, plugins: PluginSet) -> dict[str, Any]:
    """What `predict` needs beside the host's config."""
    usage: dict[str, Any] = {
        "network": type(host.student).__name__,
        "network_arguments": arguments_of(host.student),
        "roles": {role: host.names[role] for role in ("student", "teacher")},
        "fingerprint": None,
        "editors": {name: plugins.options[name] for name in plugins.implementing("edit_scores")},
    }
    # A user's network may need inputs that cannot be made here. That must not cost them the checkpoint.
    with suppress(Exception):
        usage["fingerprint"] = fingerprint(host, host.config.get("net", {}))
    # Where a clip's inputs depend on the rest of its batch, a trace of one clip would not give them.
    if host.route and 0 not in (host.config.get("scaler") or {}).get("dims", ()):
        with suppress(ValueError):
            usage["inputs"] = host.route.traces[1].stored()
    return usage


def update_costs(path: Path, record: RunRecord) -> None:
    """Add the time and energy that training has taken since it wrote this checkpoint."""
    # A script may put what cannot be read safely into its checkpoints. They then keep their totals.
    with suppress(UserError):
        checkpoint = load_checkpoint(path, STAMP_KEY)
        checkpoint[STAMP_KEY]["costs"] = record.costs("train")
        save_checkpoint(checkpoint, path)


def readable_stamp(stamp: Stamp) -> Stamp:
    check_format("The checkpoint", stamp.get("format", 0), STAMP_FORMAT)
    return stamp


def checked_stamp(stamp: Stamp | None, classes: Sequence[str], input_range: list[int] | None) -> Stamp:
    """A checkpoint's stamp, once it is known that this host reads its weights as they were trained."""
    if stamp is None:
        if input_range:
            say(
                f"The checkpoint does not say how its inputs were scaled. This host scales to {input_range}; "
                "DESED_task scaled to [0, 1] until April 2024 and to [-1, 1] since."
            )
        return UNSTAMPED
    if readable_stamp(stamp)["classes"] != list(classes):
        raise UserError(
            f"The checkpoint's classes are {stamp['classes']}, but this run's are {list(classes)}."
        )
    if stamp["input_range"] != input_range:
        raise UserError(
            f"The checkpoint was trained on inputs scaled to {stamp['input_range'] or 'no fixed range'}, but "
            f"this host scales to {input_range or 'no fixed range'}. Use the commit that trained it, or "
            "scaler.minmax_range in the embedded trainer."
        )
    return stamp


def network_plugins(stamp: Stamp) -> Pipeline:
    """The plugins whose `setup` gives a host's network the layers that the checkpoint has."""
    names = stamp.get("network_plugins", ())
    return Pipeline({name: PLUGINS.load(name).parse(stamp["plugins"][name], where=name) for name in names})


def record_tested(record: RunRecord, checkpoint: Path, stamp: Stamp) -> None:
    say("Nothing is trained, so no training plugin acts. The record names those that trained the checkpoint.")
    record.checkpoint = str(checkpoint.absolute())
    record.plugins, record.activity, record.steps = stamp["plugins"], stamp["activity"], stamp["steps"]


def record_resumed(record: RunRecord, checkpoint: Path, stamp: Stamp) -> None:
    record.checkpoint, record.steps = str(checkpoint), stamp["steps"]
    record.lacks_earlier_costs = stamp.get("lacks_earlier_costs", True)
    if "costs" in stamp:
        record.add_costs("train", **stamp["costs"])
    else:
        say("The checkpoint does not say what time and energy it took, so the record counts from here.")


def resume_plugins(pipeline: Pipeline, stamp: Stamp) -> None:
    """Carry the activity over, if the plugins are those that trained the checkpoint."""
    # Where a checkpoint does not name an accelerator, it was as good as on with its defaults.
    stored = {
        name: type(it)().model_dump() for name, it in pipeline.accelerators.items() if it.binds_checkpoint
    }
    stored |= stamp["plugins"]
    asked = pipeline.binding_options | {name: it for name, it in pipeline.options.items() if name in stored}
    differences = [f"{name} was on and is now off" for name in stored if name not in asked]
    differences += [f"{name} was off and is now on" for name in asked if name not in stored]
    differences += [
        f"{name}.{key} was {value} and is now {asked[name].get(key)}"
        for name in stored.keys() & asked.keys()
        for key, value in stored[name].items()
        if asked[name].get(key) != value
    ]
    if differences:
        raise UserError(f"Cannot resume with other plugins than the checkpoint's: {'; '.join(differences)}.")
    pipeline.add_activity(stamp["activity"])
