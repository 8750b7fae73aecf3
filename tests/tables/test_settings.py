"""The base of every config: what its fields take, and what it says of a wrong value."""

import pickle
import re
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field, model_validator

from solomix.errors import SolomixError
from solomix.tables.config_file import Flag, Listed, Number, Settings, Span, Text, Whole, checked, setting


class Layer(Settings):
    width: Whole = setting(8, "", 1, 4_096)

    @model_validator(mode="after")
    def _is_even(self):
        if self.width % 2:
            raise ValueError("width must be even.")
        return self


class Example(Settings):
    steps: Whole = setting(..., "", 1, 1_000)
    rate: Number | None = setting(None, "", 0, 1)
    physical: Flag = setting(False, "")
    kind: Literal["near", "far"] = setting("near", "")
    count: Span[Annotated[Whole, Field(ge=1, le=32)]] = setting(2, "")
    labels: Listed[Text] = setting([], "")
    sizes: list[Annotated[Whole, Field(ge=1, le=9)]] = setting([1, 2], "", min_length=2, max_length=3)
    weights: dict[str, Number] = setting({}, "")
    first: Layer = setting({}, "")
    stack: list[Layer] = setting([], "")
    named: dict[str, Layer] = setting({}, "")


def test_numpys_values_become_pythons():
    made = Example.of(
        steps=np.float32(3), rate=np.int8(1), physical=np.True_, count=np.array([1, 2]), labels="a"
    )
    assert repr((made.steps, made.rate, made.physical, made.count)) == "(3, 1.0, True, (1, 2))"
    assert (made.labels, made.first.width, Example.of(steps=1).count) == (["a"], 8, (2, 2))
    assert pickle.loads(pickle.dumps(made)) == made


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"steps": "5"}, "steps must be a whole number from 1 to 1,000, not '5'. Write it with no quotes"),
        ({"steps": True}, "steps must be a whole number"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"rate": float("nan")}, "rate must be a number from 0 to 1, not nan."),
        ({"rate": 10**400}, "rate must be a number"),
        ({"physical": "false"}, "physical must be true or false"),
        ({"kind": "Far "}, "kind must be one of near, far, not 'Far '. Did you mean 'far'?"),
        ({"count": [3, 2]}, "count must be a whole number from 1 to 32, or two such with the lower first"),
        ({"count": [3]}, "count must be"),
        ({"labels": [" "]}, "labels must be a list, with each entry text"),
        ({"sizes": [1, 0]}, "sizes must be a list of 2 to 3, with each entry a whole number from 1 to 9"),
        ({"weights": {"dog": "a"}}, "weights must be a table, with each value a number"),
        ({"first": 5}, "first must be a table, not 5."),
        ({"first": {"width": 0}}, "first.width must be a whole number from 1 to 4,096, not 0."),
        ({"first": {"width": 3}}, "In [first]: width must be even."),
        ({"first": {"widht": 3}}, "There is no setting 'widht' in [first]. Did you mean 'width'?"),
        ({"first": {"steps": 3}}, "It belongs at the top"),
        ({"width": 3}, "There is no setting 'width'. It belongs under [first]."),
        ({"stack": [{}, {"width": 0}]}, "stack[2].width must be"),
        ({"stack": [{"zzz": 0}]}, "There is no setting 'zzz' in [stack[1]]. There are: width."),
        ({"named": {"a": {"width": 0}}}, "named.a.width must be"),
        ({"named": {"a": {"Width": 0}}}, "There is no setting 'Width' in [named.a]. Did you mean 'width'?"),
        ({"named": {"a": 1}}, "named.a must be a table"),
    ],
)
def test_a_wrong_value_is_named_with_what_is_allowed(keys, message):
    with pytest.raises(SolomixError, match=re.escape(message)):
        Example.of(**{"steps": 1} | keys)


def test_a_file_is_named_with_its_fault(tmp_path):
    (tmp_path / "a.toml").write_text("rate = 1")
    with pytest.raises(
        SolomixError, match=r"a.toml is not a valid config: steps is missing. Set it to a whole"
    ):
        Example.read(tmp_path / "a.toml")


def test_one_argument_is_checked_alike():
    assert repr(checked("workers", np.int64(3), Whole, 1, 8)) == "3"
    with pytest.raises(SolomixError, match="workers must be a whole number from 1 to 8, not 9"):
        checked("workers", 9, Whole, 1, 8)
