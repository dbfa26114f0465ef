"""What the plugins that combine the clips of a group share."""

from desed_plugins.core.batch import Batch, Group
from desed_plugins.core.host import Host
from desed_plugins.core.step import Step
from desed_plugins.core.views import Blend, View
from desed_plugins.errors import UserError
from desed_plugins.messages import say
from desed_plugins.ops.mixing import draw_partners
from desed_plugins.ops.transfer import beside


def check_partners(plugin: str, host: Host) -> None:
    lone = [group for group in host.groups if group.size == 1]
    if len(lone) == len(host.groups):
        raise UserError(f"{plugin} needs a group of at least 2 clips. Raise training.batch_size.")
    for group in lone:
        say(f"{plugin}: the {group.supervision.value} group has one clip a batch, which stays unmixed.")


def draw_blend(batch: Batch, group: Group, step: Step, alpha: float) -> Blend:
    """With one share from Beta(alpha, alpha) for the whole group."""
    return Blend(beside(batch.audio, draw_partners(step.rng, group.size)), step.rng.beta(alpha, alpha))


def blended_view(batch: Batch, group: Group, step: Step, alpha: float) -> View:
    blend = draw_blend(batch, group, step, alpha)
    return View(group, blend.clips(batch.audio[group.rows]), blend)
