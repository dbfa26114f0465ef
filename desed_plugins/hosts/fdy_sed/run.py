"""One run of a script of FDY-SED's family: its stages, and their record."""

from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import nn

from desed_plugins.core.pipeline import Pipeline
from desed_plugins.data.host_configs import data_section
from desed_plugins.errors import UserError
from desed_plugins.hosts import stamp
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fdy_sed.config import is_partial
from desed_plugins.hosts.fdy_sed.host import LoopHost
from desed_plugins.hosts.fdy_sed.loading import ConfigLoading
from desed_plugins.hosts.fdy_sed.scores import ScoreWatch
from desed_plugins.hosts.fdy_sed.training import Training
from desed_plugins.hosts.final_scoring import DEFAULT_N_THRESHOLDS, FinalScoring
from desed_plugins.hosts.fixes import wrap
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.step.soft_tags import refuse_soft_tags
from desed_plugins.messages import say

State = MutableMapping[str, Any]


class Run:
    def __init__(
        self, code: ScriptCode, session: Session, loading: ConfigLoading, state: State, stack: ExitStack
    ) -> None:
        """`state` is the script's `train_cfg`. `stack` is closed when the run ends, however that happens."""
        self._code, self._session, self._stack = code, session, stack
        self.state, self.config, self.classes = state, loading.current, loading.classes
        self._plugins = session.plugins(self.config)
        self.pipeline = Pipeline.within(self._plugins)
        if self.config["training"].get("afl_loss") and not self.config["training"].get("test_only"):
            refuse_soft_tags(self.pipeline, "training.afl_loss")
        self._final = FinalScoring(self._plugins, data_section(self.config), self.classes)
        self.training: Training | None = None

    def open_training(self, folder: Path, seed: int, resumed: Path | None) -> None:
        self._folder, self._resumed = folder, resumed
        plugins = {"plugins": self.pipeline.options, "activity": self.pipeline.activity}
        self._record = self._session.open_record(folder, seed=seed, classes=self.classes, **plugins)
        say(f"Seed {seed}. Plugins: {', '.join(self._plugins.plugins) or 'none'}")

    def open_test(self, folder: Path, seed: int, tested: Path, trained: stamp.Stamp) -> None:
        self._folder, layers = folder, [stamp.network_plugins(trained)]
        self._record = self._session.open_record(folder, seed=seed, classes=self.classes)
        stamp.record_tested(self._record, tested, trained)

        def load_weights(original: Any, network: nn.Module, *args: Any, **kwargs: Any) -> Any:
            """The network gets the checkpoint's layers first."""
            if layers and any(network is it for it in self.state.values()):
                layers.pop().setup(self._host())
            return original(network, *args, **kwargs)

        self._stack.enter_context(wrap(nn.Module, "load_state_dict", load_weights))

    def train(self, loop: Callable[[], Any]) -> Any:
        if self.training is None:
            host = self._host()
            self._stage = self._stack.enter_context(ExitStack())
            self._stage.enter_context(self._session.stage(self._folder, "train"))
            self._stage.enter_context(host.patches)
            self.training = Training(host, self._plugins, self.pipeline, self._session, self._folder)
            self._stage.enter_context(self.training.running(self._resumed))
            self._trained = host
        return self.training.train(loop)

    def test(self, test: Callable[[], Any]) -> Any:
        host, watch = self._host(), ScoreWatch()
        if self.training:
            self._stage.close()
            host.route = self._trained.route
        with (
            self._session.accelerated(self._plugins, host, self._folder),
            self._session.stage(self._folder, "test"),
        ):
            with watch.watching(self._code):
                figures = test()
            training = host.config["training"]
            self._record.scores = [
                it | {"whole_test_set": not is_partial(training)} for it in watch.scores(figures)
            ]
            n_thresholds = training.get("n_test_thresholds", DEFAULT_N_THRESHOLDS)
            self._final.complete(
                self._record, self._folder, host.predict_split, host.geometry.label_frame_s, n_thresholds
            )
        return figures

    def _host(self) -> LoopHost:
        host = LoopHost(self._code, self.state, self.config, self.classes, self._session.options)
        if "classes" in self.config and host.classes != self.classes:
            raise UserError(f"The script did not take the config's `classes:`. It uses {host.classes}.")
        self._record.classes = host.classes
        return host
