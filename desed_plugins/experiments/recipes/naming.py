"""Names for files that are equal exactly when the work behind them is."""

import hashlib
import json
import re
from typing import Any

MAX_WORDS_LENGTH = 60


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:12]


def file_name(words: str, content: Any) -> str:
    """The words are for people, and may be anything. The digest alone tells names apart."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", words).strip("_")[:MAX_WORDS_LENGTH]
    return f"{readable}-{digest_of(content)}".removeprefix("-")
