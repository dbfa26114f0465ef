"""What plugins, warps and training loops of your own import. These names are kept stable."""

from desed_plugins.core.batch import Batch, Geometry, Group, Supervision, lay_out
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.plugin import Bundle, Plugin, Stage
from desed_plugins.core.stacking import Outputs, Predictions, ViewOutputs
from desed_plugins.core.step import Progress, Step
from desed_plugins.core.tuning import Tuning
from desed_plugins.core.views import Blend, Roll, RollEach, TargetMap, Union, View, map_targets
from desed_plugins.data.scores import Scores
from desed_plugins.errors import UserError
from desed_plugins.plugins.warps import Draw

__all__ = [
    "Batch",
    "Blend",
    "Bundle",
    "Draw",
    "Geometry",
    "Group",
    "Host",
    "Outputs",
    "Pipeline",
    "Plugin",
    "Predictions",
    "Progress",
    "Roll",
    "RollEach",
    "Scores",
    "Stage",
    "Step",
    "StepRunner",
    "Supervision",
    "TargetMap",
    "Tuning",
    "Union",
    "UserError",
    "View",
    "ViewOutputs",
    "hookimpl",
    "lay_out",
    "map_targets",
]
