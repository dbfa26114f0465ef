"""`submit`, from finished runs to a checked zip file."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from desed_plugins.data.classes import DESED_CLASSES
from desed_plugins.data.findings import Findings
from desed_plugins.errors import UserError
from desed_plugins.experiments.prediction import Options
from desed_plugins.experiments.submissions import figures
from desed_plugins.experiments.submissions.baseline import baseline_energy
from desed_plugins.experiments.submissions.entry import Baseline
from desed_plugins.experiments.submissions.years import YEARS
from desed_plugins.inference.runs import Run
from tests.support.commands import call, tables
from tests.support.forked import watched
from tests.support.hosts import tiny_host
from tests.support.runs import checkpoint_in, merged, record_in, train_embedded, with_own_data

LABEL = "Surname_Place_task4_1"


@pytest.fixture(scope="module")
def runs(_tiny, tmp_path_factory):
    """Three seeds, with DESED's classes."""
    folder = tmp_path_factory.mktemp("runs")
    config = with_own_data(_tiny, folder)
    for table in (folder / "data").rglob("*.tsv"):
        text = table.read_text()
        for index, name in enumerate(config["classes"]):
            text = text.replace(name, f"<{index}>")
        for index, name in enumerate(DESED_CLASSES):
            text = text.replace(f"<{index}>", name)
        table.write_text(text)
    config = merged(
        config, {"classes": list(DESED_CLASSES), "net": {"nclass": 10}, "training": {"n_epochs": 1}}
    )
    for seed in range(3):
        train_embedded(merged(config, {"training": {"seed": seed}}), folder / "exp", "median_filter")
    paths = sorted((folder / "exp").iterdir())
    # An untrained network scores 0 whichever figure is taken.
    for number, path in enumerate(paths, start=1):
        record = record_in(path)
        for place, score in enumerate(record["scores"]):
            score.update(psds1=number / 10 + place / 100, psds2=number / 5)
        (path / "desed_plugins.json").write_text(json.dumps(record))
    return paths


@pytest.fixture
def audio(tiny):
    return Path(tiny["data"]["eval_folder"])


def filled_in(folder, year, runs, audio, baseline=None, **system):
    call("submit", "init", *runs, "--year", year, "--audio", audio, "--out", folder / "entry.yaml")
    entry = yaml.safe_load((folder / "entry.yaml").read_text())
    (folder / "report.pdf").write_bytes(b"%PDF-1.4\n")
    entry.update(label="Surname_Place", report="report.pdf", baseline=baseline)
    entry["authors"] = [
        {"firstname": "Given", "lastname": "Surname", "corresponding": True},
        {"firstname": "Prénom", "lastname": "No"},
    ]
    entry["systems"][0].update({"name": "CRNN #2: with 'RCT'", "abbreviation": "C2"} | system)
    (folder / "entry.yaml").write_text(yaml.safe_dump(entry))
    return folder / "entry.yaml"


def unpacked(entry, *flags):
    call("submit", "build", entry, "--out", entry.with_name("out.zip"), "--gpus", 0, *flags)
    zipfile.ZipFile(entry.with_name("out.zip")).extractall(entry.with_name("package"))
    return entry.with_name("package") / "task4" / LABEL


def as_the_organisers_read(system):
    lines = (system / f"{LABEL}.meta.yaml").read_text().splitlines()
    return yaml.safe_load("\n".join(line.partition("#")[0] for line in lines))


def before_maestro(metadata):
    (section,) = metadata["results"].values()
    assert section is metadata["results"]["development_dataset"]
    return section["overall"]


def test_a_2023_package(runs, audio, tmp_path, capsys):
    system = unpacked(filled_in(tmp_path, 2023, runs, audio))
    printed = capsys.readouterr().out
    assert "passes the checks" in printed
    assert "system.source_code is missing" in printed
    assert "no source confirms them for this year" in printed
    assert len(list(system.parent.glob("*.pdf"))) == 1
    for number, run in enumerate(runs, start=1):
        call("predict", run, audio, "--out", tmp_path / str(number), "--gpus", 0)
        for suffix, kind in (("", "scores"), ("_unprocessed", "scores_raw")):
            submitted = tables(system / f"{LABEL}_run{number}{suffix}.output")
            assert submitted.keys() == {path.stem for path in audio.iterdir()}
            for clip, table in tables(tmp_path / str(number) / kind).items():
                assert list(table.columns) == ["onset", "offset", *DESED_CLASSES]
                pd.testing.assert_frame_equal(submitted[clip], table)

    metadata, records = as_the_organisers_read(system), list(map(record_in, runs))
    assert metadata["submission"]["name"] == "CRNN #2: with 'RCT'"
    assert ["corresponding" in it for it in metadata["submission"]["authors"]] == [True, False]
    assert metadata["submission"]["authors"][1]["lastname"] == "No"
    wanted = {"model": "student", "convention": "threshold-free", "post_processed": True}
    psds1 = [it["psds1"] for record in records for it in record["scores"] if wanted.items() <= it.items()]
    results, complexity = before_maestro(metadata), metadata["system"]["complexity"]
    assert (results["PSDS1"], results["PSDS2"]) == pytest.approx((np.mean(psds1), 0.4))
    student = checkpoint_in(runs[0])["sed_student"]
    counted = [
        it.numel() for key, it in student.items() if "running_" not in key and "num_batches" not in key
    ]
    assert complexity["total_parameters"] == sum(counted)
    energy = complexity["energy_consumption"]
    for name, stage in (("training", "train"), ("devtest", "test")):
        assert energy[name] == pytest.approx(np.mean([it["energy_kwh"][stage] for it in records]), rel=1e-5)
    assert energy["evaluation"] > 0
    assert complexity["macs"] > 0
    assert (complexity["baseline_energy_consumption"], metadata["system"]["source_code"]) == (None, None)
    with pytest.raises(UserError, match="nothing is overwritten"):
        unpacked(tmp_path / "entry.yaml")


