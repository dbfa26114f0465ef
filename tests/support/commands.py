"""Commands in the test's own process, which spares their start-up."""

import pandas as pd
from typer.main import get_command

from desed_plugins.cli.main import app


def call(*arguments):
    """Raises the `UserError` that the command would print."""
    get_command(app).main(list(map(str, arguments)), standalone_mode=False)


def tables(folder):
    """Score files by clip, read without the package."""
    return {path.stem: pd.read_csv(path, sep="\t") for path in sorted(folder.glob("*.tsv"))}
