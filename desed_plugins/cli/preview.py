"""The `preview` command."""

from pathlib import Path
from typing import Annotated

import typer

from desed_plugins.cli import options as flags
from desed_plugins.files import check_unused, unused
from desed_plugins.messages import say


def preview(
    context: typer.Context,
    sources: Annotated[
        list[Path],
        typer.Argument(
            exists=True, metavar="CONFIG | AUDIO...", help="Any host's config, or files and folders."
        ),
    ],
    plugins: flags.Plugins = None,
    assignments: flags.Assignments = None,
    labels: Annotated[
        list[Path] | None, typer.Option(metavar="TSV", help="The audio's strong or weak labels. Repeatable.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Or a run's folder. With its student, bds detects backgrounds.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: ./preview.")] = None,
    clips: Annotated[int, typer.Option(min=1, max=12, help="Of each kind: strong, weak, unlabelled.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="Another gives other clips and other draws.")] = 0,
    config: flags.TrainedConfig = None,
    scaling: flags.Scaling = None,
    scale_with: flags.ScaleWith = None,
    classes: flags.TrainedClasses = None,
    network: flags.Network = None,
    embeddings: flags.Embeddings = None,
) -> None:
    """Show and play what plugins do to your clips, on one offline page."""
    check_unused(out := out or unused(Path("preview")))

    from desed_plugins.core.selection import PluginRequest
    from desed_plugins.experiments.preview.running import run_preview
    from desed_plugins.inference.answers import Answers

    request = PluginRequest.from_flags(plugins, assignments)
    answers = Answers.parse(flags.given(context.params, Answers), "preview")
    result = run_preview(sources, labels or (), request, checkpoint, answers, clips, seed, out)
    for note in result.notes:
        say(note)
    for plugin, outcome in result.outcomes.items():
        print(f"{plugin}: {outcome}")
    print(f"Open {result.page}")
