"""What the package tells the user while it works."""

import sys


def say(message: str) -> None:
    # Not `logging`: hosts and their libraries reconfigure it, and these lines must not be lost.
    print(f"[desed-plugins] {message}", file=sys.stderr, flush=True)
