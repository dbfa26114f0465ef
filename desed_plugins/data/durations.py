"""Making the tables of durations that the hosts score with."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from desed_plugins.data.audio import list_audio
from desed_plugins.data.probing import AudioFile, probe_all
from desed_plugins.data.tables import read_durations, write_table


def durations_table(durations_s: Mapping[str, float]) -> pd.DataFrame:
    return pd.DataFrame(durations_s.items(), columns=["filename", "duration"])


def add_durations(folder: Path, path: Path) -> None:
    """Measure the clips of `folder` that the table lacks. The durations that it has stay as they are."""
    stated = [read_durations(path)] if path.exists() else []
    known = {clip for table in stated for clip in table.filename}
    files = probe_all([clip for clip in list_audio(folder) if clip.name not in known])
    if measured := {file.path.name: file.duration_s for file in files if isinstance(file, AudioFile)}:
        write_table(pd.concat([*stated, durations_table(measured)]), path)
