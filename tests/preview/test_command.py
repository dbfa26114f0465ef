"""What the page shows and plays, against the clips and tables themselves."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from matplotlib.image import imread

from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.plugin import Plugin
from desed_plugins.data import probing
from desed_plugins.errors import UserError
from desed_plugins.experiments.preview import page as page_module
from tests.prediction.conftest import trained  # noqa: F401
from tests.preview.pages import preview
from tests.support.commands import call, tables
from tests.support.hosts import for_fdy_sed, tiny_host
from tests.support.runs import merged, saved, with_own_data

RATE, STEP = 16000, 2**-15
SHORT = ("--set", "bds.min_duration_s=0.1")


@pytest.fixture
def drawn(monkeypatch):
    """What each picture would show, by its path's last two parts. It spares the time of drawing."""
    pictures = {}

    def draw(sounds, supervision, classes, geometry, path):
        pictures["/".join(path.parts[-2:])] = list(sounds.values())
        path.touch()

    monkeypatch.setattr(page_module, "draw_sounds", draw)
    return pictures


@pytest.fixture
def clips(tmp_path):
    """a and b have an event from 0.512 to 1.024 s, in noise. Each has a peak of 0.9."""
    (folder := tmp_path / "clips").mkdir()
    for seed, name in enumerate("abc"):
        noise = np.random.default_rng(seed).uniform(-0.9, 0.9, 2 * RATE)
        soundfile.write(folder / f"{name}.wav", noise, RATE)
    rows = "filename\tonset\toffset\tevent_label\na.wav\t0.512\t1.024\tDog\nb\t0.512\t1.024\tCat\n"
    (tmp_path / "labels.tsv").write_text(rows)
    return folder


def read(*parts):
    return soundfile.read(Path(*parts))[0]


def test_a_mix_is_the_sum_of_its_sources_and_does_not_clip(clips, tmp_path):
    page = preview(clips, "--labels", tmp_path / "labels.tsv", "--plugins", "rct", out=tmp_path / "out")

    gain = float(re.search(r"scaled by (\S+),", page.text)[1])
    ((mixed,), a, b) = page.audio("a.wav", "After hard_mixup"), read(clips, "a.wav"), read(clips, "b.wav")
    assert abs(a + b).max() > 1.5
    np.testing.assert_allclose(mixed, gain * (a + b), atol=1e-3)
    np.testing.assert_allclose(
        mixed, page.audio("a.wav", "Before")[0] + page.audio("b.wav", "Before")[0], atol=2 * STEP
    )
    assert "The sum of a.wav + b.wav." in page.text
    assert "Events: Cat, Dog" in page.text
    assert "self_consistencyNothing to see or hear: it adds a loss." in page.text

    assert {tag for tag, _ in page.tags}.isdisjoint({"script", "iframe"})
    links = [it[key] for _, it in page.tags for key in ("src", "href") if key in it]
    assert all(link.startswith(("data:", "#")) for link in links)
    for tag, suffix in {"img": "png", "audio": "wav"}.items():
        assert sorted(page.embedded(tag)) == sorted(
            it.read_bytes() for it in page.folder.glob(f"*/*.{suffix}")
        )
    assert all(imread(path).std() > 0.1 for path in page.folder.glob("*/*.png"))


def test_sound_and_labels_roll_by_the_time_that_is_stated(clips, tmp_path, drawn):
    flags = ("--labels", tmp_path / "labels.tsv", "--set", "random_warp.methods=time_shift")
    page = preview(clips / "a.wav", "--plugins", "rct", *flags, out=tmp_path / "out")

    magnitude, seconds = re.search(r"time_shift of magnitude (\d)\. Rolled by (\S+) s", page.text).groups()
    assert float(seconds) == pytest.approx(0.2 * int(magnitude))
    (rolled,) = page.audio("a.wav", "After random_warp")
    np.testing.assert_array_equal(rolled, np.roll(read(clips, "a.wav"), round(float(seconds) * RATE)))
    ((before, after),) = drawn.values()
    assert before.labels.nonzero().tolist() == [[1, frame] for frame in range(8, 16)]
    np.testing.assert_array_equal(after.labels, np.roll(before.labels, round(float(seconds) / 0.064), axis=1))
    assert "hard_mixupChanged no clip here. If it mixes clips" in page.text


