"""Share out clips' files in batches of about equal work."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import polars as pl

from solomix.corpus.fingerprints import file_fingerprints, size_in
from solomix.engine.choose import Engine
from solomix.engine.local import MAX_BATCHES, Result
from solomix.errors import SolomixError
from solomix.io.clip_files import is_local_file
from solomix.io.members import file_of, member_at
from solomix.io.ranges import file_state

READ_AHEAD_BYTES = 1 << 21
BATCH_BYTES = 48_000_000
OVERHEAD_BYTES = 400_000  # what opening a clip costs, so that a batch of tiny files is not endless
MANY_CLIPS = 5_000  # so many clips keep every core busy, even with four times as many to a batch
MOST_BATCHES_FOR_THREADS, MOST_CLIPS_FOR_THREADS = 24, 1_200  # processes scale further, but are slow to start

ClipFile = tuple[str, str, float | None, float | None]  # fingerprint or stamp, path, start_s, end_s


def map_files(
    engine: Engine,
    work: Callable[[Sequence[ClipFile]], Result],
    files: pl.DataFrame,
    title: str,
    *,
    most_clips: int | None = None,
    gpu_share: float = 0.0,
    threads: bool = False,
) -> Generator[Result]:
    """Yield `work(batch)` for batches of `files`, a table from `fingerprinted` or `stamped`.

    `most_clips` suits a slow model. With `threads`, a short job starts no processes.
    """
    batches, path_of = FileBatches(files, most_clips), itemgetter(1)
    threads = threads and len(batches) <= MOST_BATCHES_FOR_THREADS and files.height <= MOST_CLIPS_FOR_THREADS
    return engine.map(
        work,
        batches,
        title,
        check_node=check_node_sees,
        name_of=path_of,
        gpu_share=gpu_share,
        threads=threads,
    )


class FileBatches(Sequence[list[ClipFile]]):
    """In order. A batch becomes Python objects only when it is wanted."""

    def __init__(self, files: pl.DataFrame, most_clips: int | None = None) -> None:
        key = "stamp" if "stamp" in files.columns else "fingerprint"
        self.files = files.select(key, "path", "start_s", "end_s")
        overhead_bytes = OVERHEAD_BYTES // (4 if files.height >= MANY_CLIPS else 1)
        size_bytes = pl.col(key).str.extract(r"^(\d+)").cast(pl.Int64)
        # The stretches of one file share its size.
        cost_bytes = files.select(size_bytes // pl.len().over("path") + overhead_bytes).to_series()
        if most_clips:
            cost_bytes = cost_bytes.clip(BATCH_BYTES // most_clips)
        batch_bytes = max(BATCH_BYTES, int(cost_bytes.sum()) // MAX_BATCHES)
        batch = (cost_bytes.cum_sum() - cost_bytes) // batch_bytes
        self.starts = [*batch.is_first_distinct().arg_true(), files.height]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, position: Any) -> Any:
        return self.files[self.starts[position] : self.starts[position + 1]].rows()


def read_ahead(batch: Sequence[ClipFile]) -> None:
    """Have the system fetch the batch's local files, so that the disk works while the processor does."""
    if not hasattr(os, "posix_fadvise"):
        return
    for _, path, start_s, _ in batch:
        if not start_s and is_local_file(path):
            with suppress(OSError, ValueError):  # decoding gives the reason
                file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(file, 0, READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(file)


def check_unchanged(batch: Sequence[ClipFile]) -> None:
    """Call after decoding, so that a cache never keeps new audio under the old audio's fingerprint."""
    local = [(fingerprint, path) for fingerprint, path, _, _ in batch if is_local_file(path)]
    for (fingerprint, path), now in zip(local, file_fingerprints([path for _, path in local]), strict=True):
        if not fingerprint.startswith(now):
            raise SolomixError(f"{path} changed while it was being read. Run the command again.")


def check_node_sees(batch: Sequence[ClipFile]) -> None:
    """A node without the corpus would call every clip unreadable. Sizes alone count, so copies pass."""
    for fingerprint, path, _, _ in {batch[0], batch[-1]}:
        try:
            state = file_state(file_of(path))
            size_bytes = (member_at(path) or state).size_bytes
        except OSError:
            size_bytes = 0
        if size_in(fingerprint) not in ("0", str(size_bytes)):
            raise SolomixError(
                f"{path} is missing or different there. Every node must find the audio at the same path or "
                "URL: use a shared disk, or give each node the storage's credentials."
            )
