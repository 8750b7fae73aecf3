"""Sources made of empty files, for the readers' tests."""

from solomix.corpus.sources import read_sources


def make(root, *empty_files, texts=None):
    """Readers open no audio, so empty files stand in for it."""
    for name, text in {**dict.fromkeys(empty_files, ""), **(texts or {})}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def rows(source, *columns, **options):
    return read_sources([source], **options).select(columns).rows()
