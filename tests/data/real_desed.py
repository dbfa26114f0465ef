"""DESED's real tables, with stand-in audio."""

import wave
from itertools import product

import pandas as pd

TABLES = {
    "strong": "desed_tables/audioset_strong.tsv",
    "weak": "published/weak.tsv",
    "unlabeled": "desed_tables/unlabel_in_domain.tsv",
    "validation": "published/validation.tsv",
    "public": "desed_tables/public.tsv",
}


def clips_of(shared_data, name):
    return list(pd.read_csv(shared_data / TABLES[name], sep="\t").filename.unique())


def write_stand_ins(folder, clips):
    """A few samples for each clip, which spell its path, so that only names can tell of a leak."""
    folder.mkdir(parents=True)
    for clip in clips:
        with wave.open(str(folder / clip), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(f"{folder.name}/{clip}".encode("utf-16-le"))
    return str(folder)


def overlapping(trained, tested):
    """The training clips that share a second with a test clip, found without the code under test."""

    def seconds(clip):
        video, start, end = clip.removesuffix(".wav").rsplit("_", 2)
        return set(product([video[-11:]], range(int(float(start)), int(float(end)))))

    heard = set().union(*map(seconds, tested))
    return sorted(clip for clip in trained if seconds(clip) & heard)
