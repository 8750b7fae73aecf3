"""What the baselines' scripts share."""

from pathlib import Path

RATE_HZ = 16_000


def wav_files(corpus):
    return sorted(map(str, Path(corpus).glob("*/*.wav")))


def files_by_class(corpus):
    return {
        folder.name: sorted(map(str, folder.glob("*.wav")))
        for folder in sorted(Path(corpus).iterdir())
        if folder.is_dir()
    }


def read(path):
    import soundfile

    return soundfile.read(path, dtype="float32")[0]


def new_folder(name):
    (folder := Path(name)).mkdir(parents=True, exist_ok=True)
    return folder
