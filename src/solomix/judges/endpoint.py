"""A language model behind an OpenAI-compatible endpoint."""

import json
import os
import time
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

from solomix.errors import SolomixError
from solomix.judges.chat import REPLY_TOKENS, conversation

API_KEY_VARIABLE = "SOLOMIX_LLM_API_KEY"
PARALLEL_REQUESTS = 8
TIMEOUT_S = 120
RETRY_WAITS_S = (1, 4, 15, 40)
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key to an address that the user never named."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class EndpointLlm:
    def __init__(self, model: str, base_url: str) -> None:
        # The address is stored and printed, so it may not hold a secret, and is not quoted here.
        if set(base_url) & set("@?#"):
            raise SolomixError(
                "The endpoint's address holds a password or a query. Give its plain address, such as "
                f"http://localhost:8080/v1, and put any key in {API_KEY_VARIABLE}."
            )
        self.model = model
        self.url = base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self.identity = f"{model}@{self.url}"
        self._options = {"temperature": 0, "max_tokens": REPLY_TOKENS}

    def replies(self, instructions: str, questions: Sequence[str]) -> list[str]:
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            return list(pool.map(lambda question: self._reply(instructions, question), questions))

    def _reply(self, instructions: str, question: str) -> str:
        request = {"model": self.model, "messages": conversation(instructions, question)}
        status, body = self._post(request | self._options)
        # Reasoning models spend the few tokens before they answer, or refuse these options.
        if status == 200 and not self._text_of(body):
            self._options = {name: value for name, value in self._options.items() if name != "max_tokens"}
            status, body = self._post(request | self._options)
        if status == 400:
            self._options = {}
            status, body = self._post(request)
        if status != 200:
            raise SolomixError(
                f"{self.url} answered HTTP {status}: {body[:300]}\nCheck the address (redirects are not "
                f"followed), the model's name and {API_KEY_VARIABLE}. Answers so far are saved."
            )
        return self._text_of(body)

    def _text_of(self, body: str) -> str:
        try:
            return (json.loads(body)["choices"][0]["message"]["content"] or "").strip()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SolomixError(
                f"{self.url} did not answer with a chat completion: {body[:300]!r}. "
                "Give the server's OpenAI-compatible address, which usually ends in /v1."
            ) from None

    def _post(self, request: dict[str, Any]) -> tuple[int, str]:
        for wait_s in RETRY_WAITS_S:
            status, body = self._post_once(request)
            if status not in BUSY_STATUSES:
                return status, body
            time.sleep(wait_s)
        return self._post_once(request)

    def _post_once(self, request: dict[str, Any]) -> tuple[int, str]:
        key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SolomixError(f"{API_KEY_VARIABLE} holds a character that no key has. Set it again.")
        headers = {"Content-Type": "application/json", "User-Agent": "solomix"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        # A proxy only tunnels HTTPS, but it would read the key in plain HTTP.
        proxies = urllib.request.ProxyHandler(None if self.url.startswith("https:") else {})
        opener = urllib.request.build_opener(_NoRedirects, proxies)
        try:
            post = urllib.request.Request(self.url, json.dumps(request).encode(), headers)
            try:
                response = opener.open(post, timeout=TIMEOUT_S)
            except HTTPError as refusal:
                response = refusal
            with response:
                status, body = response.status, response.read().decode(errors="replace")
        except (OSError, HTTPException, ValueError) as error:
            raise SolomixError(
                f"{self.url} cannot be reached: {error}. Check the address and that the server is running. "
                "Answers so far are saved."
            ) from None
        # Servers quote a key that they refuse. A placeholder such as "x" is no secret.
        return status, body.replace(key, "[key]") if len(key) >= 8 else body
