"""An instruction-tuned language model, run by transformers."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import jinja2

from solomix.engine.devices import best_device
from solomix.engine.local import in_batches
from solomix.errors import needs_extra
from solomix.judges.chat import REPLY_TOKENS, conversation
from solomix.models.pretrained.hub import fetching, fingerprint

LLAMA_ID = "meta-llama/Llama-3.2-1B-Instruct"
BATCH_SIZE = 32
# Llama's template would insert today's date, and Qwen's would spend the reply on thinking.
TEMPLATE_OPTIONS = {"date_string": "1 Jan 2025", "enable_thinking": False}


class LocalLlm:
    """Loads on first use, so a run whose answers are all cached needs neither the weights nor PyTorch."""

    def __init__(self, model: str = LLAMA_ID) -> None:
        self.model = model
        self.identity = fingerprint(model)

    def replies(self, instructions: str, questions: Sequence[str]) -> list[str]:
        tokenizer, network = self._loaded
        prompts = [self.prompt_tokens(instructions, question) for question in questions]
        shared = self._shared_start(prompts)
        # Prompts of one length need no padding, which some architectures mishandle.
        rows_by_length = defaultdict(list)
        for row, prompt in enumerate(prompts):
            rows_by_length[len(prompt)].append(row)
        replies: dict[int, str] = {}
        for length, rows in rows_by_length.items():
            for batch in in_batches(rows, BATCH_SIZE):
                tokens = self._generate([prompts[row] for row in batch], shared)
                new_tokens = tokens if network.config.is_encoder_decoder else tokens[:, length:]
                texts = tokenizer.batch_decode(new_tokens, skip_special_tokens=True)
                replies.update(zip(batch, texts, strict=True))
        return [replies[row] for row in range(len(prompts))]

    def prompt_tokens(self, instructions: str, question: str) -> list[int]:
        tokenizer, _ = self._loaded
        both = f"{instructions}\n\n{question}"
        if not tokenizer.chat_template:
            return tokenizer.encode(both)
        options = {"add_generation_prompt": True, "return_dict": False, **TEMPLATE_OPTIONS}
        try:
            return tokenizer.apply_chat_template(conversation(instructions, question), **options)
        except jinja2.TemplateError:  # some templates have no system role
            return tokenizer.apply_chat_template([{"role": "user", "content": both}], **options)

    def _shared_start(self, prompts: list[list[int]]) -> Any:
        """The attention cache of the instructions and examples, which are most of every prompt."""
        import torch
        from transformers.cache_utils import DynamicLayer

        _, network = self._loaded
        agreed = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*prompts, strict=False))
        start = [tokens[0] for tokens in agreed][:-1]  # generation needs a token of its own to read
        if network.config.is_encoder_decoder or not start:
            return None
        output = network.base_model(torch.tensor([start], device=network.device), use_cache=True)
        cache = output.get("cache")
        is_plain = {type(layer) for layer in getattr(cache, "layers", ())} == {DynamicLayer}
        return cache if is_plain else None

    def _generate(self, prompts: list[list[int]], shared: Any) -> Any:
        import torch

        _, network = self._loaded
        tokens = torch.tensor(prompts, device=network.device)
        options: dict[str, Any] = {"attention_mask": torch.ones_like(tokens)}
        if shared is not None:
            options["cache"] = copy.deepcopy(shared)
            options["cache"].batch_repeat_interleave(len(prompts))
        return network.generate(tokens, **options)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        with needs_extra("llm", "A local LLM judge"):
            import torch
            import transformers

            from solomix.models.seeding import seeded

        with fetching(self.model), seeded(0):
            config = transformers.AutoConfig.from_pretrained(self.model, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.model, trust_remote_code=False)
            kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
            network = getattr(transformers, kind).from_pretrained(
                self.model,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32 if best_device() == "cpu" else "auto",
            )
        # The model's own settings may sample, or penalise the very words that the prompt lists.
        own = network.generation_config
        network.generation_config = transformers.GenerationConfig(
            max_new_tokens=REPLY_TOKENS,
            eos_token_id=own.eos_token_id,
            pad_token_id=tokenizer.eos_token_id,
            decoder_start_token_id=own.decoder_start_token_id,
        )
        return tokenizer, network.requires_grad_(False).to(best_device())
