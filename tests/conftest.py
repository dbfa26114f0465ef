from pathlib import Path

import numpy as np
import pytest
import torch

from desed_plugins.core import registry
from desed_plugins.data.generated_sounds import generate_soundbank
from desed_plugins.data.soundscapes import write_soundscapes
from desed_plugins.experiments.demo import demo_settings
from tests.support import probes
from tests.support.runs import EXAMPLE, REPOSITORY, merged, python

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
TINY_CLIPS = {"synth": 8, "strong": 4, "weak": 12, "unlabeled": 8, "synth_val": 6, "test": 6, "eval": 2}
TINY = {
    "training": {
        "batch_size": [2, 2, 2],
        "n_epochs": 2,
        "n_epochs_warmup": 1,
        "validation_interval": 1,
        "n_test_thresholds": 5,
        "weak_split": 0.75,
        "mixup": "soft",
        "enable_progress_bar": False,
    },
    "scaler": {"normtype": "minmax", "dims": [1, 2]},
    "net": {
        "nb_filters": [4, 4, 8, 8],
        "n_RNN_cell": 8,
        "activation": "glu",
        "dropout": 0.3,
        "specaugm_t_p": 0.2,
        "specaugm_f_p": 0.2,
    },
}


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"no real data at {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def _seeded():
    """A test's random inputs must not depend on the tests that ran before it."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def _tiny(tmp_path_factory):
    rng = np.random.default_rng(0)
    bank = generate_soundbank(rng, 16000)
    data = write_soundscapes(bank, tmp_path_factory.mktemp("soundscapes"), TINY_CLIPS, 2, rng)
    return merged(demo_settings(bank, data), TINY)


@pytest.fixture
def tiny(_tiny):
    """A config for every host: four steps an epoch on 2 s clips."""
    return merged(_tiny, {})


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture
def install_probes(tmp_path, monkeypatch):
    """Installs the test plugins, or other entry points, for this process and its children."""

    def install(*entry_points):
        site = probes.install(tmp_path / "site", *entry_points)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", f"{site}:{REPOSITORY}", prepend=":")
        registry._installed.cache_clear()

    yield install
    registry._installed.cache_clear()


@pytest.fixture(scope="session")
def _example_site(tmp_path_factory):
    site = tmp_path_factory.mktemp("example")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    python("-m", "pip", "install", *offline, "--target", site, EXAMPLE, cwd=site)
    return site


@pytest.fixture
def example_package(_example_site, monkeypatch):
    """The example of another package's plugins, installed by pip."""
    monkeypatch.syspath_prepend(_example_site)
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()
