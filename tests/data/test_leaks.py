"""Audio that training shares with a test set: what is found, what is left out, and what is refused."""

import shutil

import numpy as np
import pytest

from desed_plugins.data.check import check_data
from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.cuts import cut_of
from desed_plugins.data.splits import left_out_of_training, read_splits
from desed_plugins.errors import UserError
from tests.data.material import noise, write, write_data_set
from tests.data.real_desed import TABLES, clips_of, overlapping, write_stand_ins
from tests.data.test_check import add_rows, quick, words
from tests.support.runs import merged, saved


@pytest.fixture
def config(tmp_path):
    return write_data_set(tmp_path)


def test_a_test_clip_is_left_out_of_training_and_named_once(config, tmp_path, capsys):
    shutil.copy(tmp_path / "test/2.wav", tmp_path / "synth/1.wav")
    for name in ("copy.wav", "another.wav"):
        shutil.copy(tmp_path / "test/1.wav", tmp_path / "unlabeled" / name)
    splits = quick(config)

    assert left_out_of_training(splits) == ["1.wav", "another.wav", "copy.wav"]
    synth = splits["synth"]
    assert list(synth.audio) == list(synth.durations_s) == list(synth.labels.filename) == ["2.wav"]
    assert [list(splits[name].audio) for name in ("unlabeled", "weak", "test")] == [["1.wav", "2.wav"]] * 3
    assert not any(split.missing for split in splits.values())
    assert capsys.readouterr().err.count("copy.wav (as 1.wav)") == 1

    splits = quick(merged(config, {"data": {"allow_leak": True}}))
    assert (left_out_of_training(splits), len(splits["unlabeled"].audio)) == ([], 4)
    assert "Scores on them are too good" in capsys.readouterr().err


def test_data_check_counts_what_a_run_trains_on(config, data_command, tmp_path):
    shutil.copy(tmp_path / "test/2.wav", tmp_path / "synth/1.wav")
    printed = words(data_command("check", saved(config, tmp_path)))
    assert "synth 1 0 1.0 s" in printed
    assert "1 synth clips are left out of training" in printed


def test_more_than_a_tenth_of_the_test_set_is_refused(config, tmp_path):
    for number in range(3, 31):
        write(tmp_path / f"test/{number}.wav", noise(number))
        add_rows(tmp_path / "test.tsv", f"{number}.wav")
    for number in (3, 4, 5):
        shutil.copy(tmp_path / f"test/{number}.wav", tmp_path / "unlabeled")
    assert left_out_of_training(quick(config)) == ["3.wav", "4.wav", "5.wav"]

    shutil.copy(tmp_path / "test/6.wav", tmp_path / "unlabeled")
    with pytest.raises(UserError, match=r"4 test clips are also in unlabeled.*too many.*allow_leak"):
        quick(config)
    assert len(quick(merged(config, {"data": {"allow_leak": True}}))["unlabeled"].audio) == 6


def test_a_split_of_nothing_but_test_audio_is_refused(config, tmp_path):
    for clip in ("1.wav", "2.wav"):
        shutil.copy(tmp_path / "test/1.wav", tmp_path / "weak" / clip)
    with pytest.raises(UserError, match="1 test clips are also in weak"):
        quick(config)


def test_the_config_can_name_clips_to_leave_out(config):
    splits = quick(merged(config, {"data": {"leave_out": {"weak": ["1.wav"]}}}))
    assert (list(splits["weak"].audio), left_out_of_training(splits)) == (["2.wav"], ["1.wav"])
    assert len(splits["synth"].audio) == 2


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"weak": ["3.wav"]}, "weak does not have: 3.wav"),
        ({"test": ["1.wav"]}, "should give training splits"),
        (["1.wav"], "should give training splits"),
    ],
)
def test_a_mistake_in_those_is_refused(asked, message, config):
    with pytest.raises(UserError, match=message):
        quick(merged(config, {"data": {"leave_out": asked}}))


