"""How a command ends when it is stopped, meets a full disk or gets bad input: one line and an exit code."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from desed_plugins.errors import EXIT_CODE, UserError, lack_of_space
from desed_plugins.messages import say
from desed_plugins.signals import STOP_SIGNALS, Stopped, kill_descendants, stoppable


@dataclass
class Resumption:
    """How the work can be taken up again. Whatever saves it keeps this current."""

    command: str = "the same command"
    flags: str | None = None
    """What to add to the command. None while there is nothing to resume."""

    def __str__(self) -> str:
        if self.flags is None:
            return ""
        return f" To resume, run {self.command} {f'with {self.flags}' if self.flags else 'again'}"


resumption = Resumption()


@contextmanager
def clean_exit(tell: Callable[[str], None] = say) -> Iterator[None]:
    """Around all of a process's work. An error that the user cannot cure keeps its traceback."""
    try:
        with stoppable(), _full_disk_reported_once():
            yield
        return
    except UserError as error:
        tell(f"Error: {error}")
        sys.exit(EXIT_CODE)
    except Stopped as stop:
        line, code = f"{stop}{resumption}", stop.exit_code
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: os._exit(code))
        # A loader that was stopped while it started its workers fails in its finaliser.
        sys.unraisablehook = lambda _: None
    except Exception as error:
        if not (cause := lack_of_space(error)):
            raise
        line = f"Error: Cannot write {cause.filename or 'a file'}: {cause.strerror}. Make room.{resumption}"
        code = EXIT_CODE
    kill_descendants()
    tell(line)
    sys.exit(code)


@contextmanager
def _full_disk_reported_once() -> Iterator[None]:
    """`logging` and TensorBoard's thread would each print a traceback. The next checkpoint gives the line."""
    in_thread, in_logging = threading.excepthook, logging.Handler.handleError

    def on_thread_error(report: Any) -> None:
        if not lack_of_space(report.exc_value):
            in_thread(report)

    def on_logging_error(handler: logging.Handler, record: logging.LogRecord) -> None:
        if not lack_of_space(sys.exception()):
            in_logging(handler, record)

    # Not with `mock`, whose import every `--help` would wait for.
    threading.excepthook, logging.Handler.handleError = on_thread_error, on_logging_error  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        threading.excepthook, logging.Handler.handleError = in_thread, in_logging  # type: ignore[method-assign]
