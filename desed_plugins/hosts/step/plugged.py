"""Running the plugins around a script's own training step."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import CLIP_HOOKS, STEP_HOOKS
from desed_plugins.core.pipeline import Pipeline, StepRunner
from desed_plugins.core.record import RunRecord
from desed_plugins.core.step import Progress
from desed_plugins.hosts.script_host import ScriptHost
from desed_plugins.hosts.step.rehearsal import training_state_kept
from desed_plugins.hosts.step.seams import Seams
from desed_plugins.hosts.step.survey import Survey
from desed_plugins.messages import say

EMBEDDINGS_FOLLOW = (
    "Stored embeddings are not computed again. Their frames follow shifts, masks, cuts and switched "
    "backgrounds, a mix takes their mean, weighted if it is convex, and any other change, such as of pitch, "
    "leaves them as they are."
)
FURTHER_FEATURES_FOLLOW = (
    "The networks' further features are computed again from the edited audio. Masks and filters that a "
    "plugin applies to the mel itself do not reach them."
)


class PluggedStep:
    def __init__(self, host: ScriptHost, pipeline: Pipeline, record: RunRecord) -> None:
        self._host, self._pipeline, self._record = host, pipeline, record
        self.acts = pipeline.implements(*STEP_HOOKS)
        """Whether any plugin needs to be inside the step."""
        self.has_views = pipeline.implements("make_views")
        self._survey: Survey | None = None
        self._epoch: int | None = None
        if self.acts:
            host.find_groups()

    def pass_over(self, collated: Any, progress: Progress, rehearse: Callable[[Any], Any]) -> None:
        """In place of `around`, if no plugin `acts`."""
        self._surveyed(collated, progress.epoch, rehearse)
        StepRunner(self._pipeline, self._host, progress).count_activity()

    @contextmanager
    def around(
        self, collated: Any, progress: Progress, rehearse: Callable[[Any], Any], calls_backward: bool
    ) -> Iterator[tuple[Any, Batch, Seams]]:
        """Gives what the script's step is to get for `collated`, the same as a `Batch`, and its seams.

        `rehearse` runs that step on any batch. It `calls_backward` unless it returns its loss.
        """
        host, (items, real) = self._host, self._host.items_of(collated)
        batch = host.batch_of(items, host.groups, real)
        survey = self._surveyed(collated, progress.epoch, rehearse)
        alignment = survey and survey.alignment

        runner = StepRunner(self._pipeline, host, progress, bool(survey and survey.edits_waveform))
        runner.edit_audio(batch)
        if alignment:
            alignment.move_originals(batch)
        stacked = runner.make_views(batch)
        seams = Seams(
            runner, host, stacked.batch, calls_backward and self._pipeline.implements("extra_losses")
        )
        items = host.layout.with_views(items, stacked)
        with ExitStack() as stack:
            stack.enter_context(seams.watching())
            if alignment:
                stack.enter_context(alignment.kept(stacked, seams.networks_have_run))
            yield host.layout.collated(items), stacked.batch, seams

    def _surveyed(self, collated: Any, epoch: int, rehearse: Callable[[Any], Any]) -> Survey | None:
        if epoch != self._epoch and (self._epoch is None or self._survey):
            with training_state_kept(self._host):
                if self._epoch is None:
                    self._survey = self._first_survey(collated, rehearse)
                if self._survey:
                    self._survey.start_epoch(epoch)
        self._epoch = epoch
        return self._survey

    def _first_survey(self, collated: Any, rehearse: Callable[[Any], Any]) -> Survey | None:
        host = self._host
        if self._pipeline.implements(*CLIP_HOOKS):
            self._report(survey := Survey(host, self._pipeline, rehearse, host.items_of(collated)[0]))
            return survey
        if not host.has_stock_route():
            # This is only for `predict`, and must not keep the script from running.
            with suppress(Exception):
                host.find_groups()
                Survey(host, self._pipeline, rehearse, host.items_of(collated)[0])
        return None

    def _report(self, survey: Survey) -> None:
        notes = {
            EMBEDDINGS_FOLLOW: self._host.layout.embeddings is not None,
            FURTHER_FEATURES_FOLLOW: survey.has_further_features,
        }
        self._record.approximations = [note for note, applies in notes.items() if applies]
        self._record.augmentations = survey.treatments
        if survey.turns_mixup_off:
            why = "it would misalign the views" if self.has_views else "a plugin mixes in its place"
            say(f"The host's own mixup is off, because {why}.")
