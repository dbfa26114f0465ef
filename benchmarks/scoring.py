"""Scoring and decoding beside the official libraries and a host, and what post-processing gains.

--published holds DESED's validation.tsv and validation_durations.tsv, and the 2021 baseline's 50 tables in
baseline_teacher/. Frame scores were not published, so they are rebuilt from those tables.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import uniform_filter1d

from benchmarks.clips import BATCH, CLASSES, FRAME_S, N_FRAMES
from benchmarks.setting import Missing, Setting, clone_of, script_of_2023
from benchmarks.timing import command, compare
from benchmarks.watched import with_shims_alone
from desed_plugins.core.plugin_set import PluginSet
from desed_plugins.core.selection import PluginRequest
from desed_plugins.data.score_files import write_scores
from desed_plugins.data.scores import Scores
from desed_plugins.hosts.fixes import Ledger
from desed_plugins.hosts.stand_ins.swapping import fast_scoring
from desed_plugins.post_processing.final_scores import process_models
from desed_plugins.scoring import f1
from desed_plugins.scoring.decoding import even_thresholds
from desed_plugins.scoring.events import Events, GroundTruth
from desed_plugins.scoring.psds import PSDS1, PSDS2, psds_at_points, threshold_free_psds


@dataclass
class Data:
    labels: pd.DataFrame
    durations: pd.DataFrame
    tables: list[pd.DataFrame]

    def times(self, factor: int) -> "Data":
        def copies(table: pd.DataFrame) -> pd.DataFrame:
            renamed = [table.assign(filename=f"{copy}_" + table.filename) for copy in range(factor)]
            return pd.concat(renamed, ignore_index=True)

        return Data(copies(self.labels), copies(self.durations), list(map(copies, self.tables)))

    def truth(self) -> GroundTruth:
        return GroundTruth.of(self.labels, dict(self.durations.to_numpy()), CLASSES)

    def scores(self) -> Scores:
        """A frame lies between the last threshold that detects it and the next, smoothly at random."""
        clips = list(self.durations.filename)
        steps = np.zeros((len(clips), len(CLASSES), N_FRAMES + 1))
        for table in self.tables:
            found = Events.from_table(table, clips, CLASSES)
            for times_s, step in ((found.onset_s, 1), (found.offset_s, -1)):
                np.add.at(steps, (found.clip, found.label, np.rint(times_s / FRAME_S).astype(int)), step)
        n_passed, bounds = steps.cumsum(axis=-1)[..., :-1].astype(int), np.r_[0, even_thresholds(50), 1]
        place = uniform_filter1d(np.random.default_rng(0).random(n_passed.shape), 7)
        frames = bounds[n_passed] + place * np.diff(bounds)[n_passed]
        return Scores(frames.astype(np.float32), clips, CLASSES, np.arange(N_FRAMES + 1) * FRAME_S)


def beside(title: str, ours: Callable[[], Any], theirs: Callable[[], Any], repeats: int) -> None:
    """Figures that both return must agree."""
    compare(title, {"ours": ours, "theirs": theirs}, repeats, must_agree=ours() is not None)


def beside_psds_eval(data: Data, repeats: int) -> None:
    from psds_eval import PSDSEval

    def ours() -> list[float]:
        truth = data.truth()
        clips = pd.Index(truth.clips)
        points = [Events.from_table(table, clips, CLASSES) for table in data.tables]
        return [it.value for it in psds_at_points(points, truth, [PSDS1, PSDS2])]

    def theirs(scenario: Any) -> float:
        criteria = scenario.criteria
        scorer = PSDSEval(criteria.dtc, criteria.gtc, ground_truth=data.labels, metadata=data.durations)
        for table in data.tables:
            scorer.add_operating_point(table)
        return scorer.psds(scenario.alpha_ct, 1, 100).value

    beside("PSDS1 + PSDS2, psds_eval", ours, lambda: [theirs(PSDS1), theirs(PSDS2)], repeats)


def beside_sed_eval(data: Data, repeats: int) -> None:
    from sed_eval.sound_event import EventBasedMetrics, SegmentBasedMetrics

    table = data.tables[25]
    # Split by clip beforehand, which is its best case.
    true, found = (
        {clip: it.to_dict("records") for clip, it in rows.dropna().groupby("filename")}
        for rows in (data.labels, table)
    )

    def ours() -> list[float]:
        truth = data.truth()
        detections = Events.from_table(table, truth.clips, CLASSES)
        return [float(count(detections, truth).macro()) for count in (f1.collar_counts, f1.segment_counts)]

    def theirs() -> list[float]:
        both = EventBasedMetrics(CLASSES, percentage_of_length=0.2), SegmentBasedMetrics(CLASSES)
        for metrics in both:
            for clip in data.durations.filename:
                metrics.evaluate(true.get(clip, []), found.get(clip, []))
        return [it.results_class_wise_average_metrics()["f_measure"]["f_measure"] for it in both]

    beside("collar + segment F1, sed_eval", ours, theirs, repeats)


def beside_sed_scores_eval(data: Data, repeats: int) -> None:
    from sed_scores_eval import intersection_based, io

    scores, events = data.scores(), io.read_ground_truth_events(data.labels)
    stems = [clip.removesuffix(".wav") for clip in scores.clips]
    tables = {
        it: io.create_score_dataframe(own.T, scores.times_s, CLASSES)
        for it, own in zip(stems, scores.frames, strict=True)
    }
    psds = partial(
        intersection_based.psds,
        tables,
        events,
        dict(zip(stems, data.durations.duration, strict=True)),
        alpha_st=1,
    )
    beside(
        "threshold-free PSDS1 + PSDS2, sed_scores_eval",
        lambda: [it.value for it in threshold_free_psds([scores], data.truth(), [PSDS1, PSDS2])],
        lambda: [
            psds(dtc_threshold=0.7, gtc_threshold=0.7)[0],
            psds(dtc_threshold=0.1, gtc_threshold=0.1, cttc_threshold=0.3, alpha_ct=0.5)[0],
        ],
        repeats,
    )


def beside_host(data: Data, repeats: int, root: Path) -> None:
    scores = data.scores()
    encoder = import_module("desed_task.utils.encoder").ManyHotEncoder(CLASSES, 10, 2048, 256, 4)

    def decode(function: Callable[..., Any], thresholds: list[float]) -> None:
        for start in range(0, len(scores.clips), BATCH):
            rows = slice(start, start + BATCH)
            function(torch.from_numpy(scores.frames[rows]), scores.clips[rows], encoder, thresholds)

    for year in (2021, 2023):
        utils = import_module(f"recipes.dcase{year}_task4_baseline.local.utils")
        with ExitStack() as stack:
            Ledger().apply(stack, [fast_scoring], root)
            ours = utils.batched_decode_preds
        # At 50 thresholds the host needs most of a minute for each thousand clips.
        for count, n_runs in [(1, repeats), (50, 1)] if repeats > 1 else [(1, 1)]:
            thresholds = list(even_thresholds(count))
            contenders = (partial(decode, it, thresholds) for it in (ours, utils.batched_decode_preds))
            beside(f"decoding at {count} thresholds, DESED_task {year}", *contenders, n_runs)


def whole_process(title: str, data: Data, scores: Scores | None, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("predictions", "labels.tsv", "durations.tsv")]
        tables = {paths[1]: data.labels, paths[2]: data.durations}
        if scores:
            write_scores(scores, paths[0])
        else:
            paths[0].mkdir()
            tables |= {paths[0] / f"{number}.tsv": table for number, table in enumerate(data.tables)}
        for path, table in tables.items():
            table.to_csv(path, sep="\t", index=False)
        arguments = (paths[0], "--ground-truth", paths[1], "--durations", paths[2])
        command(f"score on {title}", "score", *arguments, cwd=Path(scratch), n_runs=repeats)


def many_classes(data: Data) -> None:
    """Each class is split into 30 by clip, and every clip has scores for all 300."""
    scores, classes = data.scores(), [f"{name}{copy}" for copy in range(30) for name in CLASSES]
    copy_of = {clip: str(number % 30) for number, clip in enumerate(scores.clips)}

    def split(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(event_label=table.event_label + table.filename.map(copy_of))

    labels = split(data.labels)
    tables = [table[table.event_label.isin(labels.event_label)] for table in map(split, data.tables)]
    data = Data(labels, data.durations, tables)
    whole_process(f"tables of {labels.event_label.nunique()} classes", data, None, 1)
    whole_process(
        "score files of 300 classes",
        data,
        replace(scores, frames=np.tile(scores.frames, (1, 30, 1)), classes=classes),
        1,
    )


def post_processing(data: Data) -> None:
    """Tuned on every other clip, and scored on the rest."""
    scores, truth = data.scores(), data.truth()
    test, validation = (
        (
            {"teacher": [replace(scores, frames=scores.frames[half::2], clips=scores.clips[half::2])]},
            truth.without_clips(scores.clips[1 - half :: 2]),
        )
        for half in (0, 1)
    )
    for name, *assignments in (
        ["none"],
        ["median_filter", "median_filter.tune=true"],
        ["csebbs"],
        ["csebbs", "csebbs.tune=true"],
    ):
        plugins = PluginSet(PluginRequest.from_flags([name], assignments).resolve())
        start = time.process_time()
        figures = process_models(plugins, *test, lambda: validation).scores(test[1])
        shown = (f"{it['psds1']:.3f} / {it['psds2']:.3f} ({it['convention']})" for it in figures)
        print(f"  {name}", *assignments, *shown, f"{time.process_time() - start:.1f} s", flush=True)


def scoring(setting: Setting) -> None:
    """Scoring and decoding beside the official libraries and DESED_task, on published predictions."""
    if not setting.published:
        raise Missing("--published")
    read, root = partial(pd.read_csv, sep="\t"), clone_of("DESED_task")
    published = Data(
        read(setting.published / "validation.tsv"),
        read(setting.published / "validation_durations.tsv"),
        [read(path) for path in sorted((setting.published / "baseline_teacher").glob("*.tsv"))],
    )
    for factor, repeats in [(1, 1)] if setting.quick else [(1, 3), (10, 1)]:
        data = published.times(factor)
        print(f"{len(data.durations)} clips")
        with with_shims_alone(script_of_2023()):
            for section in (beside_psds_eval, beside_sed_eval, beside_sed_scores_eval):
                section(data, repeats)
            beside_host(data, repeats, root)
        whole_process("50 tables", data, None, repeats)
        whole_process("score files", data, data.scores(), repeats)
    if not setting.quick:
        print("Many classes")
        many_classes(published)
        print("PSDS1 / PSDS2 after post-processing")
        post_processing(published)
