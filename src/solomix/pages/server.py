"""The small local server behind `solomix review` and `solomix listen`.

    app = make_app("solomix.reviewing")

    @app.get("/")
    def home(request: Request) -> Response:
        return page_response(request, "home.html")  # a template that extends served.html

    serve(app, "Review", port=0)

Pages use relative addresses ("static/common.js", "api/vote"), which their <base> resolves under the link.
"""

import ipaddress
import logging
import mimetypes
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from solomix.errors import SolomixError
from solomix.messages import log
from solomix.pages import LOOPBACK, new_secret
from solomix.pages.guards import Guards
from solomix.pages.shell import render_page

STOP_WITHIN_S = 3

Announce = Callable[[str, str], None]  # takes a page's title and its link
_announce = ContextVar[Announce](
    "announce", default=lambda title, link: print(f"{title}: {link}", flush=True)
)


@contextmanager
def announcing(announce: Announce) -> Iterator[None]:
    """Within the block, a server gives its link to `announce` and does not print it."""
    token = _announce.set(announce)
    try:
        yield
    finally:
        _announce.reset(token)


def make_app(package: str) -> FastAPI:
    """An app with the static files of `package`. An error is sent as {"error": message}."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules then do not load
    app.mount("/static", StaticFiles(packages=[(package, "static"), ("solomix.pages", "static")]))

    @app.exception_handler(SolomixError)
    def explained(request: Request, error: SolomixError) -> Response:
        return JSONResponse({"error": str(error)}, 400)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."}, 422)

    return app


def page_response(request: Request, template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(render_page(template, root=request.scope.get("root_path", ""), **values))


def serve(app: FastAPI, title: str, host: str = LOOPBACK, port: int = 0, secret: str | None = None) -> None:
    """Print "title: link" and answer requests, behind the guards, until Ctrl-C. Port 0 takes a free one.

    Everything lies under an unguessable path. That is `secret`, if the link should outlast a restart (store
    one from `new_secret`), and otherwise a new one, which shuts out tabs that show an earlier server's data.
    """
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        secret = secret or new_secret()
        name = socket.gethostname() if address.is_unspecified else f"[{host}]" if ":" in host else host
        config = uvicorn.Config(
            Guards(app, secret),
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=STOP_WITHIN_S,
        )
        with _running(uvicorn.Server(config), listener) as running, suppress(KeyboardInterrupt):
            _announce.get()(title, f"http://{name}:{port}/{secret}/")
            if not address.is_loopback:
                log.warning("Anyone who has this link can use the page, and the traffic is not encrypted.")
            log.info("Press Ctrl-C to stop.")
            while not running.done():
                time.sleep(0.1)  # once Polars is imported, Ctrl-C does not wake a wait on a lock


@contextmanager
def _running(server: uvicorn.Server, listener: socket.socket) -> Iterator[Future[None]]:
    """In a thread, uvicorn leaves the signals alone, and a second Ctrl-C cannot cancel a request."""

    def is_serving(record: logging.LogRecord) -> bool:
        return not server.should_exit  # a stalled request that is dropped at the end would log a traceback

    logger = logging.getLogger("uvicorn.error")
    logger.addFilter(is_serving)
    try:
        with ThreadPoolExecutor(1, "solomix-server") as thread:
            try:
                yield (running := thread.submit(server.run, [listener]))
            finally:
                server.should_exit = True
        running.result()
    finally:
        logger.removeFilter(is_serving)


def _listen(host: str, port: int) -> socket.socket:
    if not host:  # the system would take it for every address
        raise SolomixError(f"The host is empty. Leave it out for {LOOPBACK}, or give an address.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SolomixError(
            f"Cannot serve on port {port} of {host}: {cause}. "
            "Stop what is using it, or choose another --port; 0 takes a free one."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or a small reply waits 40 ms
    return listener
