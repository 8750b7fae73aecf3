"""Pretrained models, from the Hugging Face hub or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from solomix.engine.process import start_method_kept
from solomix.errors import SolomixError


@contextmanager
def fetching(model: str) -> Iterator[None]:
    """Wrap the loading of a model, so that a failure says how to obtain it."""
    try:
        with start_method_kept():
            yield
    # The hub's clients, ONNX Runtime and safetensors share no base class for their errors.
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        if Path(model).is_dir():
            fix = "Check that the folder holds the whole model."
        else:
            fix = (
                "Check its name and the network, or copy a Hugging Face cache that holds it to HF_HOME. "
                f"If it is gated, accept its licence at https://huggingface.co/{model} "
                "and run `hf auth login`."
            )
        raise SolomixError(f"The model {model} cannot be loaded: {cause}\n{fix}") from error


def hub_file(repository: str, name: str, revision: str | None = None) -> str:
    """The path of one file of a model. A copy in the cache is used without touching the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name, revision=revision)
    return cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision)


def fingerprint(model: str) -> str:
    """Text that changes when a model folder's files do, for cache keys. A hub id stands for itself."""
    folder = Path(model)
    if not folder.is_dir():
        return model
    files = sorted(path for path in folder.iterdir() if path.is_file())
    return repr([(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def model_name(model: str | Path) -> str:
    """A hub id as it is, or a folder's absolute path, which means the same from any working folder."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else str(model)
