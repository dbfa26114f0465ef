"""The `data` commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from desed_plugins.cli.options import Backgrounds, given, names_in

if TYPE_CHECKING:
    from desed_plugins.experiments.data_sets.options import SceneOptions

app = typer.Typer(help="Fetch, synthesise and check data.", no_args_is_help=True, rich_markup_mode=None)


def _folder(description: str) -> Any:
    return typer.Argument(exists=True, file_okay=False, help=description)


def _clips(description: str, *spellings: str) -> Any:
    return typer.Option(*spellings, min=0, help=f"{description} clips.")


Out = Annotated[Path, typer.Option(help="A new or empty folder.")]
Events = Annotated[str, typer.Option(metavar="MIN,MAX", help="Events in a clip.")]
Snr = Annotated[str, typer.Option(metavar="MIN,MAX", help="An event's loudness over the background, in dB.")]
WholeEvents = Annotated[
    bool, typer.Option("--whole-events", help="Each file is one event. Default: cut out its loud stretches.")
]
SameRecording = Annotated[
    str | None, typer.Option(metavar="REGEX", help="Files whose names give one match are from one recording.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same files.")]
Jobs = Annotated[int | None, typer.Option(help="Processes. Default: one for each core.")]


@app.command()
def check(
    config: Annotated[Path, typer.Argument(help="For the embedded trainer, DESED_task or FDY-SED.")],
    decode: Annotated[
        bool | None, typer.Option(help="Decode the audio too. Default: if that takes only seconds.")
    ] = None,
) -> None:
    """Find every problem of a config's data at once, and count its classes."""
    from desed_plugins.cli.data_printing import print_check
    from desed_plugins.data.check import check_data
    from desed_plugins.experiments.data_sets.config_check import check_settings
    from desed_plugins.settings import read_yaml

    report = check_data(settings := read_yaml(config), decode)
    check_settings(settings, report.findings)
    print_check(report)
    report.findings.report()
    print("No errors.")


@app.command()
def synth(
    context: typer.Context,
    soundbank: Annotated[Path, _folder("Recordings, one folder a class.")],
    out: Out = Path("soundscapes"),
    backgrounds: Backgrounds = None,
    strong: Annotated[int, _clips("Strongly labelled")] = 1200,
    weak: Annotated[int, _clips("Weakly labelled")] = 1400,
    unlabeled: Annotated[int, _clips("Unlabelled", "--unlabeled", "--unlabelled")] = 2400,
    validation: Annotated[int, _clips("Validation")] = 200,
    test: Annotated[int, _clips("Test")] = 500,
    duration: Annotated[int, typer.Option(help="Of a clip, in seconds.")] = 10,
    sample_rate: Annotated[int, typer.Option(help="In Hz.")] = 16000,
    events: Events = "1,4",
    snr: Snr = "6,30",
    whole_events: WholeEvents = False,
    same_recording: SameRecording = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Mix a soundbank into training, validation and test clips with Scaper, and write configs for them."""
    from desed_plugins.cli.data_printing import print_synth
    from desed_plugins.experiments.data_sets.synth import synthesise

    options = _scene_options(context.params)
    n_clips = {"synth": strong, "weak": weak, "unlabeled": unlabeled, "synth_val": validation, "test": test}
    print_synth(synthesise(soundbank, out, n_clips, options, names_in(backgrounds)), derived=not whole_events)


@app.command()
def mismatch(
    context: typer.Context,
    foregrounds: Annotated[Path, _folder("Recordings of events, one folder a class.")],
    backgrounds: Annotated[Path, _folder("Recordings of backgrounds that training has not used.")],
    out: Out = Path("mismatch"),
    config: Annotated[
        Path | None, typer.Option(help="That of your training. A copy that tests on this set is written.")
    ] = None,
    clips: Annotated[int, typer.Option(min=1, help="How many.")] = 500,
    events: Events = "2,3",
    snr: Snr = "6,30",
    whole_events: WholeEvents = False,
    same_recording: SameRecording = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Rebuild the BDS paper's mismatch test set: unseen backgrounds, and all classes meet equally often."""
    from desed_plugins.cli.data_printing import print_mismatch
    from desed_plugins.experiments.data_sets.mismatch import build_mismatch, clip_format
    from desed_plugins.settings import read_yaml

    settings = read_yaml(config) if config else None
    options = _scene_options(context.params | clip_format(settings or {}))
    result = build_mismatch(foregrounds, backgrounds, out, clips, options, settings)
    print_mismatch(result.picture, result.config, derived=not whole_events)


@app.command()
def esc10(
    recordings: Annotated[Path, _folder("ESC-10, one folder a class.")], out: Out = Path("esc10-benchmark")
) -> None:
    """Mix the real-audio benchmark, which the esc10 recipes run on."""
    from desed_plugins.cli.data_printing import print_benchmark
    from desed_plugins.experiments.data_sets.esc10 import build_benchmark

    print_benchmark(build_benchmark(recordings, out))


@app.command()
def download(
    out: Annotated[Path, typer.Option(help="The default is right in a clone of DESED_task.")] = Path(
        "data/dcase/dataset"
    ),
    parts: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Of synthetic, public_eval, validation, weak, strong, unlabeled. Default: all.",
        ),
    ] = "",
    jobs: Annotated[int, typer.Option(min=1, max=32, help="Clips to ask YouTube for at a time.")] = 3,
    zenodo: Annotated[str | None, typer.Option(metavar="URL", help="A mirror of zenodo.org.")] = None,
) -> None:
    """Fetch DESED from Zenodo and YouTube. Run it again to go on, or to retry the missing clips."""
    from desed_plugins.cli.data_printing import print_download
    from desed_plugins.data.zenodo import ZENODO
    from desed_plugins.experiments.data_sets.download import download_desed

    print_download(download_desed(out, names_in(parts) or (), jobs, (zenodo or ZENODO).rstrip("/")), out)


def _scene_options(flags: Mapping[str, Any]) -> "SceneOptions":
    from desed_plugins.experiments.data_sets.options import SceneOptions

    return SceneOptions.parse(given(flags, SceneOptions), "options")
