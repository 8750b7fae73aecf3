"""Keep other sites, other accounts on the machine and strangers on the network out of the server."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1_000_000
SAFETY_HEADERS = {
    # Scripts come only from static files, so text that got into a page could not run.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
WRONG_LINK = "This is not the server's link. Open the one that the command last printed, to its last slash."


@dataclass(frozen=True)
class Guards:
    """`app` lies under /secret/, on loopback too, since every account on a machine can reach that."""

    app: ASGIApp
    secret: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFETY_HEADERS)
            await send(message)

        app = self._refusal(scope) or self.app
        await app({**scope, "root_path": f"/{self.secret}"}, receive, send_safely)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers, prefix = Headers(scope=scope), f"/{self.secret}/".encode()
        if not secrets.compare_digest(scope["path"].encode()[: len(prefix)], prefix):
            return _error(403, WRONG_LINK)
        if scope["method"] in ("GET", "HEAD"):
            return None
        # A browser sends at least one of these two with every write. Scripts send neither.
        site, origin = headers.get("sec-fetch-site"), headers.get("origin", "").lower()
        host = headers.get("host", "").lower()
        if site not in (None, "same-origin") or (origin and origin.partition("://")[2] != host):
            return _error(403, "Changes from another site are refused.")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _error(413, f"A request must state its length, and hold at most {MAX_BODY_BYTES:,} bytes.")
        return None


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)
