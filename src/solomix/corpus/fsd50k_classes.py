"""Which of FSD50K's classes name one source. The list is model-labelled: see fsd50k_classes.tsv."""

from importlib.resources import files


def single_source_classes() -> list[str]:
    lines = files("solomix.corpus").joinpath("fsd50k_classes.tsv").read_text(encoding="utf-8").splitlines()
    return [line.removeprefix("single\t") for line in lines if line.startswith("single\t")]
