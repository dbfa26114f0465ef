"""Files from Zenodo: resumed where they stopped, and checked against the record's MD5."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from desed_plugins import __version__
from desed_plugins.errors import UserError
from desed_plugins.files import check_space, digest
from desed_plugins.messages import say

ZENODO = "https://zenodo.org"
HEADERS = {"User-Agent": f"desed-plugins/{__version__}"}
TIMEOUT_S = 60
PAUSES_S = (1, 5, 20)
"""Between attempts that bring nothing."""
RATE_LIMIT_WINDOW_S, MAX_PAUSE_S = 60, 600
TOO_MANY_REQUESTS, PARTIAL_CONTENT = 429, 206

Result = TypeVar("Result")


@dataclass(frozen=True)
class ZenodoFile:
    record: int
    name: str

    def url(self, server: str = ZENODO) -> str:
        return f"{server}/record/{self.record}/files/{self.name}?download=1"


def fetch(file: ZenodoFile, folder: Path, server: str = ZENODO) -> Path:
    """The verified file, in `folder`. Until then its name ends in `.part`."""
    path, partial = folder / file.name, folder / f"{file.name}.part"
    if path.exists():
        return path
    size, md5 = _size_and_md5(file, server)
    folder.mkdir(parents=True, exist_ok=True)
    partial.touch()
    # As much again to unpack it.
    check_space(folder, 2 * size - partial.stat().st_size)
    url = file.url(server)
    _retried(url, lambda: _continue(partial, url, size), lambda: partial.stat().st_size)
    if digest(partial, "md5") != md5:
        partial.unlink()
        raise UserError(f"{file.name} does not match its checksum, and was discarded. Run the command again.")
    return partial.rename(path)


def _size_and_md5(file: ZenodoFile, server: str) -> tuple[int, str]:
    url = f"{server}/api/records/{file.record}"

    def record() -> bytes:
        with urlopen(Request(url, headers=HEADERS), timeout=TIMEOUT_S) as response:
            return response.read()

    try:
        entry = {entry["key"]: entry for entry in json.loads(_retried(url, record))["files"]}[file.name]
        return int(entry["size"]), entry["checksum"].removeprefix("md5:")
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{url} does not give the size and checksum of {file.name}.") from None


def _retried(url: str, attempt: Callable[[], Result], n_bytes: Callable[[], int] = lambda: 0) -> Result:
    """Gives up after the last of the pauses. They start anew whenever `n_bytes` has grown."""
    pauses, most = iter(PAUSES_S), n_bytes()
    while True:
        try:
            return attempt()
        except (OSError, HTTPException) as error:
            problem, asked_s = f"Cannot download {url}: {error}.", 0.0
            if isinstance(error, HTTPError) and error.code == TOO_MANY_REQUESTS:
                asked_s = _until_the_limit_ends_s(error.headers)
            elif isinstance(error, HTTPError) and error.code < 500:
                raise UserError(problem) from None
        if n_bytes() > most:
            pauses, most = iter(PAUSES_S), n_bytes()
        elif asked_s > MAX_PAUSE_S:
            raise UserError(f"{problem} Run the command again in {asked_s / 60:.0f} minutes.")
        elif (pause_s := next(pauses, None)) is None:
            raise UserError(f"{problem} Run the command again to go on from there.")
        else:
            say(f"{problem} Trying again in {max(pause_s, asked_s):.0f} s.")
            time.sleep(max(pause_s, asked_s))


def _until_the_limit_ends_s(headers: Message) -> float:
    """A second more than the headers say, since they are rounded."""
    with suppress(TypeError, ValueError):
        return int(headers["Retry-After"]) + 1
    with suppress(TypeError, ValueError):
        # By the server's clock, from which this machine's may differ.
        return int(headers["X-RateLimit-Reset"]) - parsedate_to_datetime(headers["Date"]).timestamp() + 1
    return RATE_LIMIT_WINDOW_S + 1


def _continue(partial: Path, url: str, size: int) -> None:
    if partial.stat().st_size >= size:
        return
    request = Request(url, headers=HEADERS | {"Range": f"bytes={partial.stat().st_size}-"})
    with urlopen(request, timeout=TIMEOUT_S) as response:
        # A server may ignore the range, and send the whole file.
        mode = "ab" if response.status == PARTIAL_CONTENT else "wb"
        with (
            partial.open(mode) as out,
            tqdm(
                desc=partial.stem, total=size, initial=out.tell(), unit="B", unit_scale=True, disable=None
            ) as bar,
        ):
            while chunk := response.read1(min(2**20, size - out.tell())):
                bar.update(out.write(chunk))
    if partial.stat().st_size < size:
        raise ConnectionError("the connection closed early")
