"""What only the user can say about a checkpoint."""

from pathlib import Path
from typing import Literal

from desed_plugins.settings import Settings

ALONE = "none"


class Answers(Settings):
    """Each is a flag, and counts only for a checkpoint that leaves its question open."""

    config: Path | None = None
    scaling: Literal["0,1", "-1,1"] | None = None
    scale_with: Path | None = None
    """A folder of clips, or `ALONE`."""
    classes: tuple[str, ...] = ()
    network: str | None = None
    """FILE.py, or FILE.py:CLASS."""
    embeddings: Path | None = None
