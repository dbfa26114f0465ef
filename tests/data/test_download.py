"""`data download`, against a local Zenodo, and with yt-dlp itself on a local server of webm and m4a files."""

import asyncio
import hashlib
import io
import json
import multiprocessing
import socket
import sys
import tarfile
import threading
import zipfile
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
import soundfile

from desed_plugins.data import zenodo
from desed_plugins.data.archives import unpack
from desed_plugins.errors import UserError
from desed_plugins.experiments.data_sets import desed_layout, libraries, youtube
from tests.data.material import STRONG_HEADER, contents, halve, noise

needs_desed = pytest.mark.skipif(not find_spec("desed"), reason="needs the extra synth")

FILE = zenodo.ZenodoFile(7, "file.bin")
CONTENT = np.random.default_rng(0).bytes(100_000)
WEAK, GONE, UNLABELLED, TESTED, STRONG = (f"Y{letter * 11}_1.000_2.000.wav" for letter in "wguts")
# YouTube's formats: codec, rate, and the container's name in FFmpeg.
FORMATS = {"webm": ("libopus", 48000, "webm"), "m4a": ("aac", 44100, "ipod")}
SERVER_TIME, SERVER_DATE = 1_000_000_000, "Sun, 09 Sep 2001 01:46:40 GMT"


def sweeps(start_s, end_s, rate):
    """(samples, 2). One channel rises and one falls, so no two moments and no two channels are alike."""
    times_s = np.arange(round(start_s * rate), round(end_s * rate))[:, None] / rate
    return 0.4 * np.sin(2 * np.pi * times_s * ([300, 3000] + times_s * [300, -200]))


@cache
def encoded(suffix, n_channels=2):
    """3 s of `sweeps`."""
    codec, rate, container_name = FORMATS[suffix]
    layout, samples = ("mono", "stereo")[n_channels - 1], sweeps(0, 3, rate)[:, :n_channels]
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T, np.float32), "fltp", layout)
    frame.sample_rate, frame.pts = rate, 0
    with av.open(buffer := io.BytesIO(), "w", container_name) as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=192_000 * n_channels)
        container.mux(stream.encode(frame) + stream.encode(None))
    return buffer.getvalue()


def assert_is_the_cut(path, start_s, end_s, n_channels=2):
    """The codecs' own error is below this limit, and that of a shift by one sample above."""
    audio, rate = soundfile.read(path, always_2d=True)
    expected = sweeps(start_s, end_s, 44100)[:, :n_channels]
    assert (rate, soundfile.info(path).subtype, audio.shape) == (44100, "PCM_16", expected.shape)
    assert np.linalg.norm(audio - expected) / np.linalg.norm(expected) < 0.08


def numbered_clips(n_clips):
    return [f"Y{number:011d}_1.000_2.000.wav" for number in range(n_clips)]


def wav(seed):
    soundfile.write(buffer := io.BytesIO(), noise(seed), 16000, format="WAV")
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def labels(clip):
    return f"{STRONG_HEADER}{clip}\t0\t1\tDog\n".encode()


def small_desed():
    synthetic = {}
    for split in ("train", "validation"):
        synthetic[f"dcase_synth/audio/{split}/synthetic21_{split}/soundscapes/0.wav"] = wav(split)
        synthetic[f"dcase_synth/metadata/{split}/synthetic21_{split}/soundscapes.tsv"] = labels("0.wav")
    tables = {
        "metadata/train/weak.tsv": f"filename\tevent_labels\n{WEAK}\tDog\n{GONE}\tCat\n".encode(),
        "metadata/train/unlabel_in_domain.tsv": f"filename\n{UNLABELLED}\n".encode(),
        "metadata/validation/validation.tsv": labels(TESTED),
    }
    public = {"metadata/eval/public.tsv": labels("p.wav"), "audio/eval/public/p.wav": wav("public")}
    return {
        desed_layout.AUDIOSET_TABLES: tarred(tables),
        desed_layout.STRONG_TABLE: labels(STRONG),
        desed_layout.SYNTHETIC: zipped(synthetic),
        desed_layout.PUBLIC_EVALUATION: tarred(public),
    }


