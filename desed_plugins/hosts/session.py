"""What every adapter keeps while a script runs: the plugins asked for, the fixes applied, the run records."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, Literal

from desed_plugins.core.host import Host
from desed_plugins.core.pipeline import Pipeline
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.record import RECORD_NAME, RunRecord, set_aside_earlier_record
from desed_plugins.core.selection import PluginRequest
from desed_plugins.exits import resumption
from desed_plugins.hosts.energy import measured
from desed_plugins.hosts.fixes import Ledger, summary
from desed_plugins.hosts.options import LaunchOptions
from desed_plugins.hosts.stamp import update_costs
from desed_plugins.messages import say
from desed_plugins.signals import is_stopping

StageName = Literal["train", "test", "evaluation"]


class Session:
    def __init__(
        self,
        request: PluginRequest,
        host: Mapping[str, Any],
        typed_in: Path = Path(),
        writes: bool = True,
        options: LaunchOptions | None = None,
    ) -> None:
        """Of several processes that train together, only one `writes` the records."""
        self._writes = writes
        self.shims = Ledger()
        self.repairs = Ledger()
        self.options = options or LaunchOptions()
        self.found: dict[str, Any] = {}
        """What the adapter has found out about the script, in the keys of a `Description`."""
        self.left_out_of_training: list[str] = []
        self.stage_name: StageName | None = None
        """Of the latest stage. None while no adapter has attached."""
        self._owes_summary = options is not None
        self.records: dict[Path, RunRecord] = {}
        """By output folder."""
        self.typed_in = typed_in
        """The folder that paths on the command line and in plugins' options are relative to."""
        self._request = request
        self._host = dict(host)
        self._editors: list[str] = []
        self._last_checkpoints: dict[Path, Path] = {}
        self.read_meter: Callable[[], None] = lambda: None
        """Brings the time and energy of the current stage's record up to date."""

    def plugins(self, config: Mapping[str, Any]) -> PluginSet:
        """Fresh plugins, as the command line and the config's `plugins:` ask for them."""
        with chdir(self.typed_in):
            plugins = PluginSet(self._request.resolve(config.get("plugins")))
        self._editors = plugins.implementing("edit_scores")
        return plugins

    def pipeline(self, config: Mapping[str, Any]) -> Pipeline:
        """Those of them that take part in training."""
        return Pipeline.within(self.plugins(config))

    @contextmanager
    def accelerated(self, plugins: PluginSet, host: Host, folder: Path) -> Iterator[None]:
        """For a test. In training, the accelerators are set up with the rest of the `pipeline`."""
        pipeline, record = Pipeline(plugins.accelerators), self.records[folder]
        with host.patches:
            pipeline.setup(host)
            record.plugins, record.left_alone = pipeline.options | record.plugins, host.left_alone
            yield

    def open_record(self, folder: Path, **facts: Any) -> RunRecord:
        if self._writes:
            set_aside_earlier_record(folder)
        resumption.flags = None
        self.records[folder] = RunRecord(host=self._host, **facts)
        return self.records[folder]

    @contextmanager
    def stage(self, folder: Path, name: StageName) -> Iterator[None]:
        """Measure the block, and keep the folder's record up to date around it."""
        record = self.records[folder]
        record.status = "running"
        if name == "train":
            record.left_out_of_training = self.left_out_of_training
        self.save(folder)
        self._sum_up_fixes()
        self.stage_name = name
        try:
            with measured(record, name) as self.read_meter:
                yield
            record.status = "trained" if name == "train" else "finished"
        except BaseException:
            record.status = "stopped" if is_stopping() else "failed"
            raise
        finally:
            self.save(folder)
            if record.status == "stopped" and name == "train" and folder in self._last_checkpoints:
                update_costs(self._last_checkpoints[folder], record)

    def checkpointed(self, folder: Path, last: Path, flags: str = "") -> None:
        """Training can now be resumed from `last`, by the same command with these `flags`."""
        resumption.flags = flags
        if self._writes:
            self._last_checkpoints[folder] = last
        self.save(folder)

    def save(self, folder: Path) -> None:
        record = self.records[folder]
        record.repairs, record.shims = self.repairs.names, self.shims.names
        record.skipped = self.skipped
        if self._writes:
            record.save(folder)

    @property
    def skipped(self) -> dict[str, str]:
        """The shims and repairs that do not fit this script, each with the reason."""
        return self.shims.skipped | self.repairs.skipped

    def _sum_up_fixes(self) -> None:
        if not self._owes_summary:
            return
        self._owes_summary = False
        unfit = (
            f" Skipped, as they do not fit this script: {', '.join(self.skipped)}." if self.skipped else ""
        )
        hint = "" if self.options.lists_repairs else " --list-repairs lists them."
        say(f"{len(self.repairs.fixes)} repairs and {len(self.shims.fixes)} shims are on.{hint}{unfit}")
        if self.options.lists_repairs:
            for kind, ledger in {"repair": self.repairs, "shim": self.shims}.items():
                for fix in ledger.fixes:
                    say(f"{kind} {fix.__name__}: {summary(fix)}")
            for name, reason in self.skipped.items():
                say(f"skipped {name}: {reason}")

    def report(self) -> None:
        """The last word, after the host's own output."""
        for folder, record in self.records.items():
            for name, count in record.activity.items():
                if not count:
                    what = (
                        "no score" if name in self._editors else f"nothing in any of the {record.steps} steps"
                    )
                    say(f"Warning: {name} was on, but changed {what}.")
            if self._editors and not record.post_processing:
                say(f"Warning: the run gave {', '.join(self._editors)} no scores to edit.")
            for score in record.scores:
                say(_described(score))
            if record.time_s:
                say(_costs(record))
            say(f"Run record: {folder.absolute() / RECORD_NAME}")


def _costs(record: RunRecord) -> str:
    stages = (f"{name} {it:.0f} s, {record.energy_kwh[name]:.3g} kWh" for name, it in record.time_s.items())
    estimated = sorted(set().union(*record.energy_estimated.values()))
    remark = f" (estimated for {', '.join(estimated).upper()})" if estimated else ""
    return f"Time and energy{remark}: {'; '.join(stages)}"


def _described(score: Mapping[str, Any]) -> str:
    remarks = [score["convention"]]
    if not score["whole_test_set"]:
        remarks.append("part of the test set only")
    if n_missing := score.get("missing_clips"):
        remarks.append(f"without {n_missing} missing clips")
    if n_leaked := score.get("tuned_on_test_clips"):
        remarks.append(f"tuned on {n_leaked} of the test clips, so too high")
    model = f"{score['model']}, post-processed" if score.get("post_processed") else score["model"]
    return f"{model}: PSDS1 {score['psds1']:.4f}, PSDS2 {score['psds2']:.4f} ({', '.join(remarks)})"