@pytest.mark.parametrize("plugins", ["bds", "bds,hard_mixup"])
def test_backgrounds_come_from_where_the_page_says(plugins, tiny, tmp_path, drawn):
    page = preview(saved(tiny, tmp_path), "--plugins", plugins, *SHORT, out=tmp_path / "out")

    assert "from strong labels alone" in page.text
    assert ("Training switches only the mel" in page.text) == (plugins == "bds")
    data, clip = tiny["data"], page.clips[0]
    own, expected = read(data["synth_folder"], clip), read(data["synth_folder"], clip)
    (switched,), events = page.audio(clip, "After bds"), pd.read_csv(data["synth_tsv"], sep="\t")
    gain = np.polyfit(own, page.audio(clip, "Before")[0], 1)[0]
    said = page.text.split("Synthetic, with strong labels")[1]
    stretches = re.findall(r"(\S+) to (\S+) s is from (\S+) at (\S+) s", said)
    assert stretches
    for start, stop, donor, source in stretches:
        start, stop, source = (round(float(it) * RATE) for it in (start, stop, source))
        taken = read(data["strong_folder"], donor)[source + 200 : source + 1400]
        np.testing.assert_allclose(switched[start + 200 : start + 1400], gain * taken, atol=2 * STEP)
        expected[start:stop] = np.nan
    kept = ~np.isnan(expected)
    np.testing.assert_allclose(switched[kept], gain * own[kept], atol=2 * STEP)
    for event in events[events.filename == clip].itertuples():
        assert kept[round(event.onset * RATE) : round(event.offset * RATE)].all()
    assert not [name for name in drawn if re.search(r"(weak|unlabeled).*bds", name)]


def test_detected_backgrounds_are_where_predict_scores_under_the_threshold(trained, tiny, tmp_path, drawn):  # noqa: F811
    folder = tiny["data"]["unlabeled_folder"]
    call("predict", trained, folder, "--out", tmp_path / "scores")
    peaks = {clip: it.iloc[:, 2:].max(axis=1) for clip, it in tables(tmp_path / "scores/scores_raw").items()}
    threshold = np.mean(np.sort(np.concatenate(list(peaks.values())))[100:102])
    flags = ("--checkpoint", trained, "--set", f"bds.threshold={threshold}", *SHORT, "--clips", 8)
    page = preview(saved(tiny, tmp_path), "--plugins", "bds", *flags, out=tmp_path / "out")

    marks = {name[3:17]: sounds[0].marks for name, sounds in drawn.items() if "unlabeled" in name}
    assert marks.keys() == peaks.keys()
    for clip, scores in peaks.items():
        found = marks[clip].get("background", torch.zeros(40, dtype=bool))
        assert found[::2].tolist() == (scores < threshold).tolist()
    assert re.search("s is from (weak|unlabeled)", page.text)


def test_a_change_of_the_mel_is_not_played_and_a_rare_plugin_acts(clips, tmp_path, drawn):
    flags = ("--plugins", "spec_augment,csebbs,fdy", "--set", "spec_augment.probability=0.01")
    page = preview(clips / "c.wav", *flags, out=tmp_path / "out")
    ((before, after),) = drawn.values()
    assert (before.mel != after.mel).any()
    assert page.audio("c.wav", "After spec_augment") == []
    for words in ("only on the mel", "acts in 1% of the steps", "edits scores", "acts on the network"):
        assert words in page.text


class Sometimes(Plugin):
    @hookimpl
    def edit_audio(self, batch, step):
        if step.progress.batch_index == 5:
            batch.audio *= 0.5


class Curious(Plugin):
    @hookimpl
    def edit_audio(self, batch, step):
        step.host.frame_scores(batch, slice(None))


