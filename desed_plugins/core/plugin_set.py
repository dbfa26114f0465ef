"""A checked, ordered set of plugins, and the way to their hooks."""

from collections.abc import Iterator, Mapping
from typing import Any

import pluggy

from desed_plugins.core.acceleration import Accelerator
from desed_plugins.core.hooks import PROJECT, Hooks
from desed_plugins.core.plugin import Plugin
from desed_plugins.errors import UserError, suggest

HOOK_NAMES = [name for name in vars(Hooks) if not name.startswith("_")]


class PluginSet:
    def __init__(self, plugins: Mapping[str, Plugin]) -> None:
        self.plugins = dict(sorted(plugins.items(), key=lambda item: (item[1].stage, item[0])))
        # A manager each: pluggy does not say whose result is whose, and each plugin gets its own `Step`.
        self._relays = {name: _register(name, plugin) for name, plugin in self.plugins.items()}
        self._check_needs()

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        """Every plugin's resolved options, as plain values."""
        return {name: plugin.model_dump(mode="json") for name, plugin in self.plugins.items()}

    @property
    def accelerators(self) -> dict[str, Accelerator]:
        return {name: it for name, it in self.plugins.items() if isinstance(it, Accelerator)}

    @property
    def binding_options(self) -> dict[str, dict[str, Any]]:
        """The `options` that a checkpoint depends on."""
        free = [name for name, it in self.accelerators.items() if not it.binds_checkpoint]
        return {name: options for name, options in self.options.items() if name not in free}

    def callers(self, hook: str) -> Iterator[tuple[str, pluggy.HookCaller]]:
        for name, relay in self._relays.items():
            if (caller := getattr(relay, hook)).get_hookimpls():
                yield name, caller

    def implementing(self, *hooks: str) -> list[str]:
        """The plugins that have any of these hooks."""
        return list(dict.fromkeys(name for hook in hooks for name, _ in self.callers(hook)))

    def implements(self, *hooks: str) -> bool:
        return bool(self.implementing(*hooks))

    def only_edits_scores(self, name: str) -> bool:
        """Such a plugin leaves the weights alone, so a checkpoint does not depend on it."""
        hooks = [hook for hook in HOOK_NAMES if getattr(self._relays[name], hook).get_hookimpls()]
        return hooks == ["edit_scores"]

    def _check_needs(self) -> None:
        for name, plugin in self.plugins.items():
            for need in plugin.requires:
                if need in HOOK_NAMES and not self.implements(need):
                    raise UserError(f"{name} needs another plugin that implements {need}.")
                if need not in HOOK_NAMES and need not in self.plugins:
                    raise UserError(f"{name} needs the plugin {need}. Add it to --plugins.")
            for rival in self.plugins.keys() & plugin.conflicts:
                raise UserError(f"{name} cannot run together with {rival}.")


def _register(name: str, plugin: Plugin) -> pluggy.HookRelay:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    # pluggy reads every attribute, and pydantic warns about its own on an instance.
    methods = {key: getattr(plugin, key) for key in dir(type(plugin)) if _is_marked(type(plugin), key)}
    for hook in methods.keys() - HOOK_NAMES:
        raise UserError(f"{name} implements the unknown hook '{hook}'. {suggest(hook, HOOK_NAMES)}")
    for hook in HOOK_NAMES:
        if hasattr(plugin, hook) and hook not in methods:
            raise UserError(f"{name}.{hook} lacks @hookimpl, so it would never be called.")
    try:
        manager.register(type(name, (), methods), name)
    except pluggy.PluginValidationError as error:
        raise UserError(str(error)) from None
    return manager.hook


def _is_marked(plugin_class: type, attribute: str) -> bool:
    return not hasattr(Plugin, attribute) and hasattr(getattr(plugin_class, attribute), f"{PROJECT}_impl")
