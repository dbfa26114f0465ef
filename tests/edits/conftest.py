import pytest

from tests.support.hosts import tiny_host


@pytest.fixture
def host_named(tiny, tmp_path, install_probes):
    install_probes()

    def make(name):
        host = tiny_host(name, tiny, tmp_path)
        host.change(training={"n_epochs": 1})
        return host

    return make


@pytest.fixture
def fork(host_named):
    return host_named("small fork")


@pytest.fixture
def loop(host_named):
    return host_named("small loop")
