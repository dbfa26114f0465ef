"""The `preview` command."""

from pathlib import Path
from typing import Annotated

import typer

from desed_plugins.cli.options import Assignments, Plugins


def preview(
    sources: Annotated[
        list[Path],
        typer.Argument(
            exists=True, metavar="CONFIG | AUDIO...", help="Any host's config, or files and folders."
        ),
    ],
    plugins: Plugins = None,
    assignments: Assignments = None,
    labels: Annotated[
        list[Path] | None, typer.Option(metavar="TSV", help="The audio's strong or weak labels. Repeatable.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Or a run's folder. With its student, bds detects backgrounds.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: ./preview.")] = None,
    clips: Annotated[int, typer.Option(min=1, max=12, help="Of each kind: strong, weak, unlabelled.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="Another gives other clips and other draws.")] = 0,
) -> None:
    """Show and play what plugins do to your clips, on one offline page."""
    from desed_plugins.core.selection import PluginRequest
    from desed_plugins.experiments.preview.running import run_preview

    request = PluginRequest.from_flags(plugins, assignments)
    result = run_preview(sources, request, out or Path("preview"), labels or (), None, clips, seed)
    for plugin, outcome in result.outcomes.items():
        print(f"{plugin}: {outcome}")
    print(*result.notes, f"Open {result.page}", sep="\n")
