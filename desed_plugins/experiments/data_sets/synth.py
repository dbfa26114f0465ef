"""`data synth`: from a soundbank to splits and configs that are ready for training."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from desed_plugins.data import scene_labels
from desed_plugins.data.classes import classes_of
from desed_plugins.data.recordings import find_sources, identify
from desed_plugins.data.scenes import Style
from desed_plugins.data.soundbank import Soundbank, Sounds, kept_for_testing, kept_for_validation, load_sounds
from desed_plugins.data.soundscapes import data_settings, plan_split, sounds_for, write_labels
from desed_plugins.data.split_names import GROUPS, SCORED
from desed_plugins.errors import UserError, listed
from desed_plugins.experiments.data_sets import ready_configs
from desed_plugins.experiments.data_sets.libraries import import_scaper
from desed_plugins.experiments.data_sets.manifest import write_manifest
from desed_plugins.experiments.data_sets.options import SceneOptions
from desed_plugins.experiments.data_sets.scaper_mixer import ScaperMixer
from desed_plugins.files import atomic_folder
from desed_plugins.messages import say
from desed_plugins.settings import write_yaml

SPLITS = (*GROUPS, *SCORED)


def synthesise(
    soundbank: Path,
    out: Path,
    n_clips: Mapping[str, int],
    options: SceneOptions,
    backgrounds: Sequence[str] | None = None,
) -> list[Path]:
    """Returns the configs. FDY-SED gets none if a split is empty: the hosts need them all."""
    n_clips = {split: n_clips[split] for split in SPLITS if n_clips.get(split)}
    if not n_clips.keys() & {"synth", "weak"}:
        raise UserError("Ask for --strong or --weak clips; unlabelled ones alone teach nothing.")
    options.check_output(out, n_clips, [soundbank])
    sources = find_sources(soundbank, backgrounds)
    classes = classes_of({"classes": sorted({it.label for it in sources if not it.is_background})})
    if not (kinds := sorted({it.label for it in sources if it.is_background})):
        raise UserError(f"{soundbank} has no folder of backgrounds. Name them with --backgrounds.")
    recordings = identify(sources, options.same_recording)
    # Before the long work, although only that will show which recordings are silent.
    kept_for_testing(sources, recordings)
    options.check_room(out, n_clips, recordings)
    import_scaper()
    say(f"Events: {listed(classes, 30)}. Backgrounds: {listed(kinds, 30)}.")

    with atomic_folder(out) as folder:
        mixer = ScaperMixer(folder, options.sample_rate, options.n_samples)
        sounds = load_sounds(recordings, partial(mixer.store, whole=options.whole_events), options.jobs)
        tested = kept_for_testing(sources, list(sounds))
        trained, validated = kept_for_validation([it for it in sounds if it not in tested])
        parts = {"train": trained, "validation": validated, "test": tested}
        bank = Soundbank(options.sample_rate, **{name: Sounds.of(sounds, it) for name, it in parts.items()})

        style = Style(scene_labels.covering, options.events, options.snr)
        splits = {}
        for split, count in n_clips.items():
            # A stream for each split, so that the size of one changes nothing in another.
            rng = np.random.default_rng([options.seed, SPLITS.index(split)])
            splits[split] = plan_split(rng, sounds_for(bank, split), split, count, options.n_samples, style)
            write_labels(splits[split], folder, split, options.sample_rate)
        mixer.render(splits, options.jobs)
        write_manifest(folder, options, n_clips, parts)

        data = data_settings(out, n_clips, options.duration, options.sample_rate)
        baseline = ready_configs.baseline_config(classes, data, n_clips)
        configs = {ready_configs.BASELINE: baseline}
        if len(n_clips) == len(SPLITS):
            configs[ready_configs.FDY_SED] = ready_configs.fdy_sed_config(baseline)
        for name, config in configs.items():
            write_yaml(config, folder / name)
    return [out / name for name in configs]
