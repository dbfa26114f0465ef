"""What an entry point in the group `desed_plugins.plugins` gives: a plugin class or a bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Self

from desed_plugins.core.tuning import Tuning
from desed_plugins.settings import Settings


class Stage(IntEnum):
    """Plugins run in this order, and by name within a stage."""

    BACKGROUND = 100
    MIX = 200
    WARP = 300
    FEATURES = 400
    LOSS = 500
    ENSEMBLE = 600
    CALIBRATION = 700
    MASKING = 800
    SMOOTHING = 900
    BOXES = 1000


class Plugin(Settings):
    """A plugin's fields are its options, its docstring's first line its summary, its methods its hooks."""

    stage: ClassVar[int] = Stage.FEATURES
    requires: ClassVar[tuple[str, ...]] = ()
    """Plugins that must be on too, or hooks that another plugin must implement."""
    conflicts: ClassVar[tuple[str, ...]] = ()
    needs_teacher: ClassVar[bool] = False
    """Whether its `extra_losses` reads the teacher's predictions."""
    replaces_mixup: ClassVar[bool] = False
    """Whether it blends the clips in place, so that the host's mixup must be off and soft tags must count."""
    blends_views: ClassVar[bool] = False
    """Whether its views may have soft tags. A host that cannot train on those then refuses it at once."""

    def tuned(self, tuning: Tuning) -> Self:
        """Before `edit_scores`: a copy with the options that are chosen from data, if there are any."""
        return self


@dataclass(frozen=True)
class Bundle:
    """A name for several plugins, each with the options that differ from its defaults."""

    summary: str
    members: Mapping[str, Mapping[str, Any]]
