"""Training still gives the stored scores, and would not if a target were broken."""

from dataclasses import replace
from functools import partial

import pytest

from desed_plugins.core.stacking import StackedBatch
from desed_plugins.core.views import TargetMap, View
from desed_plugins.hosts.fixes import wrap
from tests.regression.brief_run import check, excesses, make_config, measure


def unshifted_targets(original, stacked, *predictions):
    """The labels stay right, and so does the target of a mix."""
    outputs = original(stacked, *predictions)
    views = (
        each
        if each.view.target_map.mixes_clips
        else replace(each, view=replace(each.view, target_map=TargetMap()))
        for each in outputs.views
    )
    return replace(outputs, views=tuple(views))


def unshifted_labels(original, view, batch):
    """The consistency target stays right, and so do the labels of a mix."""
    return original(view, batch) if view.target_map.mixes_clips else batch.labels[view.group.rows]


BREAKAGES = {
    "consistency target": partial(wrap, StackedBatch, "outputs", unshifted_targets),
    "label shift": partial(wrap, View, "labels", unshifted_labels),
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return make_config(tmp_path_factory.mktemp("sounds"))


def test_a_brief_run_gives_the_stored_scores(config, tmp_path):
    check(measure(config, tmp_path))


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_the_check_fails_by_far_when_a_target_is_broken(breakage, config, tmp_path):
    with BREAKAGES[breakage]():
        measured = measure(config, tmp_path)
    with pytest.raises(AssertionError, match="no longer gives the stored scores"):
        check(measured)
    assert max(excesses(measured).values()) > 5
