"""Tell whether a user has edited their network since it was trained or scored."""

import ast
import dis
import hashlib
import inspect
import re
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

ATTRIBUTE_OPS = ("LOAD_ATTR", "LOAD_METHOD")
TORCH_BOOKKEEPING = frozenset(vars(nn.Module()))


def code_fingerprint(network: nn.Module, factory: Any = None) -> str:
    """Changes with the network's settings, and with the user's code that it or its `factory` reaches.

    It does not change with the weights, with comments, or with code in the same file that is not reached.
    """
    walk = _Walk({_package_of(part) for part in (factory, network)})
    text = "\n".join([*walk.describe(network), *walk.describe(factory)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        self.packages = packages - {"torch", "functools", "None"}
        self.seen: dict[int, Any] = {}  # it holds the objects, so that no id is used again

    def describe(self, value: Any) -> Iterator[str]:
        if value is None or isinstance(value, int | float | complex | str | bytes | np.generic | torch.dtype):
            yield repr(value)
        elif isinstance(value, nn.Parameter):
            yield f"weights, trained: {value.requires_grad}"
        elif isinstance(value, Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
            # Half precision hides the last digits, in which machines differ.
            numbers = torch.view_as_real(
                torch.as_tensor(copy(value)).detach().cpu().to(torch.complex64)
            ).half()
            yield hashlib.sha256(numbers.numpy().tobytes()).hexdigest()
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self.describe(part)) for part in value)
        elif isinstance(value, tuple) or id(value) not in self.seen:
            self.seen[id(value)] = value
            yield (
                getattr(value, "__name__", type(value).__name__) if callable(value) else type(value).__name__
            )
            for part in self._parts(value):
                yield from self.describe(part)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Mapping | list | tuple):
            yield from list(value.items() if isinstance(value, Mapping) else value)
        elif isinstance(value, nn.Module):
            is_own, stored = self._is_users(value), value.state_dict().keys()
            attributes = {name: part for name, part in vars(value).items() if name not in TORCH_BOOKKEEPING}
            yield {name: part for name, part in attributes.items() if is_own or not name.startswith("_")}
            yield {name: part for name, part in value.named_buffers(recurse=False) if name not in stored}
            yield from (
                type(value),
                dict(value.named_parameters(recurse=False)),
                dict(value.named_children()),
            )
        elif isinstance(value, Namespace | SimpleNamespace):
            yield vars(value)
        elif isinstance(value, partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif wrapped := getattr(value, "__func__", None) or inspect.getattr_static(
            value, "__wrapped__", None
        ):
            yield wrapped
        elif isinstance(value, FunctionType) and self._is_users(value):
            yield from self._function_parts(value)
        elif isinstance(value, type) and self._is_users(value):
            special = {
                name for name, part in vars(value).items() if name.startswith("__") and not callable(part)
            }
            yield from (
                value.__bases__,
                {name: part for name, part in vars(value).items() if name not in special},
            )
        elif not isinstance(value, ModuleType) and self._is_users(value):
            yield from (type(value), getattr(value, "__dict__", None))

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        """Its code, and whatever that names: defaults, closures, globals, and attributes of modules."""
        yield from (_code_text(function), function.__defaults__, function.__kwdefaults__)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that was never set
                yield cell.cell_contents
        steps = list(_instructions(function.__code__))
        names = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
        attributes = dict.fromkeys(step.argval for step in steps if step.opname in ATTRIBUTE_OPS)
        values = [function.__globals__.get(name) for name in sorted(names)]
        for value in values:  # it grows, as in `package.module.helper`
            yield value
            if isinstance(value, ModuleType) and self._is_users(value):
                found = [vars(value)[name] for name in sorted(attributes) if name in vars(value)]
                values += [part for part in found if all(part is not known for known in values)]

    def _is_users(self, value: Any) -> bool:
        """Whether it comes from the package of the network or its factory, or from no installed package."""
        if (package := _package_of(value)) in self.packages:
            return True
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        is_library = package in {*sys.stdlib_module_names, "solomix", "None"}
        return not (is_library or re.search("(site|dist)-packages", file))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _code_text(function: FunctionType) -> str:
    """The source without comments or layout. Unlike bytecode, it outlasts an upgrade of Python."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda inside a longer statement
        constants = [
            part for part in function.__code__.co_consts if not isinstance(part, CodeType | frozenset)
        ]
        return repr((function.__code__.co_code, function.__code__.co_names, constants))
    if isinstance(node := tree.body[0], ast.FunctionDef) and ast.get_docstring(node):
        del node.body[0]
    return ast.unparse(tree)
