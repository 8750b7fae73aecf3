"""One string names any judge."""

import re
from pathlib import Path

from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.judges.chat import ChatModel
from solomix.judges.default import DefaultJudge
from solomix.judges.endpoint import EndpointLlm
from solomix.judges.judge import Judge
from solomix.judges.llm import LlmJudge
from solomix.judges.local_llm import LLAMA_ID, LocalLlm
from solomix.judges.user_table import read_table_judge
from solomix.models.pretrained.hub import model_name
from solomix.models.pretrained.text_encoders import CLAP_ID, ClapEncoder, MiniLmEncoder, TextEncoder

LLM_NAME = re.compile(
    r"llm(?::(?P<model>.+?)(?:@(?P<url>https?://.+?))?)?(?P<clap>\+clap(?::(?P<clap_model>.+))?)?"
)
NAMES = "default, the path of a table, llm, llm:HUB_ID_OR_FOLDER or llm:MODEL@http://HOST:PORT/v1"


def load_judge(name: str | Path | Judge = "default") -> Judge:
    """The judge that `name` stands for. No model is loaded until it is needed.

    - `default`: the bundled judge.
    - a path: your table of pairs or of levels.
    - `llm` or `llm:HUB_ID_OR_FOLDER`: Llama 3.2 1B Instruct, or another model, through transformers.
    - `llm:MODEL@URL`: a model behind an OpenAI-compatible endpoint.

    After any `llm` name, `+clap` or `+clap:HUB_ID_OR_FOLDER` reads stray replies with CLAP's text encoder.
    """
    if isinstance(name, Judge):
        return name
    if name == "default":
        return DefaultJudge()
    if isinstance(name, str):
        parts = LLM_NAME.fullmatch(name)
        # An address may hold a secret, so it is not quoted.
        if "://" in (parts["model"] or "" if parts else name):
            raise SolomixError("Name an endpoint with its model, as in llm:MODEL@http://HOST:PORT/v1.")
        if parts:
            return LlmJudge(name, _chat_model(parts), _fallback(parts))
    path = full_path(name)
    if not path.is_file():
        raise SolomixError(f"The judge '{name}' is neither a known name nor a file. Use {NAMES}.")
    return read_table_judge(path)


def _chat_model(parts: re.Match[str]) -> ChatModel:
    if parts["url"]:
        return EndpointLlm(parts["model"], parts["url"])
    return LocalLlm(model_name(parts["model"] or LLAMA_ID))


def _fallback(parts: re.Match[str]) -> TextEncoder:
    return ClapEncoder(model_name(parts["clap_model"] or CLAP_ID)) if parts["clap"] else MiniLmEncoder()
