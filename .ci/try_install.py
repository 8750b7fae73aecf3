"""Use an installed solomix through its command, in the working folder, and check what it writes."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import av
import numpy as np
import polars as pl
import soundfile

SOLOMIX = Path(sys.executable).with_name("solomix")
RATE_HZ, SECONDS = 44_100, 2
# The judge's word table has none of these labels, so they go through its text encoder.
PITCH_HZ = {"kazoo": 330, "ocarina": 740, "vuvuzela": 1_250}
CODECS = {"mp3": "libmp3lame", "m4a": "aac"}


def solomix(line):
    print(f"solomix {line}", flush=True)
    return json.loads(subprocess.check_output([SOLOMIX, *line.split(), "--json"]))


def write_recordings():
    for label, pitch_hz in PITCH_HZ.items():
        Path("recordings", label).mkdir(parents=True)
        for take, (suffix, codec) in enumerate(CODECS.items()):  # at two pitches, or they would be copies
            time_s = np.arange(SECONDS * RATE_HZ) / RATE_HZ
            tremolo = 0.3 + 0.1 * np.sin(2 * np.pi * (3 + 4 * take) * time_s)
            tone = (tremolo * np.sin(2 * np.pi * pitch_hz * (1 + take / 10) * time_s)).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(tone[None], format="fltp", layout="mono")
            frame.sample_rate = RATE_HZ
            with av.open(f"recordings/{label}/{take}.{suffix}", "w") as file:
                stream = file.add_stream(codec, rate=RATE_HZ, layout="mono")
                file.mux([*stream.encode(frame), *stream.encode(None)])


def assert_sounds_like(label, path):
    audio, rate_hz = soundfile.read(path)
    pitch_hz = np.abs(np.fft.rfft(audio)).argmax() * rate_hz / len(audio)
    assert abs(pitch_hz / PITCH_HZ[label] - 1) < 0.15, (path, label, pitch_hz)


def check_curate():
    solomix("curate recordings --out run --threshold 0 --workers 2")
    clips = pl.read_parquet("run/clips.parquet")
    assert sorted(clips["label"]) == sorted(2 * list(PITCH_HZ)), clips
    assert (clips["verdict"] == "single").all() and clips["p_single"].is_between(0, 1).all(), clips
    assert (clips["duration_s"] - SECONDS).abs().max() < 0.06, clips


def check_mix():
    solomix("mix run --out set --count 6 --seconds 2")
    mixtures = pl.read_parquet("set/mixtures.parquet")
    assert mixtures.height == 6
    for mixture, stems, labels in mixtures.select("mixture", "stems", "labels").iter_rows():
        total = sum(soundfile.read(f"set/{stem}")[0] for stem in stems)
        assert len(set(labels)) == len(stems) > 1
        assert np.allclose(soundfile.read(f"set/{mixture}")[0], total, atol=1e-3)
        for label, stem in zip(labels, stems, strict=True):
            assert_sounds_like(label, f"set/{stem}")


def check_export():
    solomix("export run --format audiofolder --out exported")
    files = list(Path("exported").rglob("*.wav"))
    assert len(files) == len(PITCH_HZ) * len(CODECS), files
    for file in files:
        assert_sounds_like(next(label for label in PITCH_HZ if label in str(file)), file)
        assert abs(soundfile.info(file).duration - SECONDS) < 0.06


def check_review():
    with subprocess.Popen(
        [SOLOMIX, "review", "run", "--port", "0", "--json"], stdout=subprocess.PIPE
    ) as server:
        try:
            link = json.loads(server.stdout.readline())["link"]
            with build_opener(ProxyHandler({})).open(link) as page:
                assert b"<html" in page.read().lower()
        finally:
            server.terminate()
    assert server.returncode == 0


assert not find_spec("torch"), "the core must not need PyTorch"
solomix("demo")
write_recordings()
check_curate()
check_mix()
check_export()
check_review()
print("The install works.")
