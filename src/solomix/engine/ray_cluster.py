"""Start a private Ray on this machine, or join a cluster."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import ray

from solomix.engine.signals import stop_held_back
from solomix.errors import SolomixError
from solomix.messages import log

CONNECT_TIMEOUT_S = 10
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_session(address: str | None, workers: int | None) -> Iterator[None]:
    """A program that has called `ray.init` itself keeps its own session."""
    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise SolomixError(f"This program has joined a Ray other than {address}. Leave out the address.")
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    with ExitStack() as stack:
        if address == "local":
            log.info("Starting Ray on this machine.")
            stack.enter_context(private_nodes())
        stack.callback(ray.shutdown)
        with stop_held_back():  # a start that is cut short leaves processes behind
            if address == "local":
                ray.init("local", num_cpus=workers, include_dashboard=False, **QUIET)
            else:
                _join(address)
        yield


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes that start inside stay on loopback.

    By default Ray listens on every network, and its API server asks cloud metadata servers where it is, even
    with usage statistics off. `ray.init` has a switch for neither, so two private names are patched. That is
    why the `ray` extra has an upper bound, and why a Ray that lacks either name is not started.
    """
    with (
        mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _join(address: str) -> None:
    fix = "Give the HOST:PORT that `ray start --head` printed, or `auto`, on one of the cluster's machines."
    if not (place := re.fullmatch(r"auto|\[?([\w.:-]+?)\]?:(\d{1,5})", address)):
        raise SolomixError(f"solomix cannot use the address {address!r}. {fix}")
    try:
        if address != "auto":  # Ray would try a dead address for many minutes
            socket.create_connection((place[1], int(place[2])), CONNECT_TIMEOUT_S).close()
        ray.init(address, **QUIET)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if isinstance(error, ray.exceptions.AuthenticationError):
            fix = ""  # Ray has given it
        elif cause.startswith("Version mismatch"):
            fix = "Use the cluster's versions of Ray and Python."
        raise SolomixError(
            f"The Ray cluster at {address} cannot be joined: {cause}. {fix}".strip()
        ) from error
