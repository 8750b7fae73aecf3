"""Sentence encoders: texts in, unit-length vectors out."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol
from unicodedata import normalize

import numpy as np

from solomix.errors import SolomixError, needs_extra
from solomix.models.pretrained.hub import fetching, fingerprint, hub_file, model_name

MINILM_ID = "Xenova/all-MiniLM-L6-v2"
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
CLAP_ID = "laion/clap-htsat-unfused"


class TextEncoder(Protocol):
    """Loads its model on first use. Each text runs alone, so its vector never depends on the others."""

    identity: str  # changes whenever the vectors could

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width) float32."""


class MiniLmEncoder:
    """all-MiniLM-L6-v2 on ONNX Runtime, with no PyTorch."""

    identity = f"{MINILM_ID}@{MINILM_REVISION}"

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return np.concatenate([self.encode_together([text]) for text in texts])

    def encode_together(self, texts: Sequence[str]) -> np.ndarray:
        """Quicker for many short texts, but a vector's last digits may depend on the other texts."""
        tokenizer, session = self._model
        # The model's tokenizer pads to a fixed length, and its releases differ in how that is turned off.
        tokens = [padded.ids[: sum(padded.attention_mask)] for padded in map(tokenizer.encode, texts)]
        vectors: dict[int, np.ndarray] = {}
        for length in set(map(len, tokens)):
            rows = [row for row, ids in enumerate(tokens) if len(ids) == length]
            ids = np.array([tokens[row] for row in rows], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
            vectors.update(zip(rows, session.run(None, inputs)[0].mean(axis=1), strict=True))
        return _unit_length([vectors[row] for row in range(len(texts))])

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # no thread pool is left behind to break a later fork
        with fetching(MINILM_ID):
            tokenizer = Tokenizer.from_file(hub_file(MINILM_ID, "tokenizer.json", MINILM_REVISION))
            weights = hub_file(MINILM_ID, "onnx/model.onnx", MINILM_REVISION)
            session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        # From tokenizers 1.0 on, only a compiled tokenizer encodes. transformers still needs an older one.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, session


class ClapEncoder:
    """The text half of a CLAP model, through transformers."""

    def __init__(self, model: str = CLAP_ID) -> None:
        self.model = model
        self.identity = fingerprint(model)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        tokenizer, network = self._model
        longest = network.config.max_position_embeddings - 2  # RoBERTa's positions start at 2
        texts = [normalize("NFC", text) for text in texts]  # its tokens are bytes, which differ between forms
        tokens = [tokenizer(text, truncation=True, max_length=longest, return_tensors="pt") for text in texts]
        return _unit_length([network(one["input_ids"]).text_embeds[0].numpy() for one in tokens])

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        with needs_extra("llm", "CLAP's text encoder"):
            import torch  # noqa: F401  # transformers imports without it
            import transformers

        with fetching(self.model):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.model, trust_remote_code=False)
        return tokenizer, load_clap_half(transformers.ClapTextModelWithProjection, self.model)


NAMED_ENCODERS = {"minilm": MiniLmEncoder, "clap": ClapEncoder}


def load_text_encoder(name: str | Path | TextEncoder) -> TextEncoder:
    """`minilm`, `clap`, the hub id or folder of another CLAP model, or an encoder of your own."""
    if isinstance(name, str) and name in NAMED_ENCODERS:
        return NAMED_ENCODERS[name]()
    if isinstance(name, str | Path):
        return ClapEncoder(model_name(name))
    if not (hasattr(name, "identity") and hasattr(name, "encode")):
        raise SolomixError(
            f"A text encoder is a name, or has `identity` and `encode(texts)`, unlike {name!r}."
        )
    return name


def load_clap_half(kind: Any, model: str) -> Any:
    """CLAP's text or audio network, frozen."""
    from transformers import logging

    from solomix.models.seeding import seeded

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # or every weight of the other half is listed as unexpected
    try:
        with fetching(model), seeded(0):
            network, loading = kind.from_pretrained(
                model, weights_only=True, dtype="float32", output_loading_info=True
            )
            if loading["missing_keys"]:
                raise ValueError(f"it lacks the weights of a {kind.__name__}.")
    finally:
        logging.set_verbosity(verbosity)
    return network.requires_grad_(False)


def _unit_length(vectors: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([vector / np.linalg.norm(vector) for vector in vectors])