def test_validating_on_training_or_test_audio_is_a_note(config, tmp_path, capsys):
    shutil.copy(tmp_path / "synth/1.wav", tmp_path / "synth_val/1.wav")
    shutil.copy(tmp_path / "test/2.wav", tmp_path / "synth_val/2.wav")
    assert left_out_of_training(quick(config)) == []
    notes = capsys.readouterr().err
    assert "1 synth_val clips are also in synth" in notes
    assert "1 test clips are also in synth_val" in notes


def test_silence_and_clips_that_merely_look_alike_are_no_leak(config, tmp_path, capsys):
    for split, place in (("synth", 5000), ("test", 5001)):
        write(tmp_path / split / "1.wav", np.zeros(16000))
        write(tmp_path / split / "2.wav", 0.5 * (np.arange(16000) == place))
    quick(config)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("tested", "trained", "verdict"),
    [
        ("Y-6p32k2WUCs_30.000_40.000.wav", "Y-6p32k2WUCs_30.000_40.000.wav", "left out"),
        ("-6p32k2WUCs_35_45.wav", "Y-6p32k2WUCs_30.000_40.000.wav", "left out"),
        ("WP8aI1IXNCQ_0_5.wav", "YWP8aI1IXNCQ_0.000_5.000.wav", "left out"),
        ("Y-6p32k2WUCs_40.000_50.000.wav", "Y-6p32k2WUCs_30.000_40.000.wav", "other parts"),
        ("cafe_01-000500-001500.wav", "cafe_01-000100-001100.wav", "left out"),
        ("site_a_0001_2023_2024.wav", "site_a_0001_2023_2025.wav", None),
        ("recording01_3_4.wav", "recording01_3_5.wav", None),
        ("Recording04_3_4.wav", "Recording04_3_5.wav", None),
        ("SiteA_rec01_3_4.wav", "SiteA_rec01_3_5.wav", None),
        ("pond-230101-230105.wav", "pond-230102-230106.wav", None),
    ],
)
def test_names_tell_of_a_leak_where_the_files_differ(tested, trained, verdict, config, tmp_path):
    write(tmp_path / "test" / tested, noise(1))
    write(tmp_path / "unlabeled" / trained, noise(2))
    add_rows(tmp_path / "test.tsv", tested)
    report = check_data(config)
    assert left_out_of_training(report.splits) == [trained] * (verdict == "left out")
    assert [verdict in line for line in report.findings.notes] == [True] * bool(verdict)
    assert report.findings.errors == []


def test_every_cut_that_overlaps_a_test_clip_is_left_out(config, tmp_path):
    cuts = [f"Y-6p32k2WUCs_{start}.000_{start + 10}.000.wav" for start in (30, 40, 50)]
    for clip in cuts:
        write(tmp_path / "unlabeled" / clip, noise(clip))
    write(tmp_path / "test/-6p32k2WUCs_35_45.wav", noise(1))
    add_rows(tmp_path / "test.tsv", "-6p32k2WUCs_35_45.wav")
    assert left_out_of_training(quick(config)) == cuts[:2]


def test_real_desed_goes_through_without_its_test_clips(shared_data, tmp_path):
    clips = {name: clips_of(shared_data, name) for name in TABLES}
    assert [clip for names in clips.values() for clip in names if not cut_of(clip)] == []
    data = {f"{name}_folder": write_stand_ins(tmp_path / name, clips[name]) for name in TABLES}
    data |= {f"{name}_tsv": shared_data / table for name, table in TABLES.items()}

    trained = ["strong", "weak", "unlabeled"]
    for test, counts in {"validation": [35, 0, 0], "public": [1, 0, 1]}.items():
        data |= {f"test_{kind}": data[f"{test}_{kind}"] for kind in ("folder", "tsv")}
        splits = read_splits(data, [*trained, "test"], DESED_CLASSES)
        expected = [overlapping(clips[name], clips[test]) for name in trained]
        assert [sorted(splits[name].left_out) for name in trained] == expected
        assert list(map(len, expected)) == counts
        assert list(splits["test"].audio) == clips[test]
