"""What a judge needs from a language model, wherever it runs."""

from collections.abc import Sequence
from typing import Protocol

REPLY_TOKENS = 8  # room for a short phrase


class ChatModel(Protocol):
    identity: str  # changes whenever the replies could

    def replies(self, instructions: str, questions: Sequence[str]) -> list[str]:
        """The most likely reply to each question, asked in a conversation of its own."""


def conversation(instructions: str, question: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": question}]


def without_thinking(reply: str) -> str:
    """What follows a reasoning model's <think> block. A chat template may have supplied the opening tag."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()
