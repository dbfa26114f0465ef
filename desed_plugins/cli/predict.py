"""The `predict` command."""

from pathlib import Path
from typing import Annotated

import typer

from desed_plugins.cli import options as flags
from desed_plugins.errors import UserError
from desed_plugins.files import check_unused
from desed_plugins.messages import say

CHECKPOINT_SUFFIXES = (".ckpt", ".pt", ".pth")


def predict(
    context: typer.Context,
    checkpoint: Annotated[Path, typer.Argument(help="Of any host, or a run's folder for its best model.")],
    audio: Annotated[list[Path], typer.Argument(help="Files, or folders to search.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    average: Annotated[
        list[Path] | None, typer.Option(help="Another checkpoint or run to average with. Repeatable.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="student|teacher")] = "student",
    threshold: Annotated[float, typer.Option(help="Of the events.")] = 0.5,
    audacity: Annotated[bool, typer.Option("--audacity", help="Also write label tracks.")] = False,
    timeline: Annotated[bool, typer.Option("--timeline", help="Also draw each recording.")] = False,
    overlap: Annotated[float, typer.Option(help="The share by which a long file's windows overlap.")] = 0.25,
    plugins: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Post-processing, or none. Default: the run's.")
    ] = None,
    assignments: flags.Assignments = None,
    skip_missing: Annotated[bool, typer.Option("--skip-missing", help="Leave out unreadable files.")] = False,
    gpus: flags.OneGpu = None,
    config: flags.TrainedConfig = None,
    scaling: flags.Scaling = None,
    scale_with: flags.ScaleWith = None,
    classes: flags.TrainedClasses = None,
    network: flags.Network = None,
    embeddings: flags.Embeddings = None,
) -> None:
    """Label recordings of any length with a trained model."""
    from desed_plugins.inference.answers import Answers
    from desed_plugins.inference.recordings import find_recordings

    check_unused(out)
    answers = Answers.parse(flags.given(context.params, Answers), "predict")
    # So that a shell's `*/last.ckpt` can name several.
    further = [path for path in audio if path.suffix in CHECKPOINT_SUFFIXES]
    if further == audio:
        raise UserError("Name the audio after the checkpoints.")
    files = find_recordings([path for path in audio if path not in further], skip_missing)

    from desed_plugins.core.selection import PluginRequest
    from desed_plugins.experiments import prediction
    from desed_plugins.inference.labelling import Labeller

    options = prediction.Options.parse(flags.given(context.params, prediction.Options), "predict")
    request = PluginRequest.from_flags(plugins, assignments)
    labeller = Labeller(
        [checkpoint, *further, *(average or ())], answers, options.model, request, options.device
    )
    say(labeller.summary)
    done = prediction.predict(labeller, files, out, options)
    say(f"{done.n_events} events in {len(files) - len(done.failed)} files: {out}")
    if done.failed:
        lines = "\n".join(done.failed.values())
        if not skip_missing:
            raise UserError(f"{lines}\nThose are left out. The results of the others are complete.")
        say(lines)
