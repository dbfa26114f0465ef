"""`data check`, and its quick part, which `run` and `train` share through `read_splits`."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from desed_plugins.data.check import check_data, class_counts
from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.host_configs import data_section, with_data
from desed_plugins.data.splits import read_splits
from desed_plugins.errors import UserError
from tests.data.material import STRONG_HEADER, contents, halve, noise, write, write_data_set
from tests.support.runs import merged, saved

SPLITS = ["synth", "weak", "unlabeled", "synth_val", "test"]


@pytest.fixture
def config(tmp_path):
    return write_data_set(tmp_path)


@pytest.fixture
def check(data_command, tmp_path):
    return lambda config, *flags, **expected: data_command(
        "check", saved(config, tmp_path), *flags, **expected
    )


def quick(config):
    return read_splits(data_section(config), SPLITS, config["classes"])


def add_rows(path, *rows):
    path.write_text(path.read_text() + "".join(f"{row}\n" for row in rows))


def words(printed):
    return " ".join(printed.split())


def test_sound_data_gives_its_counts_and_no_note(config, check, tmp_path):
    printed = words(check(config))
    assert "synth 2 0 2.0 s 1.0 s 16000 1" in printed
    assert "Cat 1 / 2 / 0.5 s 1 1 / 2 / 0.5 s 1 / 2 / 0.5 s" in printed
    assert "Dog 1 / 1 / 1.0 s 2 " in printed
    assert "[desed-plugins]" not in printed


def test_every_problem_is_found_at_once_and_nothing_is_changed(config, check, tmp_path):
    add_rows(tmp_path / "synth.tsv", "2.wav\t0\t1\tDgo", "gone.wav\t0\t1\tDog")
    (tmp_path / "weak/1.wav").write_bytes(b"")
    halve(tmp_path / "weak/2.wav")
    (tmp_path / "unlabeled/1.wav").write_text("<html>")
    write(tmp_path / "unlabeled/nan.wav", np.full(9, np.nan), subtype="FLOAT")
    write(tmp_path / "unlabeled/quiet.wav", np.zeros(48000), 48000)
    (tmp_path / "unlabeled/phone.m4a").touch()
    add_rows(tmp_path / "test.tsv", "2.wav\t0.2\t0.3\tDog", "1.wav\t100\t400\tDog")
    shutil.copy(tmp_path / "synth/1.wav", tmp_path / "test/2.wav")
    config["data"]["synth_val_durr"] = "durations.tsv"
    saved(config, tmp_path)
    before = contents(tmp_path)

    printed = check(config, fails=True)
    for expected in [
        "synth.tsv, row 5: unknown label 'Dgo'. Did you mean 'Dog'?",
        "are missing: gone.wav",
        "are empty: 1.wav",
        "are cut short: 2.wav",
        "are not readable as audio: 1.wav",
        "not numbers: nan.wav",
        "all silence: quiet.wav",
        "1 unlabeled clips are at 48000 Hz",
        "to have them used: phone.m4a",
        "1 events overlap",
        "an event starts after the audio has ended",
        "their audio is in test too: 1.wav (as 2.wav)",
        "Did you mean 'synth_val_dur'?",
    ]:
        assert expected in printed
    assert contents(tmp_path) == before


def test_damage_inside_a_file_is_found_by_decoding(config, check, tmp_path):
    path = write(tmp_path / "unlabeled/a.flac", noise(0, 5))
    content = bytearray(path.read_bytes())
    content[30000:31000] = bytes(1000)
    path.write_bytes(content)
    assert "was not decoded" in check(config, "--no-decode")
    assert "not readable as audio: a.flac" in check(config, fails=True)


def test_asked_to_a_run_goes_on_without_unusable_clips_and_knows_which(config, tmp_path, capsys):
    (tmp_path / "test/1.wav").unlink()
    halve(tmp_path / "unlabeled/2.wav")
    with pytest.raises(UserError, match=r"(?s)cut short: 2\.wav.*missing: 1\.wav.*skip_missing: true"):
        quick(config)

    config["data"]["skip_missing"] = True
    splits = quick(config)
    assert [splits[name].missing for name in SPLITS] == [[], [], ["2.wav"], [], ["1.wav"]]
    test = splits["test"]
    assert list(test.audio) == list(test.durations_s) == list(test.labels.filename) == ["2.wav"]
    assert "Left out: 1 of the 2 test clips" in capsys.readouterr().err

    (tmp_path / "test/2.wav").unlink()
    with pytest.raises(UserError, match="2 of the 2 test clips"):
        quick(config)


def test_a_clip_that_resampling_left_unfinished_is_taken_from_the_original(config, tmp_path):
    config["data"]["test_folder_44k"] = str(shutil.copytree(tmp_path / "test", tmp_path / "original"))
    halve(tmp_path / "test/1.wav")
    assert [path.parent.name for path in quick(config)["test"].audio.values()] == ["original", "test"]


def test_file_names_stay_text_and_find_their_files(config, tmp_path):
    composed = "café [live].wav"
    files = ["001.wav", "NA.flac", "a.b.wav", "Yx_30.000_40.000.wav", unicodedata.normalize("NFD", composed)]
    written = ["001", "NA", "a.b.wav", "Yx_30.000_40.000", composed]
    for name in files:
        write(tmp_path / "test" / name, noise(name))
    (tmp_path / "test.tsv").write_text(STRONG_HEADER + "".join(f"{it}\t0\t1\tCat\n" for it in written))
    (tmp_path / "dur.tsv").write_text("filename\tduration\n" + "".join(f"{it}\t1.01\n" for it in written))
    test = quick(merged(config, {"data": {"test_dur": str(tmp_path / "dur.tsv")}}))["test"]
    assert list(test.labels.filename) == [path.name for path in test.audio.values()] == files
    assert test.durations_s == dict.fromkeys(files, 1.01)


def test_a_name_that_could_mean_two_files_is_not_guessed(config, tmp_path):
    write(tmp_path / "test/1.flac", noise(0))
    add_rows(tmp_path / "test.tsv", "1\t0\t1\tDog")
    with pytest.raises(UserError, match="are missing: 1\n"):
        quick(config)


@pytest.mark.parametrize(
    "resave",
    [
        lambda table: table.to_csv(index=False),
        lambda table: "\ufeff" + table.to_csv(sep=";", index=False, lineterminator="\r\n"),
        lambda table: "My labels\n\n" + table.iloc[:, ::-1].to_csv(sep="\t").replace("\n", "\n\n"),
        lambda table: table.rename(columns=str.upper).assign(note="x").to_csv().replace("Cat", " cat"),
    ],
)
def test_tables_and_configs_as_spreadsheets_and_windows_save_them(resave, config, data_command, tmp_path):
    clean = data_command("check", path := saved(config, tmp_path))
    for table in tmp_path.glob("*.tsv"):
        table.write_bytes(resave(pd.read_csv(table, sep="\t")).encode())
    path.write_bytes(("\ufeff" + path.read_text().replace("\n", "\r\n")).encode())
    assert data_command("check", path) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.wav\t0.5\t0.2\tDog", "before onset"),
        ("1.wav\t-1\t0.2\tDog", "'-1'"),
        ("1.wav\tsoon\t0.2\tDog", "'soon'"),
        ("1.wav\t0,1\t0,2\tDog", "decimal comma"),
    ],
)
def test_a_wrong_row_is_named(row, cause, config, check, tmp_path):
    add_rows(tmp_path / "test.tsv", row)
    line = next(line for line in check(config, fails=True).splitlines() if cause in line)
    assert "test.tsv, row 5" in line


def test_eventless_clips_count_and_an_offset_may_pass_the_end(config, tmp_path, capsys):
    write(tmp_path / "test/3.wav", noise(3))
    add_rows(tmp_path / "test.tsv", "3.wav", "1.wav\t0.9\t1.115\tDog")
    test = quick(config)["test"]
    assert (sum(test.durations_s.values()), test.labels.offset.max()) == (3, 1.115)
    assert capsys.readouterr().err == ""


def test_durations_that_the_audio_belies_and_absent_classes_are_noted(config, check, tmp_path):
    (tmp_path / "dur.tsv").write_text("filename\tduration\n1.wav\t10\n2.wav\t1\n")
    config = merged(config, {"data": {"test_dur": "dur.tsv"}, "classes": ["Cat", "Dog", "[b]$x$:smile:"]})
    printed = check(config)
    assert "scores go by the table: 1.wav\n" in printed
    assert "No training clip is labelled with [b]$x$:smile:." in printed
    assert "[b]$x$:smile: 0 0 0 0" in words(printed)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": "folder"}, "`data:` should hold"),
        ({"data": {"weak_tsv": None}}, "data.weak_tsv is not set"),
        ({"data": {"weak_tsv": 2024}}, "Cannot read 2024"),
        ({"data": {"weak_folder": "nowhere"}}, "weak_folder is not a folder"),
        ({"data": {"skip_missing": "please"}}, "true or false"),
        ({"data": {"skip_mising": True}}, "Did you mean 'skip_missing'"),
        ({"classes": ["Cat", False]}, "Quote those"),
        ({"classes": list(map(str, range(10001)))}, "the limit is 10000"),
        ({"training": {"n_epoch": 3}}, "Did you mean 'n_epochs'"),
        ({"traning": {"n_epochs": 3}}, "Did you mean 'training'"),
        ({"training": {"ema_factor": 2}}, "less than or equal to 1"),
        ({"data": {"fs": "16 kHz"}}, "data.fs is '16 kHz'"),
        ({"net": {"nclass": 10}}, "net.nclass is 10"),
    ],
)
def test_mistakes_in_the_config(changes, message, config, check):
    assert message in check(merged(config, changes), fails=True)


def test_settings_that_only_a_host_knows_are_notes(config, check):
    changes = {"training": {"my_loss": "focal"}, "scaler": {"statistic": "dataset"}, "data": {"rirs": "x"}}
    printed = check(merged(config, changes))
    assert all(key in printed for key in ("training.my_loss", "scaler.statistic", "data.rirs"))


def test_a_file_that_is_no_config_is_refused_at_once(data_command, tmp_path):
    (tmp_path / "big.yaml").write_bytes(bytes(6_000_000))
    (tmp_path / "other.yaml").write_text("name: something else")
    assert "limit of 5 MB" in data_command("check", "big.yaml", fails=True)
    assert "names no clips" in data_command("check", "other.yaml", fails=True)


@pytest.mark.parametrize("line", ['  test_folder: "C:\\Users\\me"', "\ttest_folder: test"])
def test_yaml_that_cannot_be_read_is_refused_by_its_line(line, data_command, tmp_path):
    (tmp_path / "my.yaml").write_text(f"data:\n{line}\n")
    assert "my.yaml, line 2, is not valid YAML" in data_command("check", "my.yaml", fails=True)


def test_splits_that_a_run_does_without_may_be_absent(config, check):
    absent = {"strong_folder": "no", "strong_tsv": "no.tsv", "eval_folder": "no", "unlabeled_folder": "no"}
    printed = check(merged(config, {"data": absent, "training": {"batch_size": [1, 1, 0]}}))
    assert "data.strong_folder is absent" in printed


def test_fdy_seds_config_is_checked_like_any_other(config, check, tmp_path):
    fdy_sed = with_data({"classes": config["classes"], "CRNN": {"n_class": 2}}, config["data"])
    assert fdy_sed["synth_dataset"]["synth_train_tsv"] == config["data"]["synth_tsv"]
    assert check(fdy_sed) == check(config)

    (tmp_path / "weak/1.wav").unlink()
    check(merged(fdy_sed, {"dataset": {"skip_missing": True}}))
    public = {"pubeval_folder": "public", "pubeval_tsv": "test.tsv"}
    changes = {"generals": {"test_on_public_eval": True}, "dataset": public, "CRNN": {"n_class": 10}}
    printed = check(merged(fdy_sed, changes), fails=True)
    assert all(part in printed for part in ("CRNN.n_class is 10", "missing: 1.wav", "public"))


def test_the_2024_config_has_maestros_classes_and_soft_labels(config, check, tmp_path):
    config = {"data": config["data"], "pretrained": {"model": "beats"}}
    header = STRONG_HEADER.replace("\n", "\tconfidence\n")
    for split, clip in {"train": "cafe_01-000000-001000.wav", "val": "cafe_02-000000-001000.wav"}.items():
        name = f"real_maestro_{split}"
        write(tmp_path / name / clip, noise(clip, 2))
        rows = f"{clip}\t0\t1\tpeople talking\t0.2\n{clip}\t1\t2\tpeople talking\t0.9\n"
        (tmp_path / f"{name}.tsv").write_text(header + rows)
        config["data"] |= {f"{name}_folder": name, f"{name}_tsv": f"{name}.tsv"}
    (tmp_path / "recordings.tsv").write_text("filename\tduration\ncafe_02.wav\t200\n")
    config = merged(config, {"data": {"real_maestro_val_dur": "recordings.tsv"}, "net": {"nclass": 27}})

    assert "people talking 0 0 1 / 1 / 2.0 s" in words(check(config))
    assert list(check_data(config).splits["real_maestro_val"].labels.confidence.astype(float)) == [0.2, 0.9]
    add_rows(tmp_path / "real_maestro_val.tsv", f"{clip}\t0\t1\tcar\tnan")
    assert "not a number from 0 to 1" in check(config, fails=True)


def test_the_counts_of_deseds_validation_set(shared_data, tmp_path):
    table = shared_data / "published/validation.tsv"
    events = pd.read_csv(table, sep="\t")
    clip = write(tmp_path / "clip.wav", noise(0, 10))
    (tmp_path / "audio").mkdir()
    for name in events.filename.unique():
        Path(tmp_path, "audio", name).symlink_to(clip)
    config = yaml.safe_load(f"data: {{test_folder: {tmp_path / 'audio'}, test_tsv: {table}}}")
    report = check_data(config, decode=False)
    assert (report.findings.errors, len(report.splits["test"].audio)) == ([], 1168)
    counts = class_counts(report.splits["test"])
    for label in DESED_CLASSES:
        rows = events[events.event_label == label]
        assert counts.clips[label] == len(set(rows.filename))
        assert counts.seconds[label] == pytest.approx(sum(rows.offset - rows.onset))
