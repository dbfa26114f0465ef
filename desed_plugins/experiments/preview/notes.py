"""What the pictures do not say: why a plugin shows nothing, and where the backgrounds come from."""

from collections.abc import Sequence

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import CLIP_HOOKS
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.experiments.preview.changes import BACKGROUND, Change
from desed_plugins.plugins.bds import BackgroundDomainSwitch
from desed_plugins.plugins.occasional import Occasional

UNSEEN = {"extra_losses": "adds a loss", "edit_scores": "edits scores after training"}


def outcomes(plugins: PluginSet, changes: Sequence[Change], batch: Batch, is_trained: bool) -> dict[str, str]:
    """A few words on each plugin."""
    said = {}
    for name, plugin in plugins.plugins.items():
        own = [change for change in changes if change.plugin == name]
        unseen = " and ".join(words for hook, words in UNSEEN.items() if name in plugins.implementing(hook))
        if name not in plugins.implementing(*CLIP_HOOKS):
            said[name] = f"Nothing to see or hear: it {unseen or 'acts on the network'}."
            continue
        n_changed = len({change.clip for change in own if change.after})
        parts = [
            f"Changed {n_changed} of {len(batch.audio)} clips." if n_changed else "Changed no clip here."
        ]
        if isinstance(plugin, BackgroundDomainSwitch):
            parts += _on_backgrounds(own, batch, is_trained)
        elif not n_changed and all(group.size == 1 for group in batch.groups):
            parts.append("If it mixes clips, it needs two of one kind.")
        if isinstance(plugin, Occasional) and plugin.probability < 1:
            parts.append(f"In training it acts in {plugin.probability:.0%} of the steps.")
        said[name] = " ".join(parts + [f"It also {unseen}."] * bool(unseen))
    return said


def _on_backgrounds(changes: Sequence[Change], batch: Batch, is_trained: bool) -> list[str]:
    found = {bool(batch.real[it.clip]) for it in changes if it.before.marks[BACKGROUND].any()}
    parts = []
    if batch.real.all():
        parts.append("It needs synthetic clips with strong labels, and there are none.")
    elif not batch.real.any():
        parts.append("It needs real clips beside the synthetic ones, and there are none.")
    elif is_trained or True in found:
        kinds = {False: "synthetic", True: "real"}
        parts += [f"No background was found in a {kinds[it]} clip." for it in kinds.keys() - found]
    if is_trained:
        return [*parts, "Backgrounds are from strong labels, or else from the checkpoint's student."]
    if True in found:
        parts.append("Real clips with strong labels stand in as donors.")
    return [
        *parts,
        "Backgrounds are from strong labels alone. To detect them in other clips, give --checkpoint.",
    ]
