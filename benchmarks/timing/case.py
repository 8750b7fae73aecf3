"""What is timed: a feature gives a case for each size, and a case names its command, call and baselines."""

import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

OUT = "out"  # every side runs in an empty folder of its own


class Call:
    """`job(clock, *arguments, **options)` sets up, then does its work in `with clock`.

    It may return a dict with a `note`, and an `answer`: numbers to compare with the other side's.
    """

    def __init__(self, job, *arguments, **options):
        self.job, self.arguments, self.options = job, arguments, options


class Baseline(NamedTuple):
    title: str
    call: Call
    times: float = 1.0  # it does only 1 / times of the work, and its timed part is multiplied by this
    needs_peers: bool = False


class Case(NamedTuple):
    input: str
    command: Sequence | None  # the arguments of `solomix`
    api: Call | None
    baselines: Sequence[Baseline]
    work: tuple[float, str] | None = None  # how much, and of what, for a rate
    serves: bool = False  # the command is timed until it prints its link
    follows_baseline: bool = False  # solomix runs in the folder that the baseline left


class Feature(NamedTuple):
    name: str
    case: Callable[..., Case]  # of the inputs and an amount; its docstring says what is compared
    small: int | None
    large: int | None

    @property
    def description(self):
        return inspect.getdoc(self.case)

    def amounts(self, scale, sizes):
        large = self.large and max(self.small or 1, round(self.large * scale))
        amounts = {"small": self.small, "large": large}
        return {size: amounts[size] for size in sizes if amounts[size]}


def api(clock, name, *arguments, imports=(), **options):
    """One public function. `imports` are modules that it would import on its first call."""
    import solomix

    function = getattr(solomix, name)
    for module in imports:
        importlib.import_module(module)
    with clock:
        function(*arguments, **options)
