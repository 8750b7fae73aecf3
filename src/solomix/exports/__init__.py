"""One writer for each outside format."""

from typing import Literal

FormatName = Literal[
    "audiofolder", "webdataset", "lhotse", "audiosep", "fuss", "fsd50k", "desed", "jams", "librimix", "seld"
]
ATTRIBUTION_FILE = "attribution.csv"
LEFT_OUT_FILE = "left-out.csv"
