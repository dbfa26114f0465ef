"""Flags that several commands take."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugins", metavar="A,B", help="Plugins or bundles, or none. Default: the config's."),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="PLUGIN.OPTION=VALUE", help="Set an option. Repeatable.")
]
ScriptDescription = Annotated[
    Path | None,
    typer.Option(
        "--script-description",
        metavar="FILE.yaml",
        help="What cannot be found out about the script. Default: desed_plugins.yaml beside it.",
    ),
]

Backgrounds = Annotated[
    str | None, typer.Option(metavar="A,B", help="The soundbank's folders that are backgrounds.")
]
OneGpu = Annotated[int | None, typer.Option(min=0, max=1, help="Default: 1 if there is one.")]

# The answers to what a checkpoint may not say.
TrainedConfig = Annotated[Path | None, typer.Option("--config", help="If asked: the config that trained it.")]
Scaling = Annotated[str | None, typer.Option(metavar="0,1|-1,1", help="If asked: the range of its inputs.")]
ScaleWith = Annotated[Path | None, typer.Option(help="If asked: clips to scale each one with, or none.")]
TrainedClasses = Annotated[str | None, typer.Option(metavar="A,B", help="If asked: its classes, in order.")]
Network = Annotated[str | None, typer.Option(metavar="FILE.py[:CLASS]", help="If asked: its network's code.")]
Embeddings = Annotated[Path | None, typer.Option(help="If asked: the clips' embeddings, as .hdf5.")]


def given(flags: Mapping[str, Any], settings: Any) -> dict[str, Any]:
    """The values of those `flags` that the `settings` class has a field for."""
    return {name: it for name, it in flags.items() if name in settings.model_fields and it is not None}


def names_in(text: str | None) -> list[str] | None:
    """Of a flag that takes A,B."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
