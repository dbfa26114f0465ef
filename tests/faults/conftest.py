import pytest

from tests.support.hosts import tiny_host

REAL = [pytest.param(name, marks=pytest.mark.host) for name in ("FDY-SED", "2023")]


@pytest.fixture(params=["embedded", "small loop", *REAL])
def host(request, tiny, tmp_path):
    return tiny_host(request.param, tiny, tmp_path)
