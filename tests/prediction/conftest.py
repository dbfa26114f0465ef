import pytest

from tests.support.runs import merged, train_embedded


@pytest.fixture(scope="session")
def trained(_tiny, tmp_path_factory):
    """The folder of a finished run of the embedded trainer. Tests must not change it."""
    log_dir = tmp_path_factory.mktemp("trained")
    train_embedded(merged(_tiny, {"opt": {"lr": 0.02}}), log_dir)
    return log_dir / "version_0"
