import pytest

from desed_plugins.experiments.recipes import jobs


@pytest.fixture
def in_process(monkeypatch):
    """The embedded trainer leaves its process as it was, so a step needs none of its own."""
    monkeypatch.setattr(jobs, "_run_apart", lambda step, device: step.is_done or step.run())
