"""The commands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from desed_plugins import __version__
from desed_plugins.cli import data, recipe, submit
from desed_plugins.cli.doctor import doctor
from desed_plugins.cli.options import Assignments, Backgrounds, Plugins, ScriptDescription, names_in
from desed_plugins.cli.predict import predict
from desed_plugins.cli.preview import preview
from desed_plugins.cli.score import score
from desed_plugins.errors import UserError
from desed_plugins.exits import clean_exit

WITH_SCRIPTS_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}

app = typer.Typer(
    help=f"RCT and Background Domain Switch for the unmodified DCASE Task 4 baseline. Version {__version__}.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _spellings(name: str) -> tuple[str, str]:
    """DESED_task's underscores, and the usual hyphens."""
    return f"--{name}", f"--{name.replace('_', '-')}"


@app.command(context_settings=WITH_SCRIPTS_FLAGS)
def run(
    context: typer.Context,
    script: Path,
    plugins: Plugins = None,
    assignments: Assignments = None,
    description: ScriptDescription = None,
    list_repairs: Annotated[bool, typer.Option("--list-repairs", help="Name each repair and shim.")] = False,
) -> None:
    """Run a host's training script with plugins.

    All other flags are the script's own; -h lists them. The script runs in its own folder.
    """
    from desed_plugins.core.selection import PluginRequest
    from desed_plugins.hosts.launcher import run_script
    from desed_plugins.hosts.options import LaunchOptions

    options = LaunchOptions.of(script, description, list_repairs)
    run_script(script, context.args, PluginRequest.from_flags(plugins, assignments), options)


@app.command()
def train(
    config: Path,
    plugins: Plugins = None,
    assignments: Assignments = None,
    log_dir: Annotated[
        Path, typer.Option(*_spellings("log_dir"), help="Each run gets a version_N folder here.")
    ] = Path("exp/embedded"),
    gpus: Annotated[int | None, typer.Option(min=0, help="On each node. Default: 1 if there is one.")] = None,
    nodes: Annotated[int, typer.Option(min=1, help="Machines, each of which runs this command.")] = 1,
    cpu_processes: Annotated[int, typer.Option(min=1, max=256, help="On each node, in place of GPUs.")] = 1,
    strong_real: Annotated[
        bool, typer.Option(*_spellings("strong_real"), help="Add the real, strongly labelled clips.")
    ] = False,
    resume: Annotated[
        Path | None, typer.Option(*_spellings("resume_from_checkpoint"), help="Go on training from here.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(*_spellings("test_from_checkpoint"), help="Only test this checkpoint.")
    ] = None,
    fast: Annotated[bool, typer.Option(help="Add the plugin fast.")] = True,
) -> None:
    """Train and test with the embedded mean-teacher trainer."""
    from desed_plugins.settings import read_yaml

    if resume and test:
        raise UserError("Give --resume_from_checkpoint or --test_from_checkpoint, not both.")
    settings = read_yaml(config)

    from desed_plugins.builtin.script import Flags
    from desed_plugins.core.selection import PluginRequest
    from desed_plugins.experiments import training

    flags = Flags(log_dir, gpus, strong_real, resume, test, nodes, cpu_processes)
    request = replace(PluginRequest.from_flags(plugins, assignments), always=("fast",) if fast else ())
    training.train(settings, request, flags, str(config))


app.add_typer(data.app, name="data")


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: ./demo.")] = None,
    soundbank: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Recordings, one folder a class.")
    ] = None,
    backgrounds: Backgrounds = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Train for another number of epochs.")] = None,
) -> None:
    """Make soundscapes, and train without and with rct,bds."""
    from desed_plugins.cli.printing import print_demo
    from desed_plugins.experiments.demo import run_demo

    result = run_demo(out, soundbank, names_in(backgrounds), epochs)
    print_demo(result.records, result.picture, result.config)


app.command()(preview)
app.command()(predict)
app.command()(score)
app.add_typer(submit.app, name="submit")
app.add_typer(recipe.app, name="recipe")
app.command()(recipe.check)


@app.command("plugins")
def list_plugins() -> None:
    """List the installed plugins, each with its options."""
    from desed_plugins.cli.printing import print_plugins

    print_plugins()


app.command(context_settings=WITH_SCRIPTS_FLAGS)(doctor)


def main() -> None:
    with clean_exit():
        app(prog_name="desed-plugins")
