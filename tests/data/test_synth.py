"""`data synth` and `data mismatch`, with the real Scaper."""

import json
import signal
import subprocess
import sys
import time
from contextlib import chdir
from importlib.util import find_spec
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml
from matplotlib.image import imread

from desed_plugins.builtin.config import Config
from desed_plugins.data.host_configs import data_section
from desed_plugins.experiments.data_sets import libraries, ready_configs
from desed_plugins.experiments.data_sets.options import SceneOptions
from desed_plugins.experiments.data_sets.synth import synthesise
from desed_plugins.settings import read_yaml
from tests.data.material import PITCHES_HZ, contents, noise, tone, write, write_soundbank
from tests.support.runs import python

pytestmark = pytest.mark.skipif(not find_spec("scaper"), reason="needs the extra synth")

N_CLIPS = {"synth": 12, "weak": 6, "unlabeled": 4, "synth_val": 4, "test": 12}
OPTIONS = {
    "events": "1,4",
    "snr": "6,30",
    "duration": 2,
    "sample_rate": 16000,
    "whole_events": False,
    "seed": 0,
}
FLAGS = ["--strong", 12, "--weak", 6, "--unlabeled", 4, "--validation", 4, "--test", 12, "--duration", 2]


@pytest.fixture(scope="module")
def soundbank(tmp_path_factory):
    return write_soundbank(tmp_path_factory.mktemp("soundbank"))


@pytest.fixture(scope="module")
def made(soundbank, tmp_path_factory):
    out = tmp_path_factory.mktemp("made")
    synthesise(soundbank, out, N_CLIPS, SceneOptions.parse(OPTIONS | {"jobs": 1}, "test"))
    return out


@pytest.fixture(scope="module")
def outdoors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outdoors")
    write(folder / "street.flac", tone(300, 12, 48000) / 1000, 48000, "PCM_24")
    write(folder / "stream/1.wav", tone(400, 3))
    return folder


