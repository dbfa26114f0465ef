"""What the package tells the user while it works."""

import sys
from typing import Any

LOG_FILE_INTERVAL_S = 15


def say(message: str) -> None:
    # Not `logging`: hosts and their libraries reconfigure it, and these lines must not be lost.
    print(f"[desed-plugins] {message}", file=sys.stderr, flush=True)


def progress_bar(**options: Any) -> Any:
    """A tqdm bar that does not flood a log file."""
    from tqdm import tqdm

    return tqdm(mininterval=0.2 if sys.stderr.isatty() else LOG_FILE_INTERVAL_S, **options)
