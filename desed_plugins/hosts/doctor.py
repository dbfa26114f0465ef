"""What a run would find, and whether it would work."""

from collections.abc import Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path

import torch

from desed_plugins.core.record import library_versions
from desed_plugins.core.registry import ADAPTERS, PLUGINS, WARPS
from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.hosts import checkout
from desed_plugins.hosts.adapter import Adapter, Findings, find_adapter
from desed_plugins.hosts.compat.shims import LIBRARY_SHIMS
from desed_plugins.hosts.description import Description
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.launcher import importable
from desed_plugins.hosts.requirements import HOSTS_EXTRA, missing_packages
from desed_plugins.hosts.trial import take_trial


@dataclass(frozen=True)
class Diagnosis:
    facts: dict[str, str]
    findings: Findings
    found: str = ""
    """What the trial showed of the script, as YAML."""


def diagnose(
    script: Path | None,
    config: Path | None,
    request: PluginRequest | None = None,
    arguments: Sequence[str] = (),
    description: Path | None = None,
) -> Diagnosis:
    """Of the installation alone, if there is no script. `arguments` are the script's other flags."""
    adapter = find_adapter(script, Description.of(script, description)) if script else None
    config = config and config.absolute()
    facts, findings, trial = _host(adapter) if adapter else {}, Findings(), None
    if advice := missing_packages(adapter.packages if adapter else HOSTS_EXTRA):
        findings.missing.append(f"{advice}, and then doctor again.")
    else:
        if adapter and adapter.takes_trials:
            flags = [*(["--conf_file", str(config)] if config else []), *arguments]
            trial = take_trial(adapter, flags, request or PluginRequest())
        findings = _examined(adapter, config)
    if trial:
        facts["Trial"] = trial.outcome
        trial.add_to(findings)
    findings.missing += _broken_extensions()
    return Diagnosis(facts | _installation(), findings, trial.found if trial else "")


def _examined(adapter: Adapter | None, config: Path | None) -> Findings:
    findings, shims = Findings(), Ledger()
    with ExitStack() as stack:
        if adapter:
            stack.enter_context(chdir(adapter.script.parent))
            stack.enter_context(importable(adapter))
        try:
            shims.apply(stack, LIBRARY_SHIMS)
            findings = adapter.examine(config) if adapter else findings
        except (ImportError, OSError) as error:
            findings.missing.append(f"The host's code or a library of it does not load: {error}")
    findings.shims[:0] = shims.names
    findings.missing += [f"A library does not load: {why}" for why in shims.skipped.values() if not adapter]
    return findings


def _host(adapter: Adapter) -> dict[str, str]:
    described = checkout.describe(adapter)
    facts = {"Host": f"{adapter.name}, {described['script']}"}
    if (commit := described["commit"]) is None:
        return facts | {"Commit": "unknown, since this is no git checkout"}
    known = [
        f"tested, {what}" for tested, what in adapter.tested_commits.items() if commit.startswith(tested)
    ]
    untested = f"not tested; those tested are {', '.join(adapter.tested_commits) or 'none'}"
    return facts | {
        "Commit": f"{commit[:7]} ({known[0] if known else untested})",
        "Edited": ", ".join(described["edited_files"] or ["nothing"]),
    }


def _installation() -> dict[str, str]:
    return {
        "Device": torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU only",
        "Versions": ", ".join(f"{name} {version}" for name, version in library_versions().items()),
        "Plugins": ", ".join(PLUGINS.names()),
        "Adapters": ", ".join(ADAPTERS.names()),
    }


def _broken_extensions() -> list[str]:
    problems = []
    for registry in (PLUGINS, WARPS, ADAPTERS):
        for name in registry.names():
            try:
                registry.load(name)
            except UserError as error:
                problems.append(str(error))
    return problems