def test_a_2022_package_holds_the_events_at_each_threshold(runs, audio, tmp_path, capsys):
    system = unpacked(filled_in(tmp_path, 2022, runs[:1], audio))
    assert "passes the checks" in capsys.readouterr().out
    sweep = sorted((system / f"{LABEL}.output_PSDS").iterdir())
    assert [path.stem[-4:] for path in sweep] == [f"0.{n:02d}" for n in range(1, 100, 2)]
    for threshold, path in ((0.5, system / f"{LABEL}.output.csv"), (0.47, sweep[23])):
        call("predict", runs[0], audio, "--out", tmp_path / path.name, "--threshold", threshold, "--gpus", 0)
        submitted, events = (pd.read_csv(it, sep="\t") for it in (path, tmp_path / path.name / "events.tsv"))
        assert list(submitted.columns) == ["event_label", "onset", "offset", "filename"]
        assert len(events)
        assert sorted(submitted.itertuples(index=False)) == sorted(
            events[submitted.columns].itertuples(index=False)
        )
    assert before_maestro(as_the_organisers_read(system))["convention"] == "psds_eval-0.5"

    sweep[0].write_text(sweep[0].read_text().replace("Dog", "Hound"))
    call("submit", "check", system.parent, "--year", 2022)
    assert "unknown label 'Hound'" in capsys.readouterr().out


def test_the_baseline_is_measured_at_inference_before_2024(runs, audio, tmp_path, capsys):
    system = unpacked(filled_in(tmp_path, 2022, runs[:1], audio, baseline=str(runs[1])))
    energy = as_the_organisers_read(system)["system"]["complexity"]["baseline_energy_consumption"]
    assert energy["devtest"] == pytest.approx(record_in(runs[1])["energy_kwh"]["test"], rel=1e-5)
    assert energy["evaluation"] > 0
    assert "training" not in energy
    assert f"The baseline. Using {runs[1]}" in capsys.readouterr().err


def test_a_baseline_that_cannot_label_stops_nothing(runs, audio, tmp_path, capsys):
    baseline = {"run": str(runs[1]), "network": "absent.py"}
    system = unpacked(filled_in(tmp_path, 2022, runs[:1], audio, baseline=baseline))
    energy = as_the_organisers_read(system)["system"]["complexity"]["baseline_energy_consumption"]
    assert (energy["devtest"] > 0, energy["evaluation"]) == (True, None)
    printed = capsys.readouterr().out
    for line in ("baseline: It cannot label the evaluation set", "absent.py", "passes the checks"):
        assert line in printed


@pytest.mark.parametrize(("n_asked", "is_stated"), [(1, True), (10, False)])
def test_the_baselines_training_counts_only_with_the_epochs_asked_for(n_asked, is_stated, runs, tmp_path):
    year, findings = replace(YEARS[2024], baseline_epochs=n_asked), Findings()
    energy = baseline_energy(Baseline(run=runs[0]), year, {}, Options(), tmp_path, findings)
    kwh = pytest.approx(record_in(runs[0])["energy_kwh"]["train"], rel=1e-5)
    assert (energy["training"], "evaluation" in energy) == (kwh if is_stated else None, False)
    assert any("10 epochs, and it trained for 1." in note for note in findings.notes) != is_stated


def test_an_entry_may_give_figures_under_the_other_keys(runs, audio, tmp_path):
    given = {"system": {"complexity": {"MACs": 7}}, "results": {"devtest": {"desed": {"PSDS1": 0.9}}}}
    metadata = as_the_organisers_read(unpacked(filled_in(tmp_path, 2022, runs[:1], audio, metadata=given)))
    assert [metadata["system"]["complexity"][key] for key in ("macs", "MACs")] == [7, 7]
    assert metadata["results"]["development_dataset"]["overall"]["PSDS1"] == 0.9


def test_too_many_systems_are_refused_before_any_work(runs, audio, tmp_path):
    entry = yaml.safe_load((path := filled_in(tmp_path, 2022, runs[:1], audio)).read_text())
    path.write_text(yaml.safe_dump(entry | {"systems": entry["systems"] * 5}))
    with pytest.raises(UserError, match="1 to 4 systems, not 5"):
        unpacked(path)