class Sources(BaseHTTPRequestHandler):
    """Zenodo and YouTube.

    The server's `limits` are the headers of the next refusals, and its `mishaps` befall the next downloads.
    A video is a webm, unless `videos` has a file or a refusal for it.
    """

    def do_GET(self):
        server = self.server
        if self.path.startswith("/watch/"):
            server.asked.append(video := self.path.removeprefix("/watch/"))
            match server.videos.get(video, ("webm", encoded("webm"))):
                case suffix, content:
                    return self.answer(200, content, headers={"Content-Type": f"audio/{suffix}"})
                case refusal:
                    return self.answer(410, b"", reason=refusal)
        if server.limits and (headers := server.limits.pop(0)) is not None:
            return self.answer(429, b"Sorry", headers=headers)
        if self.path.startswith("/api/records/"):
            entries = [
                {
                    "key": file.name,
                    "size": len(content),
                    "checksum": f"md5:{hashlib.md5(content).hexdigest()}",
                }
                for file, content in server.files.items()
                if self.path == f"/api/records/{file.record}"
            ]
            return self.answer(200, json.dumps({"files": entries}).encode())
        (content,) = (content for file, content in server.files.items() if file.url("") == self.path)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        server.starts.append(start)
        match mishap := server.mishaps.pop(0) if server.mishaps else None:
            case "no ranges":
                return self.answer(200, content)
            case "garbled":
                return self.answer(206, content[start:][::-1])
            case int():
                return self.answer(mishap, b"Sorry")
        return self.answer(206, content[start:], n_sent=30_000 if mishap == "dropped" else None)

    def answer(self, status, body, n_sent=None, headers=None, reason=None):
        self.send_response_only(status, reason)
        for name, value in {"Content-Length": len(body), "Date": SERVER_DATE, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        # yt-dlp hangs up once it has seen what kind of file this is.
        with suppress(ConnectionError):
            self.wfile.write(body[:n_sent])

    def log_message(self, *_):
        """Kept out of the command's output."""


@pytest.fixture(autouse=True)
def only_this_machine(monkeypatch):
    resolve = socket.getaddrinfo

    def local_only(host, *arguments, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(autouse=True)
def pauses_s(monkeypatch):
    """Noted, and not waited for."""
    monkeypatch.setattr(zenodo, "PAUSES_S", (1, 5))
    monkeypatch.setattr(zenodo, "time", SimpleNamespace(sleep=(noted := []).append))
    return noted


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Sources) as server:
        server.files, server.mishaps, server.starts = {FILE: CONTENT} | small_desed(), [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.limits, server.asked, server.videos = [], [], {GONE[1:12]: "Video unavailable"}
        monkeypatch.setattr(youtube, "WATCH", f"{server.url}/watch/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def download(server, data_command):
    flags = ("--out", "desed", "--zenodo", server.url, "--jobs", 1)
    return lambda *more, **expected: data_command("download", *flags, *more, **expected)


@pytest.mark.parametrize(
    ("mishaps", "starts"),
    [
        (["dropped"] * 3, [0, 30_000, 60_000, 90_000]),
        (["dropped", 503, 429], [0, 30_000, 30_000, 30_000]),
        (["dropped", "no ranges"], [0, 30_000]),
    ],
)
def test_a_download_goes_on_where_it_stopped(mishaps, starts, server, tmp_path):
    server.mishaps = mishaps
    assert zenodo.fetch(FILE, tmp_path, server.url).read_bytes() == CONTENT
    assert server.starts == starts


def test_the_next_run_goes_on_too(server, tmp_path):
    server.mishaps = ["dropped", 500, 500, 500]
    with pytest.raises(UserError, match=r"HTTP Error 500.*Run the command again"):
        zenodo.fetch(FILE, tmp_path, server.url)
    assert [path.name for path in tmp_path.iterdir()] == ["file.bin.part"]
    assert zenodo.fetch(FILE, tmp_path, server.url).read_bytes() == CONTENT
    assert server.starts[-1] == 30_000


@pytest.mark.parametrize("n_earlier_requests", [0, 1], ids=["record", "file"])
@pytest.mark.parametrize(
    ("headers", "pause_s"),
    [({"Retry-After": 42}, 43), ({"X-RateLimit-Reset": SERVER_TIME + 30}, 31), ({"Retry-After": "soon"}, 61)],
)
def test_a_rate_limit_is_waited_out(n_earlier_requests, headers, pause_s, server, pauses_s, tmp_path):
    server.limits = [None] * n_earlier_requests + [headers]
    assert zenodo.fetch(FILE, tmp_path, server.url).read_bytes() == CONTENT
    assert pauses_s == [pause_s]


@pytest.mark.parametrize(
    ("limits", "advice", "waited_s"),
    [([{"Retry-After": 3000}], "in 50 minutes", []), ([{}] * 9, "to go on", [61] * 2)],
)
def test_a_long_or_endless_rate_limit_ends_the_command(limits, advice, waited_s, server, pauses_s, tmp_path):
    server.limits = limits
    with pytest.raises(UserError, match=f"429.*again {advice}"):
        zenodo.fetch(FILE, tmp_path, server.url)
    assert pauses_s == waited_s


@pytest.mark.parametrize(("mishap", "message"), [("garbled", "does not match its checksum"), (404, "404")])
def test_a_wrong_file_is_not_kept(mishap, message, server, tmp_path):
    server.mishaps = [mishap]
    with pytest.raises(UserError, match=message):
        zenodo.fetch(FILE, tmp_path, server.url)
    assert zenodo.fetch(FILE, tmp_path, server.url).read_bytes() == CONTENT
    assert server.starts == [0, 0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tar.gz", tarred({"fine": b"", "../../escaped": b"x"})),
        ("a.tar.gz", tarred({"link": Path("../.."), "link/escaped": b"x"})),
        ("a.tar.gz", tarred({"fine": CONTENT})[:50_000]),
        ("a.zip", zipped({"fine": CONTENT})[:50_000]),
    ],
    ids=["parent", "link", "half a tar", "half a zip"],
)
def test_an_archive_that_is_damaged_or_leads_outside_leaves_nothing(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match="Cannot unpack"):
        unpack(tmp_path / name, tmp_path / "deep/out")
    assert list(contents(tmp_path)) == [Path(name)]


def test_unpacking_stays_inside_and_replaces_nothing(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"../../up": "x", "tables/mine": "theirs", "tables/new": "new"}))
    (tmp_path / "out/tables").mkdir(parents=True)
    (tmp_path / "out/tables/mine").write_text("edited")
    unpack(tmp_path / "a.zip", tmp_path / "out")
    found = {str(path): content for path, content in contents(tmp_path / "out").items()}
    assert found == {"up": b"x", "tables/mine": b"edited", "tables/new": b"new"}


