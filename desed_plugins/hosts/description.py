"""What a user can say about a script in YAML, where it cannot be found out. `doctor` prints the same."""

from pathlib import Path
from typing import Literal

from desed_plugins.errors import UserError
from desed_plugins.settings import Settings, read_yaml

FILE_NAME = "desed_plugins.yaml"
Place = int | str
"""Of an item in a batch: its position from 0, or its key."""


class BatchPlaces(Settings):
    audio: Place | None = None
    labels: Place | None = None
    embeddings: Place | None = None
    class_mask: Place | None = None


class GroupEntry(Settings):
    labels: Literal["strong", "weak", "unlabelled"]
    real: bool | None = None
    """None leaves it to the folders that the group's clips come from."""


class Description(Settings):
    """Whatever is left out is found out."""

    loop: str | None = None
    validation: str | None = None
    test: str | None = None
    loader: str | None = None
    student: str | None = None
    teacher: str | None = None
    front_end: str | None = None
    batch: BatchPlaces = BatchPlaces()
    groups: tuple[GroupEntry, ...] = ()

    @classmethod
    def of(cls, script: Path, given: Path | None = None) -> "Description":
        """From the `given` file, or else from the one beside the script."""
        path = given or script.with_name(FILE_NAME)
        return cls.parse(read_yaml(path), str(path)) if given or path.exists() else cls()


def undecided(problem: str, example: str) -> UserError:
    return UserError(
        f"{problem} Say so in {FILE_NAME} beside the script, such as `{example}`. See docs/forks.md."
    )
