"""`data check` and `data synth` beside their alternatives, without start-up."""

import logging
import shutil
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import soundfile
import soxr

from benchmarks.clips import like_desed, write_clips
from benchmarks.setting import Setting
from benchmarks.timing import compare
from desed_plugins.data.check import check_data
from desed_plugins.data.recordings import find_sources
from desed_plugins.experiments.data_sets.libraries import import_desed, working_scaper
from desed_plugins.experiments.data_sets.options import SceneOptions
from desed_plugins.experiments.data_sets.synth import synthesise
from desed_plugins.experiments.data_sets.workers import n_cores

SCENES = {
    "events": (1, 4),
    "snr": (6, 30),
    "duration": 10,
    "sample_rate": 16000,
    "whole_events": True,
    "seed": 0,
}


def plain_loop(config, read):
    """Reads each table and each file, and checks nothing."""
    for key, path in config["data"].items():
        if key.endswith("_tsv"):
            pd.read_csv(path, sep="\t")
        elif key.endswith("_folder"):
            for clip in Path(path).iterdir():
                read(clip)


def check(setting: Setting) -> None:
    """`data check` beside a loop that only reads."""
    for n_clips, suffix in (
        [(300, "wav")] if setting.quick else [(26_000, "wav"), (1000, "wav"), (1000, "flac")]
    ):
        config = {"data": write_clips(folder := setting.scratch / "clips", like_desed(n_clips), suffix)}
        for decode, read in ((False, soundfile.info), (True, partial(soundfile.read, dtype="float32"))):
            contenders = {
                "data check" + " --decode" * decode: partial(check_data, config, decode),
                f"a loop of soundfile.{'read' if decode else 'info'}": partial(plain_loop, config, read),
            }
            if not decode or n_clips < 10_000:
                compare(f"{n_clips} {suffix} clips", contenders)
        shutil.rmtree(folder)


def in_scapers_layout(soundbank, folder, rate):
    for source in find_sources(soundbank):
        path = folder / ("background" if source.is_background else "foreground") / source.label
        path.mkdir(parents=True, exist_ok=True)
        audio, own_rate = soundfile.read(source.path)
        soundfile.write(path / f"{source.path.stem}.wav", soxr.resample(audio, own_rate, rate) * 0.7, rate)
    return folder


def desed_loop(bank, out, n_clips, seed):
    """Like ours, with neither pitch shift nor time stretch. Its labels are left in a file for each clip."""
    quiet = logging.getLogger("quiet")
    with working_scaper(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        generator = import_desed().SoundscapesGenerator(
            10.0, str(bank / "foreground"), str(bank / "background"), random_state=seed, logger=quiet
        )
        unchanged = {"pitch_shifts": None, "time_stretches": None}
        generator.generate(n_clips, str(out / str(seed)), 1, 4, snrs=("uniform", 6, 30), **unchanged)


def synth(setting: Setting) -> None:
    """`data synth` beside desed's generator."""
    soundbank, out, cores = setting.soundbank_for_scaper(), setting.scratch / "out", n_cores()

    def ours(bank, n_clips, jobs):
        synthesise(bank, out, {"synth": n_clips}, SceneOptions.parse(SCENES | {"jobs": jobs}, "benchmark"))
        shutil.rmtree(out)

    def theirs(bank, n_clips, jobs):
        with ProcessPoolExecutor(jobs) as pool:
            list(pool.map(partial(desed_loop, bank, out, n_clips // jobs), range(jobs)))
        shutil.rmtree(out)

    import_desed()
    for rate, n_clips in [(16000, 10)] if setting.quick else [(44100, 300), (16000, 300), (44100, 30)]:
        bank = in_scapers_layout(soundbank, setting.scratch / f"bank-{rate}", rate)
        contenders = {
            f"data synth, {cores} processes": partial(ours, bank, n_clips, cores),
            "desed's SoundscapesGenerator": partial(theirs, bank, n_clips, 1),
            f"the same, split over {cores} processes": partial(theirs, bank, n_clips, cores),
        }
        compare(f"{n_clips} clips from a soundbank at {rate} Hz", contenders)
