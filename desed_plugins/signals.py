"""Ctrl-C and SIGTERM as an exception, which waits while something is being saved."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# One request often arrives twice: from the terminal or scheduler, and passed on by a parent process.
SAME_REQUEST_S = 1.0
RETRY_S = 0.05


class Stopped(BaseException):
    """No KeyboardInterrupt, which Lightning would turn into the exit code 1."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.exit_code = 128 + number


@dataclass
class _Request:
    number: int | None = None
    time: float = 0
    n_holds: int = 0
    was_dropped: bool = False
    """Whether its exception was raised in a finaliser, where Python drops it."""


_request = _Request()


def is_stopping() -> bool:
    return _request.number is not None


def raise_if_stopping() -> None:
    if _request.number is not None:
        _request.was_dropped = False
        raise Stopped(_request.number)


@contextmanager
def stoppable() -> Iterator[None]:
    """Inside, the first signal raises `Stopped`, and a second one ends the process at once."""
    owner, show_unraisable = os.getpid(), sys.unraisablehook

    def on_signal(number: int, _frame: Any) -> None:
        if os.getpid() == owner:
            _take(number)
        # A forked worker leaves Ctrl-C to its parent, which ends it with SIGTERM.
        elif number == signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def on_unraisable(report: Any) -> None:
        if isinstance(report.exc_value, Stopped):
            _request.was_dropped = True
            retry = threading.Timer(RETRY_S, os.kill, (owner, _request.number))
            stack.callback(retry.cancel)
            retry.start()
        elif not is_stopping():
            show_unraisable(report)

    with ExitStack() as stack:
        stack.callback(setattr, _request, "number", None)
        stack.callback(setattr, sys, "unraisablehook", show_unraisable)
        sys.unraisablehook = on_unraisable
        stack.callback(signal.signal, signal.SIGCHLD, signal.getsignal(signal.SIGCHLD))
        for number in STOP_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, on_signal))
        try:
            yield
        except Exception:
            # Such as that of a worker or another process that got the signal too.
            raise_if_stopping()
            raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A first signal takes effect only after the block."""
    _request.n_holds += 1
    try:
        yield
    finally:
        _request.n_holds -= 1
    if not _request.n_holds:
        raise_if_stopping()


@contextmanager
def deaf_children() -> Iterator[None]:
    """Signals to the processes that the block starts wait until those `listen`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def listen() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def kill_descendants() -> None:
    import psutil

    killed = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            # Python's own helper ends with this process, and tidies up after the others.
            if "multiprocessing.resource_tracker" not in " ".join(process.cmdline()):
                process.kill()
                killed.append(process)
    psutil.wait_procs(killed, timeout=1)


def _take(number: int) -> None:
    if not is_stopping() or _request.was_dropped:
        _request.number, _request.time = number, time.monotonic()
        # torch's handler raises wherever this process is when a loader's worker dies of the same signal.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if not _request.n_holds:
            raise_if_stopping()
    elif time.monotonic() - _request.time > SAME_REQUEST_S:
        _quit(Stopped(number))


def _quit(stop: Stopped) -> NoReturn:
    kill_descendants()
    os._exit(stop.exit_code)