def test_all_that_is_missing_is_listed_before_any_work(runs, audio, tmp_path):
    call(
        "submit", "init", runs[0], runs[0], "--year", 2024, "--audio", audio, "--out", tmp_path / "entry.yaml"
    )
    with pytest.raises(UserError) as refusal:
        unpacked(tmp_path / "entry.yaml", "--draft")
    for cause in (
        "label is missing",
        "report is missing",
        "there are 2, and 2024 takes 3",
        "not independent",
        "does not detect cutlery and dishes",
        "2 clips, but the evaluation set has 2200",
        "submission.name is missing",
        "firstname of author 1 is missing",
        "results.devtest.maestro.mPAUC is missing",
    ):
        assert cause in str(refusal.value)
    assert [path.name for path in tmp_path.iterdir()] == ["entry.yaml"]


def test_a_draft_has_nulls_for_what_is_not_known(runs, audio, tmp_path, capsys):
    """Its one checkpoint is away from its record."""
    entry = filled_in(
        tmp_path, 2023, [shutil.copy(runs[0] / "last.ckpt", tmp_path)], audio, name="Our Baseline"
    )
    with pytest.raises(UserError, match="add --draft"):
        unpacked(entry)
    metadata = as_the_organisers_read(unpacked(entry, "--draft"))
    assert before_maestro(metadata)["PSDS1"] is None
    assert metadata["system"]["complexity"]["energy_consumption"]["training"] is None
    printed = capsys.readouterr().out
    for cause in (
        "training is missing",
        "run2.output is missing",
        "must not contain 'baseline'",
        "PSDS1 is missing",
        "not ready",
    ):
        assert cause in printed


@pytest.mark.parametrize("is_measured", [True, False])
def test_training_energy_is_that_of_all_attempts_or_is_missing(is_measured, tiny, tmp_path):
    def resumed(number):
        config = merged(tiny, {"training": {"n_epochs": number + 1}})
        last = tmp_path / f"version_{number - 1}/last.ckpt" if number else None
        return train_embedded(config, tmp_path, resume_from_checkpoint=last).record.energy_kwh["train"]

    first_kwh = resumed(0)
    if not is_measured:
        checkpoint = checkpoint_in(tmp_path / "version_0")
        del checkpoint["desed_plugins"]
        torch.save(checkpoint, tmp_path / "version_0/last.ckpt")
    *_, all_kwh = map(resumed, (1, 2))
    stated = figures.energy([figures.stage_records([Run.at(tmp_path / "version_2")])])["training"]
    assert stated == (pytest.approx(all_kwh, rel=1e-5) if is_measured else None)
    assert not is_measured or stated > first_kwh


def test_check_reads_every_file(runs, audio, tmp_path):
    system = unpacked(filled_in(tmp_path, 2023, runs, audio))
    next((system / f"{LABEL}_run2.output").iterdir()).unlink()
    spoilt = sorted((system / f"{LABEL}_run3_unprocessed.output").iterdir())[-1]
    pd.read_csv(spoilt, sep="\t").drop(columns="Cat").to_csv(spoilt, sep="\t", index=False)
    next(system.parent.glob("*.pdf")).write_text("not a PDF")
    (system.parent / "Two_Word_Place_task4_2").mkdir()
    shutil.make_archive(tmp_path / "spoilt", "zip", system.parent)
    printed = watched("submit", "check", "spoilt.zip", "--year", 2023, cwd=tmp_path, expect=1).output
    for cause in (
        "clips differ",
        f"{spoilt.name}, row 1: no column for the class 'Cat'",
        "report is missing",
        "name must be",
    ):
        assert cause in printed


@pytest.mark.host
def test_a_2024_package_from_the_real_recipe(tiny, tmp_path, monkeypatch, capsys):
    host = tiny_host("2024 pretrained", tiny, tmp_path)
    for seed in (1, 2, 3):
        host.change(training={"seed": seed, "n_epochs": 1})
        host.run()
    monkeypatch.setitem(YEARS, 2024, replace(YEARS[2024], n_clips=2))
    answers = {"network": "host/desed_task/nnet/CRNN.py", "embeddings": "embeddings/beats/eval.hdf5"}
    runs = list(map(host.results, range(3)))
    system = unpacked(filled_in(tmp_path, 2024, runs, host.config["data"]["eval_folder"], **answers))
    assert "passes the checks" in capsys.readouterr().out
    assert 0 < as_the_organisers_read(system)["results"]["devtest"]["maestro"]["mPAUC"] < 1
    assert len(list(system.glob(f"{LABEL}_run1_emissions_*.csv"))) == 2
    baseline_energy(Baseline(run=runs[0]), YEARS[2024], {}, Options(), tmp_path, findings := Findings())
    assert findings.notes[0].endswith("it trained for 1.")

    host.run("--eval_from_checkpoint", next(runs[0].glob("epoch=*.ckpt")))
    for ours, theirs in (("", "postprocessed"), ("_unprocessed", "unprocessed")):
        written = tables(host.results(3) / "metrics_test/student_scores" / theirs)
        assert len(written) == 2
        for clip, table in tables(system / f"{LABEL}_run1{ours}.output").items():
            pd.testing.assert_frame_equal(table, written[clip], rtol=0, atol=1e-5)
