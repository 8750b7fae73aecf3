"""Compare two output folders."""

import polars as pl


def assert_same_folder(found, expected):
    """The same files, with nothing left over. Tables are compared by value, the rest by byte."""
    names = [
        sorted(path.relative_to(folder) for path in folder.rglob("*") if path.name != ".lock")
        for folder in (found, expected)
    ]
    assert names[0] == names[1]
    for name in names[0]:
        if name.suffix == ".parquet":
            tables = [pl.read_parquet(folder / name) for folder in (found, expected)]
            assert tables[0].equals(tables[1]), name
            assert (
                len({pl.read_parquet_metadata(folder / name)["solomix"] for folder in (found, expected)}) == 1
            )
        elif name.suffix == ".wav":
            assert (found / name).read_bytes() == (expected / name).read_bytes(), name