@pytest.mark.parametrize("package", ["av", "yt_dlp", "yt_dlp_ejs", "deno"])
def test_a_missing_package_is_named_before_any_download(package, download, server, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    printed = download(fails=True)
    assert f"packages: {package}." in printed
    assert 'pip install ".[download]"' in printed
    assert server.starts == []


def test_archives_alone_need_no_extra(download, tmp_path, monkeypatch):
    for package in youtube.PACKAGES:
        monkeypatch.setitem(sys.modules, package, None)
    download("--parts", "synthetic,public_eval")
    moved = (tmp_path / "desed").rename(tmp_path / "moved")
    assert (moved / "audio/train/synthetic21_train/soundscapes/0.wav").read_bytes() == wav("train")
    assert (moved / "metadata/eval/public_durations.tsv").read_text() == "filename\tduration\np.wav\t1.000\n"
    assert "Did you mean 'unlabeled'" in download("--parts", "unlabelled", fails=True)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("start_s", "end_s", "n_channels"),
    [(0, 1, 2), (1.25, 2.75, 2), (1, 2, 1)],
    ids=["start", "middle", "mono"],
)
def test_a_clip_is_cut_to_the_sample(suffix, start_s, end_s, n_channels, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    clip = f"Y-a_b-c_d-e__{start_s:.3f}_{end_s:.3f}.wav"
    server.videos[clip[1:12]] = suffix, encoded(suffix, n_channels)
    assert youtube.fetch_clips([clip], tmp_path, n_jobs=1) == {}
    assert_is_the_cut(tmp_path / clip, start_s, end_s, n_channels)


def test_a_clip_ends_where_its_video_does(server, tmp_path):
    clip = f"Y{'x' * 11}_2.000_12.000.wav"
    assert youtube.fetch_clips([clip], tmp_path, n_jobs=1) == {}
    assert_is_the_cut(tmp_path / clip, 2, 3)


def test_all_of_desed_arrives_and_the_gone_clips_are_listed(download, server, data_command, tmp_path):
    # Or `data check` would find the test clip among the training clips.
    server.videos[TESTED[1:12]] = "m4a", encoded("m4a")
    printed = download()
    assert "audio/train/weak 1 1 0" in " ".join(printed.split())
    assert "ERROR" not in printed
    assert [path.name for path in tmp_path.iterdir()] == ["desed"]

    out = tmp_path / "desed"
    assert_is_the_cut(out / "audio/train/weak" / WEAK, 1, 2)
    (missing,) = pd.read_csv(out / "missing_files/missing_files_weak.tsv", sep="\t").itertuples()
    assert (missing.filename, "Video unavailable" in missing.error, missing.gone) == (GONE, True, True)
    for config in ("config.yaml", "fdy_sed.yaml"):
        assert f"are missing: {GONE}" in data_command("check", out / config, fails=True)

    del server.videos[GONE[1:12]]
    download()
    assert not (out / "missing_files/missing_files_weak.tsv").exists()
    for config in ("config.yaml", "fdy_sed.yaml"):
        data_command("check", out / config)


def test_a_second_run_fetches_only_what_is_lacking_and_keeps_edits(download, server, tmp_path, monkeypatch):
    out, decode = tmp_path / "desed", av.open

    def interrupted(path):
        if "unlabel_in_domain" in path:
            raise KeyboardInterrupt
        return decode(path)

    encoded("webm")
    with monkeypatch.context() as patches:
        patches.setattr(av, "open", interrupted)
        with pytest.raises(AssertionError, match="130"):
            download()
    assert list((out / "audio/train/unlabel_in_domain").iterdir()) == []
    assert not (out / "config.yaml").exists()

    halve(out / "audio/train/weak" / WEAK)
    (out / "metadata/validation/validation.tsv").write_bytes(edited := labels(TESTED).replace(b"\t", b";"))
    (out / "config.yaml").write_text("mine")
    server.asked, server.starts = [], []
    download()
    assert (set(server.asked), server.starts) == ({clip[1:12] for clip in (WEAK, GONE, UNLABELLED)}, [])
    assert (out / "metadata/validation/validation.tsv").read_bytes() == edited
    assert (out / "config.yaml").read_text() == "mine"
    assert (out / "audio/train/weak" / f"{WEAK}.damaged").exists()


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="workers must inherit the address")
def test_clips_are_fetched_side_by_side_and_one_odd_video_ends_nothing(server, tmp_path):
    clips = [*numbered_clips(4), f"Y{'x' * 11}_5.000_6.000.wav"]
    server.videos[clips[2][1:12]] = "webm", CONTENT
    lacking = youtube.fetch_clips(clips, tmp_path, n_jobs=2)
    assert list(lacking) == [clips[2], clips[-1]]
    assert "ends at 3.0 s, before the clip starts" in lacking[clips[-1]].reason
    assert sorted(path.name for path in tmp_path.iterdir()) == [it for it in clips if it not in lacking]