def heard(path, hz):
    """The tone's amplitude in each 10 ms."""
    audio, rate = soundfile.read(path)
    return np.abs(np.fft.rfft(audio.reshape(-1, rate // 100)))[:, hz // 100] / (rate // 200)


def sounds_in(jams):
    return [entry["value"] for entry in json.loads(jams.read_text())["annotations"][0]["data"]]


def test_labels_say_what_is_heard_and_a_short_background_covers_the_scene(made):
    centres_s = np.arange(200) / 100 + 0.005
    for split, background_hz in (("synth", 100), ("test", 200)):
        for clip, events in pd.read_csv(made / f"{split}.tsv", sep="\t").groupby("filename"):
            background = heard(made / split / clip, background_hz)
            assert np.percentile(background, 5) > 0.5 * np.median(background) > 0
            for label, hz in PITCHES_HZ.items():
                rows = events[events.event_label == label]
                # How far inside the nearest event each frame is.
                depth_s = np.max(
                    [np.minimum(centres_s - it.onset, it.offset - centres_s) for it in rows.itertuples()]
                    or [np.full(200, -1)],
                    axis=0,
                )
                level = heard(made / split / clip, hz) / np.median(background)
                assert not len(rows) or np.median(level[depth_s > 0]) > 0.5
                assert np.mean(level[depth_s > 0.02] < 0.1) < 0.02 if len(rows) else level.max() < 0.5
                assert np.percentile(level[depth_s < -0.01], 95) < 0.1


def test_weak_labels_are_the_classes_that_are_heard(made):
    for row in pd.read_csv(made / "weak.tsv", sep="\t").itertuples():
        audible = [
            it
            for it, hz in PITCHES_HZ.items()
            if np.sort(heard(made / "weak" / row.filename, hz))[-20] > 1e-3
        ]
        assert sorted(row.event_labels.split(",")) == audible


def test_no_recording_is_shared_between_training_validation_and_test(made):
    used = {
        split: {
            sound["source_file"] for jams in (made / "jams" / split).iterdir() for sound in sounds_in(jams)
        }
        for split in N_CLIPS
    }
    folds = {split: {path.rpartition("/")[2][0] for path in paths} for split, paths in used.items()}
    assert folds["synth"] | folds["weak"] | folds["unlabeled"] == {"1", "2"}
    assert (folds["synth_val"], folds["test"]) == ({"3"}, {"4"})


def test_scaper_itself_makes_the_same_clips_from_the_jams(made):
    import jams

    with chdir(made), libraries.working_scaper() as scaper:
        for path in sorted(made.glob("jams/test/*.jams")):
            assert jams.load(str(path), validate=True).annotations[0].namespace == "scaper"
            again = scaper.generate_from_jams(str(path))[0][:, 0]
            np.testing.assert_allclose(soundfile.read(f"test/{path.stem}.wav")[0], again, atol=2**-15)


def test_the_files_depend_on_the_seed_alone(made, soundbank, data_command, tmp_path):
    before = contents(soundbank)
    data_command("synth", soundbank, *FLAGS, "--jobs", 2, "--out", "parallel")
    first, again = contents(made), contents(tmp_path / "parallel")
    assert [str(path) for path in first if first[path] != again[path] and path.suffix != ".yaml"] == []
    assert contents(soundbank) == before

    data_command("synth", soundbank, *FLAGS, "--strong", 1, "--jobs", 1, "--out", "smaller")
    data_command("synth", soundbank, *FLAGS, "--seed", 1, "--jobs", 1, "--out", "other")
    assert contents(tmp_path / "smaller/test") == contents(made / "test") != contents(tmp_path / "other/test")


def test_both_configs_pass_the_check_without_a_note(made, data_command):
    printed = data_command("check", made / "config.yaml")
    assert printed == data_command("check", made / "fdy_sed.yaml")
    assert "[desed-plugins]" not in printed
    assert Config.parse(read_yaml(made / "config.yaml"), "test").training.batch_size == (12, 5, 4)
    fdy_sed = read_yaml(made / "fdy_sed.yaml")
    assert (fdy_sed["CRNN"]["n_class"], len(fdy_sed["training"]["median_window"])) == (3, 3)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
def test_the_configs_hop_gives_each_prediction_a_label(rate):
    for seconds in range(1, 61):
        config = ready_configs.baseline_config(["a"], {"audio_max_len": seconds, "fs": rate})
        hop = config["feats"]["hop_length"]
        n_centred_frames = len(range(0, seconds * rate + 1, hop))
        assert n_centred_frames // 2 // 2 == int(int(seconds * rate / hop) / 4)
        assert hop < 280
    assert ready_configs.baseline_config(["a"], {})["feats"]["hop_length"] == 256


def test_levels_that_would_clip_do_not_and_a_dropout_leaves_no_hole(data_command, tmp_path):
    for number in (1, 2):
        click = np.insert(noise(number, 0.5) / 99, 4000, 1)
        write(tmp_path / f"bank/foreground/Click/take{number}.wav", click)
        write(
            tmp_path / f"bank/background/take{number}.wav", np.insert(noise(-number, 3), 9000, np.zeros(8000))
        )
    only_strong = ["--weak", 0, "--unlabeled", 0, "--validation", 0, "--test", 0, "--strong", 3]
    flags = ["--whole-events", "--snr", "40,40", "--events", "9,9", "--sample-rate", 22050]
    printed = data_command("synth", "bank", *only_strong, *flags)
    assert "embedded trainer only" in printed
    assert "derived" not in printed
    for path in (tmp_path / "soundscapes/synth").iterdir():
        audio, rate = soundfile.read(path)
        assert (len(audio), np.abs(audio).max()) == (10 * rate, pytest.approx(0.99, abs=1e-3))
        assert audio.reshape(100, -1).std(axis=1).min() > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--strong", 0, "--weak", 0], "alone teach nothing"),
        (["--strong", 2_000_000], "the limit is 1000000"),
        (["--strong", 990_000, "--duration", 600, "--sample-rate", 96000], "GB are free"),
        (["--duration", 601], "less than or equal to 600"),
        (["--snr", "30,6"], "lower bound comes first"),
        (["--events", "0,3"], "greater than or equal to 1"),
        (["--events", "3"], "two numbers"),
        (["--same-recording", "("], "regular expression"),
        (["--backgrounds", "backgruond_100"], "Did you mean 'background_100'"),
        (["--backgrounds", ""], "no folder of backgrounds"),
    ],
)
def test_mistakes_come_before_any_output(flags, message, soundbank, data_command, tmp_path):
    assert message in data_command("synth", soundbank, *flags, fails=True)
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten_and_the_soundbank_is_not_written_to(made, soundbank, data_command):
    assert "not an empty folder" in data_command("synth", soundbank, "--out", made, fails=True)
    assert "among the recordings" in data_command("synth", soundbank, "--out", soundbank / "new", fails=True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_that_looks_finished(ending, soundbank, data_command, tmp_path):
    command = [sys.executable, "-m", "desed_plugins", "data", "synth", soundbank, "--jobs=2", "--duration=1"]
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while process.poll() is None and not any(tmp_path.glob("*/.*/synth/*.wav")):
        time.sleep(0.05)
    process.send_signal(ending)
    # The pipe closes only once the workers have ended too.
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode != 0
    assert list(tmp_path.glob("soundscapes/[!.]*")) == []
    data_command("synth", soundbank, *FLAGS, "--jobs", 1)


def test_scaper_needs_its_shim_only_while_it_runs(soundbank, tmp_path, monkeypatch):
    # torchmetrics, which other tests import, adds it for good.
    monkeypatch.delattr(np, "Inf", raising=False)
    with libraries.working_scaper():
        assert np.Inf == np.inf
    assert not hasattr(np, "Inf")
    monkeypatch.setattr(libraries, "numpy_inf", lambda: iter(()))
    with pytest.raises(AttributeError, match=r"np\.Inf"):
        synthesise(soundbank, tmp_path, {"synth": 1}, SceneOptions.parse(OPTIONS, "test"))
    assert list(tmp_path.iterdir()) == []


def test_scaper_is_imported_without_a_false_alarm_about_sox(tmp_path):
    without_sox = {"cwd": tmp_path, "env": {"PATH": ""}}
    assert "SoX could not be found" in python("-c", "import sox", **without_sox).stderr
    ours = f"import {libraries.__name__} as it; it.import_scaper()"
    assert python("-c", ours, **without_sox).stderr == ""


def test_without_the_extra_the_error_says_how_to_install_it(soundbank, data_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "scaper", None)
    assert 'pip install ".[synth]"' in data_command("synth", soundbank, *FLAGS, fails=True)


def test_the_mismatch_set_is_unseen_uniform_and_ready_to_test(
    made, soundbank, outdoors, data_command, tmp_path
):
    printed = data_command("mismatch", soundbank, outdoors, "--config", made / "fdy_sed.yaml", "--clips", 30)
    assert "Left out 9 recordings that training or validation used" in printed

    out = tmp_path / "mismatch"
    sounds = [sound for jams in out.glob("jams/test/*") for sound in sounds_in(jams)]
    assert {it["label"] for it in sounds if it["role"] == "background"} == {"stream", "street"}
    assert {it["source_file"].rpartition("/")[2][0] for it in sounds if it["role"] == "foreground"} == {"4"}

    scenes = pd.read_csv(out / "test.tsv", sep="\t").groupby("filename").event_label.agg(set)
    met = {pair: sum(set(pair) <= scene for scene in scenes) for pair in combinations(PITCHES_HZ, 2)}
    assert (len(scenes), max(met.values()) - min(met.values()) <= 1) == (30, True)
    written = pd.read_csv(out / "co_occurrence.tsv", sep="\t", index_col=0)
    assert {pair: written.loc[pair] for pair in met} == met
    height, width, _ = imread(out / "co_occurrence.png").shape
    assert width > 1.7 * height

    assert data_section(read_yaml(out / "config.yaml"))["test_tsv"] == str(out / "test.tsv")
    test_sets = read_yaml(out / "config.yaml")["test_sets"]
    assert (list(test_sets), test_sets["mismatch"]["tsv"]) == (["test", "mismatch"], str(out / "test.tsv"))
    assert "[desed-plugins]" not in data_command("check", out / "config.yaml")


def test_backgrounds_that_training_used_are_refused(made, soundbank, data_command, tmp_path):
    (tmp_path / "renamed.wav").write_bytes((soundbank / "background_100/1-1001-A.wav").read_bytes())
    flags = ["--config", made / "config.yaml", "--out", tmp_path.with_name(tmp_path.name + "-out")]
    assert "No recording of a background is left" in data_command(
        "mismatch", soundbank, ".", *flags, fails=True
    )


def test_class_names_stay_text_and_folders_match_them_loosely(outdoors, data_command, tmp_path):
    classes = ["no", "$a_{$", "Café  [b]", "007"]
    write_soundbank(
        tmp_path / "bank", {name.upper(): 500 * n for n, name in enumerate(classes, 1)}, n_folds=1
    )
    (tmp_path / "my.yaml").write_text(yaml.safe_dump({"classes": classes, "data": {"audio_max_len": 1}}))
    printed = data_command("mismatch", "bank", outdoors, "--config", "my.yaml", "--clips", 8)
    assert "it is up to you" in printed
    assert read_yaml(tmp_path / "mismatch/config.yaml")["classes"] == classes
    assert "[desed-plugins]" not in data_command("check", "mismatch/config.yaml")

    (tmp_path / "my.yaml").write_text("classes: ['0007']")
    printed = data_command("mismatch", "bank", outdoors, "--config", "my.yaml", "--out", "again", fails=True)
    assert "has no folder '0007'. Did you mean '007'?" in printed
