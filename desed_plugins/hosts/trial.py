"""A script's run in miniature: one step, then validation and a test on a few clips, in a scratch folder."""

import os
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from desed_plugins.core.selection import PluginRequest
from desed_plugins.errors import UserError
from desed_plugins.hosts.adapter import Adapter, Findings
from desed_plugins.hosts.description import Description
from desed_plugins.hosts.fixes import summary
from desed_plugins.hosts.launcher import new_session, run_in_session
from desed_plugins.hosts.options import LaunchOptions
from desed_plugins.hosts.session import Session
from desed_plugins.settings import as_yaml


@dataclass(frozen=True)
class Trial:
    session: Session
    problems: list[str]

    @property
    def outcome(self) -> str:
        if self.problems:
            return "failed"
        record = next(iter(self.session.records.values()))
        stages = ["a training step and validation"] * ("train" in record.time_s)
        stages += ["a test"] * (record.status == "finished")
        return f"passed {', and '.join(stages)}, with {', '.join(record.plugins) or 'no plugins'}"

    @property
    def found(self) -> str:
        if not (found := Description(**self.session.found).model_dump(mode="json", exclude_defaults=True)):
            return ""
        augmentations = (
            it for record in self.session.records.values() for it in record.augmentations.items()
        )
        return as_yaml(found) + "".join(f"# {name} {treatment}\n" for name, treatment in augmentations)

    def add_to(self, findings: Findings) -> None:
        findings.shims = self.session.shims.names
        findings.repairs = {fix.__name__: summary(fix) for fix in self.session.repairs.fixes}
        findings.skipped = self.session.skipped
        findings.missing = list(dict.fromkeys(self.problems + findings.missing))


def take_trial(adapter: Adapter, arguments: Sequence[str], request: PluginRequest) -> Trial:
    problems = []
    with tempfile.TemporaryDirectory(prefix="desed-plugins-") as scratch:
        options = LaunchOptions(adapter.description, trial_folder=Path(scratch))
        session, log = new_session(adapter, arguments, request, options), Path(scratch, "output.txt")
        try:
            # A trial is no experiment, and must not show up among the user's online.
            with _output_to(log), mock.patch.dict(os.environ, WANDB_MODE="disabled"):
                run_in_session(adapter, arguments, session)
        except UserError as error:
            problems = str(error).splitlines()
        except SystemExit:
            last_words = log.read_text(errors="replace").strip().splitlines()[-1:]
            problems = [f"{adapter.script.name} stopped. {''.join(last_words)}"]
        except Exception as error:
            problems = [_located(error, adapter.root)]
    return Trial(session, problems)


def _located(error: Exception, root: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((it for it in reversed(frames) if Path(it.filename).is_relative_to(root)), frames[-1])
    return f"{frame.filename}, line {frame.lineno}, in {frame.name}: {type(error).__name__}: {error}"


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """At the level of the process, since loggers and workers hold on to the streams."""
    streams = {1: sys.stdout, 2: sys.stderr}
    originals = {number: os.dup(number) for number in streams}
    with path.open("w") as file:
        try:
            for number, stream in streams.items():
                stream.flush()
                os.dup2(file.fileno(), number)
            yield
        finally:
            for number, stream in streams.items():
                stream.flush()
                os.dup2(originals[number], number)
                os.close(originals[number])
