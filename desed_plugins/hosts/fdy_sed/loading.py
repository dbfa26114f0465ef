"""The config that a script of FDY-SED's family gets: the user's file and flags, checked before any work."""

import glob
import inspect
import sys
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from typing import Any

from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.host_configs import data_section
from desed_plugins.data.splits import Split, left_out_of_training
from desed_plugins.hosts.fdy_sed import config as configs
from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fdy_sed.flags import Flags
from desed_plugins.hosts.fixes import Patches
from desed_plugins.hosts.inputs import UNKNOWN_CLASSES, serve_tables, unlist_missing
from desed_plugins.hosts.session import Session
from desed_plugins.hosts.trial_data import for_trial
from desed_plugins.settings import read_yaml

CLASS_LIST = "get_labeldict"


class ConfigLoading:
    def __init__(self, stack: ExitStack, code: ScriptCode, session: Session, flags: Flags) -> None:
        self._stack, self._code, self._session, self._flags = stack, code, session, flags
        self._first: dict[str, Any] | None = None
        self._splits: dict[str, Split] = {}
        self.current: dict[str, Any] = {}
        """The one that the script holds, with whatever it has put into it since."""
        self.classes: list[str] = []
        if flags.conf_file and code.get(code.outline.config_reader):
            # The script's default need not exist.
            stack.enter_context(code.wrapped(code.outline.config_reader, self._read_given_file))

    def amended(self, content: Any, source: str) -> Any:
        """What the script is to get in place of the YAML that it has just read."""
        if not isinstance(content, dict):
            return content
        if "batch_size" in content and "training" not in content and self._first:
            server = content | {key: self._first[key] for key in configs.SERVER_KEYS if key in self._first}
            self._check_sizes(server["batch_size"])
            return server
        if "training" not in content and source != str(self._flags.conf_file):
            return content
        # Read once, so that editing the file for the next experiment does not reach the repeats of this one.
        if self._first is None:
            path = self._flags.conf_file
            self._first = self._checked(read_yaml(path) if path else content, path or source)
            self._check_sizes(self._first["training"].get("batch_size", ()))
        self.current = deepcopy(self._first)
        return self.current

    def _read_given_file(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        # Unlike the script's own reading, this says what is wrong with a file that is not valid.
        read_yaml(path := self._flags.conf_file or Path())
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        if isinstance(call.arguments.get(first := next(iter(call.arguments), "")), str | Path):
            call.arguments[first] = str(path)
        return original(*call.args, **call.kwargs)

    def _checked(self, config: dict[str, Any], source: object) -> dict[str, Any]:
        code, flags, session = self._code, self._flags, self._session
        configs.check_keys(config, source, code.text)
        training, scratch = config["training"], session.options.trial_folder
        if flags.test_from_checkpoint:
            training["test_only"] = True
        if flags.log_dir or scratch:
            config["generals"]["save_folder"] = str(scratch / "run" if scratch else flags.log_dir)
        if scratch:
            training["n_epochs"] = 1
        flags.seeds(training["seed"])
        session.plugins(config)
        stock = code.get(CLASS_LIST)
        self.classes = configs.checked_classes(config, stock() if stock else DESED_CLASSES)
        if stock and "classes" in config:
            numbered = {name: index for index, name in enumerate(self.classes)}
            self._stack.enter_context(code.wrapped(CLASS_LIST, lambda _: numbered.copy()))
        if stock or "classes" in config:
            self._splits = configs.checked_splits(config, self.classes)
            session.left_out_of_training = left_out_of_training(self._splits)
            served = for_trial(self._splits) if scratch else self._splits
            session.repairs.apply(self._stack, [checked_tables], code, data_section(config), served)
        else:
            session.repairs.skipped[checked_tables.__name__] = UNKNOWN_CLASSES
        return config

    def _check_sizes(self, batch_sizes: list[int]) -> None:
        assert self._first
        if not (training := self._first["training"]).get("test_only"):
            configs.check_sizes(batch_sizes, training, self._splits)


def checked_tables(code: ScriptCode, data: dict[str, Any], splits: dict[str, Split]) -> Patches:
    """Labels and audio are checked before any training, and tables are read however they were saved."""
    yield serve_tables(data, splits)
    for owner in (glob, *(sys.modules.get(it.get("__name__", "")) for it in code.namespaces)):
        if inspect.isfunction(getattr(owner, "glob", None)):
            yield unlist_missing(owner, data, splits)
