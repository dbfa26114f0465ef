"""From a path that the user gave to the checkpoint that it means, and the record of its run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from desed_plugins.core.record import RECORD_NAME, read_record
from desed_plugins.errors import UserError, listed
from desed_plugins.hosts.checkpoint_files import LAST, read_checkpoint
from desed_plugins.hosts.fdy_sed.checkpoint import best_weights_in
from desed_plugins.hosts.stamp import LAST_IS_BEST, STAMP_KEY


@dataclass(frozen=True)
class Run:
    checkpoint: Path
    record: Mapping[str, Any]
    """Empty if there is none."""

    @classmethod
    def at(cls, path: Path) -> "Run":
        """`path` is a checkpoint, or a run's folder, which stands for the model that the run tested."""
        if not path.exists():
            raise UserError(f"There is no checkpoint or run at {path}.")
        if path.is_file():
            return cls(path, read_record(path.parent))
        record = read_record(path)
        return cls(_tested_in(path, record), record)

    def editors(self, role: str) -> dict[str, Any] | None:
        """The plugins that edited the test scores, with their options as tuned."""
        return self.record.get("post_processing", {}).get(role, {}).get("options")


def with_averaged_runs(paths: Sequence[Path], role: str) -> list[Run]:
    """The runs at `paths`, and those whose scores the plugin `average` mixed into the first one's test."""
    runs = list(map(Run.at, paths))
    for scores in map(Path, (runs[0].editors(role) or {}).get("average", {}).get("runs", ())):
        # A run keeps its scores in scores/MODEL/SPLIT.
        folder = (scores / "../../..").resolve()
        if (folder / RECORD_NAME).exists():
            runs.append(Run.at(folder))
        elif len(paths) == 1:
            raise UserError(
                f"{paths[0]} was tested averaged with {scores}. Which model gave those? Name it too."
            )
    first_of = {run.checkpoint.resolve(): run for run in reversed(runs)}
    return [run for run in runs if first_of[run.checkpoint.resolve()] is run]


def _tested_in(folder: Path, record: Mapping[str, Any]) -> Path:
    if best := best_weights_in(folder, "student"):
        return best
    if (folder / LAST).exists():
        return _best_before(folder / LAST)
    if tested := record.get("checkpoint"):
        if not Path(tested).exists():
            raise UserError(
                f"The run in {folder} tested {tested}, which is gone. Name the checkpoint itself."
            )
        return Run.at(Path(tested)).checkpoint
    inside = sorted(str(it.relative_to(folder)) for it in (*folder.glob("*.ckpt"), *folder.glob(f"*/{LAST}")))
    runs = listed([it.removesuffix(f"/{LAST}") for it in inside])
    question = f" Which of these is meant: {runs}?" if inside else ""
    raise UserError(f"{folder} is not the folder of one run.{question}")


def _best_before(last: Path) -> Path:
    """A resumed run's best model may lie in the folder of an earlier attempt."""
    checkpoint = read_checkpoint(last)
    if checkpoint.get(STAMP_KEY, {}).get("steps") == 0:
        raise UserError(f"The run in {last.parent} has not finished an epoch, so it has no trained model.")
    state = next((it for it in checkpoint.get("callbacks", {}).values() if it.get("best_model_path")), None)
    if state is None:
        return last
    written = Path(state["best_model_path"])
    # The folders may have moved since.
    for path in (
        last.with_name(written.name),
        last.resolve().parent.with_name(written.parent.name) / written.name,
        written,
    ):
        if path.is_file():
            return path
    if state.get(LAST_IS_BEST):
        return last
    raise UserError(f"The run's best model, {written}, is gone. Name {last} to use its last epoch.")
