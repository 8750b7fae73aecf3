"""A language model behind an OpenAI-compatible endpoint."""

import json
import os
import time
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError

from solomix.errors import SolomixError
from solomix.io.remote import retry_after_s
from solomix.judges.chat import REPLY_TOKENS, conversation, without_thinking
from solomix.judges.judge import ANSWER_WORDS
from solomix.messages import log

API_KEY_VARIABLE = "SOLOMIX_LLM_API_KEY"
PARALLEL_REQUESTS = 8
TIMEOUT_S = 120
RETRY_WAITS_S = (1, 4, 15, 40)
LONGEST_WAIT_S = 600  # a server that asks for more is out of quota, so the run stops
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
LONG_REPLY_TOKENS = 4_096  # for a model that thinks or explains before it answers
FAILED_FINISHES = ("error", "abort", "insufficient_system_resource")


class _Response(NamedTuple):
    status: int
    body: str
    retry_after_s: float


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
        self.identity = f"{model}@{self.url}, finished replies"
        # Servers that do not know max_completion_tokens ignore it, so the older name is tried first.
        self._options = {"temperature": 0, "max_tokens": REPLY_TOKENS}

    def replies(self, instructions: str, questions: Sequence[str]) -> list[str]:
        was_greedy = "temperature" in self._options
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            replies = list(pool.map(lambda question: self._reply(instructions, question), questions))
        if was_greedy and "temperature" not in self._options:
            log.warning(
                f"{self.model} refuses a temperature of 0, so each answer is a random draw. The draws are "
                "kept, so mixtures repeat with this cache only. To share them, use `solomix judge`."
            )
        return replies

    def _reply(self, instructions: str, question: str) -> str:
        """Empty if the model gives no finished reply. A change of options stays for later questions."""
        request = {"model": self.model, "messages": conversation(instructions, question)}
        options = self._options
        while True:
            status, body, _ = self._post(request | options)
            if status == 200:
                text = self._finished_text(body)
                if text is not None or REPLY_TOKENS not in options.values():
                    return text or ""
                options = _with_longer_reply(options)
            elif status == 400 and (accepted := _without_refused(options, body)) != options:
                options = accepted
            else:
                raise SolomixError(
                    f"{self.url} answered HTTP {status}: {body[:300]}\nCheck the address (redirects are not "
                    f"followed), the model's name and {API_KEY_VARIABLE}. Answers so far are saved."
                )
            self._options = options

    def _finished_text(self, body: str) -> str | None:
        """None if the reply may have been cut off before its answer."""
        try:
            choice = json.loads(body)["choices"][0]
            text = without_thinking(choice["message"].get("content") or "")
            finish = choice.get("finish_reason")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SolomixError(
                f"{self.url} did not answer with a chat completion: {body[:300]!r}. "
                "Give the server's OpenAI-compatible address, which usually ends in /v1."
            ) from None
        if finish in FAILED_FINISHES:
            raise SolomixError(
                f"{self.url} broke off a reply ({finish}). Run again: answers so far are saved."
            )
        if finish == "content_filter":
            return ""
        # A model may answer on its first line and then run on.
        if finish == "length" and text.partition("\n")[0].strip(" .*").lower() not in ANSWER_WORDS:
            return None
        return text or None

    def _post(self, request: dict[str, Any]) -> _Response:
        for wait_s in RETRY_WAITS_S:
            response = self._post_once(request)
            if response.status not in BUSY_STATUSES:
                return response
            if response.retry_after_s > LONGEST_WAIT_S:
                raise SolomixError(
                    f"{self.url} asks for a wait of {response.retry_after_s / 60:,.0f} minutes. "
                    "Run again then: answers so far are saved."
                )
            time.sleep(max(wait_s, response.retry_after_s))
        return self._post_once(request)

    def _post_once(self, request: dict[str, Any]) -> _Response:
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
        body = body.replace(key, "[key]") if len(key) >= 8 else body
        return _Response(status, body, retry_after_s(response.headers, 0))


def _with_longer_reply(options: dict[str, int]) -> dict[str, int]:
    return options | {name: LONG_REPLY_TOKENS for name in options if name.endswith("_tokens")}


def _without_refused(options: dict[str, int], refusal: str) -> dict[str, int]:
    """Change only the option that an HTTP 400 names. OpenAI's reasoning models send all three refusals."""
    options, refusal = dict(options), refusal.lower()
    if "max_tokens" in options and "max_completion_tokens" in refusal:
        options["max_completion_tokens"] = options.pop("max_tokens")
    elif "output limit was reached" in refusal:
        return _with_longer_reply(options)
    elif "temperature" in refusal and "support" in refusal:
        options.pop("temperature", None)
    return options
