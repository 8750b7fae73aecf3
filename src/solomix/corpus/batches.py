"""Share out clips' files in batches of about equal work."""

import polars as pl

BATCH_BYTES = 48_000_000
OVERHEAD_BYTES = 400_000  # what opening a clip costs, so that a batch of tiny files is not endless

ClipFile = tuple[str, str, float | None, float | None]  # stamp, path, start_s, end_s


def file_batches(files: pl.DataFrame) -> list[list[ClipFile]]:
    """Batches of about equal work, in order."""
    cost_bytes = pl.col("stamp").str.extract(r"^(\d+)").cast(pl.Int64) + OVERHEAD_BYTES
    batch = (cost_bytes.cum_sum() - cost_bytes) // BATCH_BYTES
    rows = files.select("stamp", "path", "start_s", "end_s", batch=batch)
    return [part.rows() for part in rows.partition_by("batch", include_key=False)]