def test_another_packages_plugins(clips, tmp_path, install_probes, drawn):
    install_probes(f"[desed_plugins.plugins]\nsometimes = {__name__}:Sometimes\ncurious = {__name__}:Curious")
    page = preview(clips / "a.wav", "--plugins", "sometimes", out=tmp_path / "out")
    np.testing.assert_allclose(page.audio("a.wav", "After sometimes")[0], read(clips, "a.wav") / 2, atol=STEP)
    with pytest.raises(UserError, match="Give a trained one with --checkpoint"):
        preview(clips, "--plugins", "curious", out=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_tags_are_tags_and_names_stay_text(clips, tmp_path):
    name, tag = '<b>"é$^$&.wav', r"<i>$\nope$ 犬"
    shutil.move(clips / "a.wav", clips / name)
    pd.DataFrame({"filename": [name], "event_labels": [f"Dog,{tag}"]}).to_csv(tmp_path / "weak.csv")
    page = preview(clips / name, "--labels", tmp_path / "weak.csv", "--plugins", "rct", out=tmp_path / "out")
    assert page.clips == [name]
    assert f"Tags: {tag}, Dog" in page.text
    assert {tag for tag, _ in page.tags}.isdisjoint("bi")


def test_silence_and_a_table_without_any_event(clips, tmp_path, drawn):
    soundfile.write(clips / "c.wav", np.zeros(5), 44100)
    (tmp_path / "labels.tsv").write_text("filename,onset,offset,event_label\na.wav,,,\n")
    page = preview(clips, "--labels", tmp_path / "labels.tsv", "--plugins", "rct,bds", out=tmp_path / "out")
    assert "bdsChanged no clip here." in page.text
    assert drawn["01-a/1-bds.png"][0].marks["background"].all()


def test_only_a_few_clips_are_opened_and_missing_ones_are_passed_over(tiny, tmp_path, monkeypatch, drawn):
    config, opened, probe = with_own_data(tiny, tmp_path) | {"plugins": ["sct"]}, [], probing.probe
    *gone, left = sorted(Path(config["data"]["weak_folder"]).iterdir())
    for path in gone:
        path.unlink()
    monkeypatch.setattr(probing, "probe", lambda path: opened.append(path.name) or probe(path))
    page = preview(saved(config, tmp_path), "--clips", 1, out=tmp_path / "out")
    assert page.clips[1] == left.name
    assert [name for name in opened if "weak" not in name] == page.clips[::2]
    assert "passed over" in page.text


def test_fdy_seds_clips_are_at_full_scale(tiny, tmp_path, drawn):
    page = preview(saved(for_fdy_sed(tiny), tmp_path), "--plugins", "bds", *SHORT, out=tmp_path / "out")
    before, _ = next(iter(drawn.values()))
    assert (float(before.audio.abs().max()), len(before.mel)) == (pytest.approx(1), tiny["feats"]["n_mels"])
    assert "From the test set" in page.text


def test_the_seed_decides_and_nothing_is_overwritten(clips, tmp_path, monkeypatch, drawn):
    monkeypatch.chdir(tmp_path)
    for seed in (0, 0, 1):
        call("preview", clips, "--plugins", "rct", "--seed", seed)
    first, again, other = (Path(f"preview{end}/index.html").read_text() for end in ("", "-2", "-3"))
    assert first == again != other
    with pytest.raises(UserError, match="nothing is overwritten"):
        preview(clips, "--plugins", "rct", out=Path("preview"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clips", "No plugin is on"),
        ("clips --plugins rtc", "Did you mean 'rct'"),
        ("clips --plugins sct --set sct.max_shift_bands=200", "under the host's 128 mel bands"),
        ("labels.tsv --plugins rct", "labels.tsv is not readable as audio"),
        ("empty --plugins rct", "holds no audio"),
        ("clips/c.wav --labels labels.tsv --plugins rct", "labels none of the files"),
        ("clips twins --labels labels.tsv --plugins rct", "a.wav may be"),
        ("my.yaml clips --plugins rct", "Give one config"),
        ("my.yaml --plugins rct", "data.weak_folder is not a folder"),
        ("clips --plugins bds --checkpoint labels.tsv", "labels.tsv"),
    ],
)
def test_bad_input(arguments, message, clips, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    shutil.copytree(clips, "twins", ignore=shutil.ignore_patterns("b.wav"))
    saved(merged(tiny, {"data": {"weak_folder": "gone", "weak_folder_44k": None}}), tmp_path)
    with pytest.raises(UserError, match=message):
        preview(*arguments.split(), out=Path("out"))
    assert not Path("out").exists()


@pytest.mark.host
@pytest.mark.parametrize("name", ["FDY-SED", "2024 pretrained"])
def test_a_real_hosts_config_and_checkpoint(name, tiny, tmp_path, monkeypatch, drawn):
    host = tiny_host(name, tiny, tmp_path)
    host.run()
    monkeypatch.chdir(tmp_path if host.is_loop else host.script.parent)
    network = () if host.is_loop else ("--network", tmp_path / "host/desed_task/nnet/CRNN.py")
    flags = ("--checkpoint", host.results(), *network, "--set", "bds.threshold=1", *SHORT)
    page = preview(tmp_path / "my.yaml", "--plugins", "rct,bds", *flags, out=tmp_path / "out")
    assert re.search("s is from (weak|unlabeled)", page.text)