@pytest.mark.parametrize(
    ("reason", "is_gone"),
    [
        ("Private video. Sign in if you've been granted access to this video", True),
        ("The uploader has not made this video available in your country", True),
        ("Join this channel to get access to members-only content like this video", True),
        ("This video is available to this channel's members on level: Gold (or any higher level)", True),
        ("Video unavailable. This content isn't available, try again later", False),
        ("Video unavailable. YouTube is requiring a captcha challenge before playback", False),
        ("Requested format is not available", False),
        ("HTTP Error 503: Service Unavailable", False),
    ],
)
def test_which_videos_are_gone(reason, is_gone):
    assert youtube.is_gone(f"ERROR: [youtube] {WEAK[1:12]}: {reason}") == is_gone


@pytest.mark.parametrize(
    ("answer", "advice", "wrong_advice"),
    [
        ("Video unavailable. Try again later", "Check the connection", "decode"),
        (("m4a", CONTENT), "could not be decoded", "connection"),
    ],
    ids=["turned away", "undecodable"],
)
def test_failures_in_a_row_end_the_command_with_their_cause(
    answer, advice, wrong_advice, server, tmp_path, monkeypatch
):
    monkeypatch.setattr(youtube, "MAX_FAILURES_IN_A_ROW", 3)
    clips = numbered_clips(9)
    server.videos = {clip[1:12]: answer for clip in clips} | {clips[1][1:12]: "Private video"}
    with pytest.raises(UserError, match=f"(?s)3 clips in a row failed.*{advice}") as refusal:
        youtube.fetch_clips(clips, tmp_path, n_jobs=1)
    assert wrong_advice not in str(refusal.value)
    assert len(set(server.asked)) == 5


def test_a_strange_name_is_refused(tmp_path):
    with pytest.raises(UserError, match="not names of AudioSet clips"):
        youtube.still_wanted([f"../{WEAK}"], tmp_path)


@needs_desed
def test_the_sources_and_folders_are_those_of_desed_itself(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    theirs, urls, folders = libraries.import_desed().download, set(), set()
    monkeypatch.setattr(theirs, "download_and_unpack_archive", lambda url, _: urls.add(url))
    monkeypatch.setattr(theirs, "download_audioset_files_from_csv", lambda *paths, **_: folders.add(paths))
    theirs.download_real("out")
    parts = ("weak", "unlabeled", "validation", "public_eval")
    ours = [subset for part in parts for subset in desed_layout.PARTS[part]]
    assert urls == {subset.file.url() for subset in ours}
    assert folders == {(f"out/{it.table}", f"out/{it.audio}") for it in ours if it.from_youtube}


@needs_desed
def test_desed_imports_where_asyncio_has_no_child_watcher(monkeypatch):
    libraries.import_desed()
    monkeypatch.delattr(asyncio, "FastChildWatcher", raising=False)
    for name in ("desed", "desed.download"):
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ImportError, match="FastChildWatcher"):
        __import__("desed")
    assert libraries.import_desed().download_real
    assert not hasattr(asyncio, "FastChildWatcher")
