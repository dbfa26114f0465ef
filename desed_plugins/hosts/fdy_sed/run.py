"""One call of FDY-SED's `main`: its stages, and their record."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.data.host_configs import data_section
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.batches import refuse_soft_tags
from desed_plugins.hosts.compat.scorers import installed_convention
from desed_plugins.hosts.fdy_sed.config import is_partial
from desed_plugins.hosts.fdy_sed.host import LoopHost
from desed_plugins.hosts.fdy_sed.training import Training
from desed_plugins.hosts.final_scoring import FinalScoring
from desed_plugins.hosts.session import Session
from desed_plugins.messages import say

# Where PSDS1 stands in what the script's `test` returns. PSDS2 follows it.
PSDS1_PLACES = {"student": 0, "teacher": 7}


class Run:
    """Once it is opened, its methods wrap the script's functions of the same names."""

    def __init__(self, script: Any, session: Session, configs: dict[str, Any], stack: ExitStack) -> None:
        """`stack` is closed when the run ends, however that happens."""
        self._script, self._session, self._configs = script, session, configs
        self._stack = stack
        self.classes = list(script.get_labeldict())
        self._plugins = session.plugins(configs)
        self.pipeline = Pipeline.within(self._plugins)
        if configs["training"].get("afl_loss") and not configs["training"]["test_only"]:
            refuse_soft_tags(self.pipeline, "training.afl_loss")
        self._final = FinalScoring(self._plugins, data_section(configs), self.classes)
        self._training: Training | None = None
        self._tested_stamp = stamp.UNSTAMPED

    def open_training(self, folder: Path, seed: int, resumed: Path | None, tests_last: bool) -> None:
        self._folder, self._resumed, self._tests_last = folder, resumed, tests_last
        plugins = {"plugins": self.pipeline.options, "activity": self.pipeline.activity}
        self._record = self._session.open_record(folder, seed=seed, classes=self.classes, **plugins)
        say(f"Seed {seed}. Plugins: {', '.join(self._plugins.plugins) or 'none'}")

    def open_test(self, folder: Path, seed: int, tested: Path, trained: stamp.Stamp) -> None:
        self._folder, self._tested_stamp = folder, trained
        self._record = self._session.open_record(folder, seed=seed, classes=self.classes)
        stamp.record_tested(self._record, tested, trained)

    def get_models(self, original: Any, configs: Any, train_cfg: Any, *args: Any) -> Any:
        student, teacher = original(configs, train_cfg, *args)
        if type(student).__name__.endswith("DataParallel"):
            raise UserError("The plugins run on one device. Leave out --multigpu.")
        host = self._host(train_cfg | {"net": student, "ema_net": teacher})
        stamp.network_plugins(self._tested_stamp).setup(host)
        return student, teacher

    def train(self, original: Any, train_cfg: dict[str, Any]) -> Any:
        if self._training is None:
            self._stage = self._stack.enter_context(ExitStack())
            self._stage.enter_context(self._session.stage(self._folder, "train"))
            host = self._host(train_cfg)
            self._stage.enter_context(host.patches)
            self._training = Training(
                host, self._plugins, self.pipeline, self._session, self._folder, self._tests_last
            )
            self._stage.enter_context(self._training.running(self._resumed))
        return self._training.train(original, train_cfg)

    def validation(self, original: Any, train_cfg: dict[str, Any]) -> Any:
        return self._training.validation(original, train_cfg) if self._training else original(train_cfg)

    def update(self, original: Any, *args: Any) -> Any:
        """Of `BestModels`, which the script calls at the end of each epoch."""
        assert self._training
        return self._training.end_epoch(original, *args)

    def test(self, original: Any, train_cfg: dict[str, Any]) -> Any:
        if self._training:
            self._stage.close()
        host = self._host(train_cfg)
        with (
            self._session.accelerated(self._plugins, host, self._folder),
            self._session.stage(self._folder, "test"),
        ):
            figures = original(train_cfg)
            self._record.scores = [
                {
                    "model": model,
                    "convention": installed_convention(),
                    "psds1": float(figures[place]),
                    "psds2": float(figures[place + 1]),
                    "whole_test_set": not is_partial(train_cfg),
                }
                for model, place in PSDS1_PLACES.items()
            ]
            frame_s, n_thresholds = host.geometry.label_frame_s, train_cfg["n_test_thresholds"]
            self._final.complete(self._record, self._folder, host.predict_split, frame_s, n_thresholds)
        return figures

    def _host(self, train_cfg: dict[str, Any]) -> LoopHost:
        return LoopHost(self._script, train_cfg, self._configs["feature"])
