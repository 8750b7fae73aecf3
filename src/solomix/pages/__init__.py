"""Reports and served pages. What is here needs no FastAPI, which is slow to import."""

import secrets

LOOPBACK = "127.0.0.1"


def new_secret() -> str:
    return secrets.token_urlsafe(24)
