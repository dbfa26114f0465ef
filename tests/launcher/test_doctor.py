import pytest

from desed_plugins.hosts import requirements
from desed_plugins.hosts.doctor import diagnose
from tests.support.forked import watched
from tests.support.hosts import BDS_PAPER, HEAD, RCT_PAPER, clone, tiny_host


def test_without_a_script_it_describes_the_installation(tmp_path):
    report = watched("doctor", cwd=tmp_path).output
    assert all(expected in report for expected in ("torch 2", "FDY-SED", "dataframe_append", "Nothing."))


def test_a_missing_package_comes_with_its_cure(monkeypatch):
    monkeypatch.setattr(requirements, "find_spec", lambda name: name != "h5py")
    (missing,) = diagnose(None, None).findings.missing
    assert missing.startswith('h5py. In your clone of desed_plugins, run: pip install ".[hosts]"')


def test_it_names_all_missing_data_and_changed_settings_and_runs_nothing(tiny, tmp_path):
    host = tiny_host("small loop", tiny, tmp_path)
    host.change(dataset={"weak_tsv": "[red]absent.tsv", "unlabeled_folder": "nowhere"})
    report = host.doctor(expect=1).output
    for expected in (
        "[red]absent.tsv",
        "nowhere",
        "training.n_epochs is 2",
        "no git checkout",
        "killed_runs_resume",
    ):
        assert expected in report
    assert not list(tmp_path.rglob("exp*"))


@pytest.mark.host
@pytest.mark.parametrize(
    ("commit", "year", "changed"), [(HEAD, 2021, True), (BDS_PAPER, 2022, False), (RCT_PAPER, 2021, False)]
)
def test_it_tells_the_papers_commits_from_the_head(commit, year, changed, tmp_path):
    script = clone("DESED_task", commit, tmp_path) / f"recipes/dcase{year}_task4_baseline/train_sed.py"
    script.write_text(script.read_text() + "\n")
    report = watched("doctor", script, cwd=tmp_path, expect=1).output
    assert f"{commit} (tested" in report
    assert report.count("train_sed.py") == 2
    assert ["applies SpecAugment" in report, "scaled to [-1, 1]" in report] == [changed, changed]
    assert "training.batch_size is" not in report
    assert "synth_folder is not a folder" in report
