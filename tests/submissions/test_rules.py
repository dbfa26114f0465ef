"""Each year's rules, on metadata and folders that `submit build` did not make."""

import pytest

from desed_plugins.data.findings import Findings
from desed_plugins.experiments.submissions.metadata import inspect_metadata
from desed_plugins.experiments.submissions.validation import inspect_package
from desed_plugins.experiments.submissions.years import YEARS

PSDS = {"PSDS1": 0.4, "PSDS2": 0.6}
AS_IN_2020 = {"development_dataset": {"overall": PSDS}}
AS_IN_2024 = {"devtest": {"desed": PSDS, "maestro": {"mPAUC": 0.7}}}
KWH = {"training": 1.5, "devtest": 0.02, "evaluation": 0.1}


def inspected(year, label="Surname_Place_task4_1", source_code="here", results=AS_IN_2024, **complexity):
    authors = [{"firstname": "Given", "lastname": "Surname", "corresponding": True}]
    usual = {"total_parameters": 5, "macs": 7, "energy_consumption": KWH, "baseline_energy_consumption": KWH}
    metadata = {
        "submission": {"label": label, "name": "CRNN", "abbreviation": "C", "authors": authors},
        "system": {
            "description": {"input_sampling_rate": 16, "acoustic_features": "mfcc"},
            "complexity": {key: value for key, value in (usual | complexity).items() if value},
            "source_code": source_code,
        },
        "results": results,
    }
    inspect_metadata(metadata, YEARS[year], findings := Findings())
    return findings


def stages_in(lines, key):
    return [stage for stage in KWH if any(f".{key}.{stage} is missing" in line for line in lines)]


@pytest.mark.parametrize(
    ("year", "mandatory", "wanted", "of_the_baseline"),
    [
        (2022, [], ["training", "devtest", "evaluation"], ["devtest", "evaluation"]),
        (2023, ["training", "devtest", "evaluation"], [], ["devtest", "evaluation"]),
        (2024, ["training", "devtest"], [], ["training", "devtest"]),
    ],
)
def test_the_energy_is_that_of_the_years_readme(year, mandatory, wanted, of_the_baseline):
    findings = inspected(year, energy_consumption=None, baseline_energy_consumption=None)
    assert stages_in(findings.errors, "energy_consumption") == mandatory
    assert stages_in(findings.notes, "energy_consumption") == wanted
    assert stages_in(findings.notes, "baseline_energy_consumption") == of_the_baseline


def test_both_forms_of_a_likely_key_pass():
    for results in (AS_IN_2020, AS_IN_2024):
        assert inspected(2023, results=results) == inspected(2022, results=results) == Findings()
    assert inspected(2024, macs=None, MACs=7) == Findings()
    assert inspected(2024, macs=None).notes == ["system.complexity.macs is missing."]
    assert "results.devtest.desed.PSDS1 is missing." in inspected(2024, results=AS_IN_2020).errors


@pytest.mark.parametrize(
    "copied",
    [
        {"label": "Cornell_CMU_task4_1"},
        {"source_code": "https://github.com/turpaultn/dcase20_task4/tree/public_branch/baseline"},
    ],
)
def test_what_is_left_from_the_example_is_refused(copied):
    (error,) = inspected(2024, **copied).errors
    assert "organisers' example" in error


def with_empty_systems(package, n_systems, top="task4", report="task4"):
    for number in range(1, n_systems + 1):
        (package / top / f"Surname_Place_task4_{number}").mkdir(parents=True)
    (package / report / "report.pdf").write_bytes(b"%PDF-1.4\n")
    return package


@pytest.mark.parametrize(
    ("top", "report"), [("", ""), ("task4", "task4"), ("task4", ""), ("task4a", "task4a")]
)
def test_systems_lie_at_the_top_or_in_the_tasks_folder(top, report, tmp_path):
    (tmp_path / "task1/Surname_Place_task1_1").mkdir(parents=True)
    errors = inspect_package(with_empty_systems(tmp_path, 1, top, report), YEARS[2023]).errors
    assert {error.partition(":")[0] for error in errors} == {"Surname_Place_task4_1"}


@pytest.mark.parametrize(
    ("year", "n_systems", "is_refused", "is_noted"),
    [(2022, 4, False, False), (2022, 5, True, False), (2024, 8, False, True), (2024, 9, True, False)],
)
def test_the_number_of_systems(year, n_systems, is_refused, is_noted, tmp_path):
    findings = inspect_package(with_empty_systems(tmp_path, n_systems), YEARS[year])
    assert any(f"systems, not {n_systems}" in line for line in findings.errors) == is_refused
    assert any("general rule is 4" in line for line in findings.notes) == is_noted
