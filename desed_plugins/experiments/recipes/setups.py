"""One variant of a recipe, resolved: its whole config and its plugins, for some data on some host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from desed_plugins.builtin.config import Config
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.selection import OptionsByName, PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.experiments.data_sets.ready_configs import fitted_config
from desed_plugins.experiments.recipes.data_set import DataSet, Part
from desed_plugins.experiments.recipes.hosts import Runner
from desed_plugins.experiments.recipes.recipe import Recipe, Variant
from desed_plugins.post_processing.final_scores import rehearse
from desed_plugins.settings import overlaid, section, typed

SECTIONS = ("training", "scaler", "data", "opt", "feats", "net")
# The only key of `data:` that belongs to the network.
POOLING = "net_subsample"
# They change how a run is carried out, and not what it computes.
HARMLESS = {"training": {"num_workers", "enable_progress_bar"}}


@dataclass(frozen=True)
class Setup:
    """A variant of a recipe, but for its seed."""

    runner: Runner
    config: Config
    plugins: OptionsByName
    """Those that train. Like `editors`, with only the options that differ from the defaults."""
    editors: OptionsByName
    accelerators: OptionsByName
    """Those that leave the model as it is."""
    data: Part
    allow_leak: bool = False
    """No part of the identity, since `data` says which clips are trained on."""

    @property
    def identity(self) -> Any:
        """Defaults are left out, so that it survives a release that adds an option."""
        settings = self.config.model_dump(mode="json", exclude_defaults=True, exclude=HARMLESS)
        settings = {name: values for name, values in settings.items() if values}
        return [self.runner.name, self.runner.code, settings, self.plugins, self.data.identity]


def set_up(
    recipe: Recipe, config: Mapping[str, Any], changes: Variant, runner: Runner, data: DataSet, fast: bool
) -> Setup:
    changes = {"plugins": recipe.plugins, **recipe.set, **changes}
    names = [typed(changes.pop("plugins") or "none")]
    config, assignments = _applied(changes, config)
    request = replace(PluginRequest.from_flags(names, assignments), always=("fast",) if fast else ())
    plugins = PluginSet(request.resolve(config.get("plugins")))
    if rehearse(plugins, data.classes).validation and "synth_val" not in data.training.facts:
        raise UserError(f"{recipe.name} tunes its post-processing, but the data has no validation set.")
    options = {
        name: it.model_dump(mode="json", exclude_defaults=True) for name, it in plugins.plugins.items()
    }
    editors = {name: options.pop(name) for name in list(options) if plugins.only_edits_scores(name)}
    accelerators = {name: options.pop(name) for name in list(options) if name not in plugins.binding_options}

    # A whole config may have been given as the settings. None of its own clips may slip in.
    pooling = {key: value for key, value in section(config, "data").items() if key == POOLING}
    settings = {key: value for key, value in config.items() if key not in ("plugins", "test_sets")}
    settings |= {"classes": data.classes, "data": data.training.keys | pooling}
    n_clips = {name: facts.clips for name, facts in data.training.facts.items()}
    fitted = fitted_config(settings, n_clips, recipe.name, for_hosts=runner.script is not None)
    runner.check(fitted)
    return Setup(runner, fitted, options, editors, accelerators, data.training, recipe.allow_leak)


def _applied(changes: Variant, config: Mapping[str, Any]) -> tuple[Mapping[str, Any], Sequence[str]]:
    """The config with those changes that are its own, and the others as assignments to plugins' options."""
    assignments = []
    for key, value in changes.items():
        owner, _, name = key.partition(".")
        if key == "training.seed":
            raise UserError("A recipe's seeds are set by `seeds:` or --seeds, not by training.seed.")
        if owner == "data" and name != POOLING:
            raise UserError(f"Set {key} in the config that --data names.")
        if owner in SECTIONS:
            config = overlaid(config, {owner: {name: value}})
        else:
            assignments.append(f"{key}={typed(value)}")
    return config, assignments
