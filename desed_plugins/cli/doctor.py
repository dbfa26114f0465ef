"""The command `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from desed_plugins.cli.options import Assignments, Plugins, ScriptDescription
from desed_plugins.errors import UserError


def doctor(
    context: typer.Context,
    script: Annotated[Path | None, typer.Argument(help="A host's training script.")] = None,
    config: Annotated[
        Path | None, typer.Option("--conf_file", "--conf-file", help="Default: the script's own.")
    ] = None,
    plugins: Plugins = None,
    assignments: Assignments = None,
    description: ScriptDescription = None,
) -> None:
    """Try a run on a few clips, and say what it found, what it lacks, and where it differs from the papers.

    Give it the flags that you would give to run. It exits with 1 if something is missing or wrong.
    """
    if not script and (config or plugins or assignments or description or context.args):
        raise UserError("These flags need the script that they are for.")

    from desed_plugins.cli.printing import print_diagnosis
    from desed_plugins.core.selection import PluginRequest
    from desed_plugins.hosts.doctor import diagnose

    diagnosis = diagnose(
        script, config, PluginRequest.from_flags(plugins, assignments), context.args, description
    )
    print_diagnosis(diagnosis.facts, diagnosis.findings, diagnosis.found)
    raise typer.Exit(1 if diagnosis.findings.missing else 0)
