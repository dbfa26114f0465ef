import numpy as np
import pytest
import soundfile

from desed_plugins.data.audio import read_mono
from desed_plugins.data.soundbank import Soundbank, Sounds, bursts, read_soundbank
from desed_plugins.data.soundscapes import write_soundscapes
from desed_plugins.data.splits import read_splits
from desed_plugins.errors import UserError


def tone(hz, seconds, rate=16000):
    return np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate).astype(np.float32) / 2


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 44100, "PCM_24"),
        ("a.flac", 48000, "PCM_16"),
        ("a.ogg", 22050, "VORBIS"),
        ("a.mp3", 44100, None),
    ],
)
def test_any_format_is_read_as_mono_at_the_asked_rate(name, rate, subtype, tmp_path):
    soundfile.write(tmp_path / name, np.stack([tone(440, 1, rate), np.zeros(rate)], axis=1), rate, subtype)
    audio = read_mono(tmp_path / name, 16000)
    assert len(audio) == 16000
    np.testing.assert_allclose(audio[1000:-1000], tone(440, 1)[1000:-1000] / 2, atol=0.02)


def test_bursts_are_cut_at_long_pauses_only():
    audio = np.concatenate(
        [np.zeros(8000), tone(500, 0.4), np.zeros(1600), tone(500, 0.5), np.zeros(16000), tone(500, 0.1)]
    )
    assert [len(burst) / 16000 for burst in bursts(audio, 16000)] == pytest.approx([1.0, 0.25])


def test_labels_say_where_the_events_are_and_a_short_background_covers_the_scene(tmp_path):
    impulsive = np.concatenate([tone(3000, 0.01) * 50, tone(3000, 0.5)])
    sounds = Sounds({"low": [tone(1000, 0.7)], "loud": [impulsive]}, {"hum": [tone(100, 1)]})
    data = write_soundscapes(
        Soundbank(16000, sounds, sounds), tmp_path, {"test": 10}, 4, np.random.default_rng(0)
    )
    split = read_splits(data, ["test"], ["loud", "low"])["test"]
    for clip, events in split.labels.groupby("filename"):
        audio = read_mono(split.audio[clip], 16000)
        spectra = np.abs(np.fft.rfft(audio.reshape(-1, 160)))
        assert np.abs(audio).max() < 1
        assert spectra[:, :3].sum(axis=1).min() > 0.1
        for event in events.itertuples():
            power = spectra[:, 10 if event.event_label == "low" else 30]
            frames = np.flatnonzero(power > 0.5 * np.sort(power)[-30])
            assert [frames[0] / 100, (frames[-1] + 1) / 100] == pytest.approx(
                [event.onset, event.offset], abs=0.025
            )


def test_a_soundbank_keeps_its_last_fold_for_testing(tmp_path):
    for folder in ("Dog", "Rain"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "._1-a.wav").write_bytes(b"resource fork")
        for name, seconds in {"1-a": 0.5, "1-b": 0.5, "2-a": 0.5, "3-a": 1, "3-b": 1}.items():
            soundfile.write(tmp_path / folder / f"{name}.wav", tone(500, seconds), 16000)
    bank = read_soundbank(tmp_path, 16000)
    assert [len(audio) for audio in bank.train.events["Dog"]] == [8000] * 3
    assert [len(audio) for audio in bank.test.events["Dog"]] == [16000] * 2
    assert list(bank.train.backgrounds) == ["Rain"]
    with pytest.raises(UserError, match="Did you mean 'Rain'"):
        read_soundbank(tmp_path, 16000, ["Rainn"])


def test_esc10_has_six_classes_of_events_and_four_of_backgrounds(shared_data):
    bank = read_soundbank(shared_data / "esc10", 16000)
    assert list(bank.test.events) == [
        "Baby_cry",
        "Chainsaw",
        "Clock_tick",
        "Dog_bark",
        "Person_sneeze",
        "Rooster",
    ]
    assert [len(clips) for clips in bank.test.backgrounds.values()] == [8] * 4
