"""A program that calls each public function, and prints as JSON what each one changed in its process.

Run it in a folder that holds the archive in tests/released, with a Stable Audio checkpoint as its argument.
"""

import ctypes
import importlib
import json
import logging
import multiprocessing
import os
import platform
import random
import signal
import sys
import warnings
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

# What other libraries do when they are imported is not solomix's doing.
LIBRARIES = """
    accelerate av diffusers.pipelines.stable_audio.pipeline_stable_audio fastapi huggingface_hub.file_download
    joblib onnxruntime onnxscript polars scipy.signal sklearn.linear_model torch._dynamo torch.onnx
    torch.utils.tensorboard torchsde uvicorn
"""
TRAINING = {"seconds": 0.25, "batch_size": 2, "validation_mixtures": 2, "strategy": "random", "workers": 1}
ARMS = """
seeds = [0]
[train]
model = "comparison_arms:TwoFilters"
seconds = 0.25
batch_size = 2
validation_mixtures = 2
workers = 1
[test]
count = 2
seconds = 0.25
levels = ["equal"]
[arms.one]
strategy = "random"
[arms.two]
strategy = "random"
"""
changes = {}


def maps_large_blocks():
    """Whether glibc still takes a block of 29 MB straight from the system. The block is never freed."""
    if platform.libc_ver()[0] != "glibc":
        return True
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    return bool(ctypes.c_size_t.from_address(malloc(29_000_000) - 8).value & 2)  # the header's IS_MMAPPED bit


def state():
    import numpy as np
    import torch
    from threadpoolctl import threadpool_info

    return {
        "random": random.getstate(),
        "numpy's random": np.random.get_state(legacy=False)["state"]["key"].tobytes(),
        "torch's random": torch.get_rng_state().numpy().tobytes(),
        "torch's settings": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "signal handlers": list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))),
        "logging": (logging.root.level, logging.root.handlers[:], logging.getLogger("solomix").level),
        "folder": os.getcwd(),
        **{f"warning filter {each}": True for each in warnings.filters},
        **{f"${name}": value for name, value in os.environ.items()},
        "thread limits": {each["num_threads"] for each in threadpool_info()},
    }


@contextmanager
def watching(name):
    before = state()
    yield
    after = state()
    changes[name] = sorted(key for key in before | after if before.get(key) != after.get(key))


def stop(title, link):
    raise KeyboardInterrupt


def main():
    first = random.getstate()
    import solomix.audio.decode
    from solomix.engine.local import map_batches

    # Before the libraries below are imported, since these would hide what solomix's own imports do.
    is_malloc_as_found = maps_large_blocks()
    list(map_batches(len, [[1], [2]], "Counting", 2))
    solomix.mix("corpus", "first-set", 1, seconds=0.5)
    is_as_found = {
        "malloc": is_malloc_as_found,
        "random": random.getstate() == first,
        "start method": multiprocessing.get_start_method(allow_none=True) is None,
    }
    changes["first use"] = [name for name, is_same in is_as_found.items() if not is_same]
    for name in LIBRARIES.split():
        importlib.import_module(name)
    with watching("import"):
        public = {name: getattr(solomix, name) for name in (*solomix.__all__, "MixtureLoader")}
        from solomix.pages.server import announcing

    def call(name, *arguments, **keywords):
        with watching(name):
            return public[name](*arguments, **keywords)

    for threads in (True, False):
        results = map_batches(len, [[1], [2]], "Counting", 2 if threads else 1, threads=threads)
        with watching(f"between results, threads={threads}"):
            next(results), next(results)

    call("si_sdr", [1.0, 2.0], [1.0, 3.0])
    call("register_effect", type("Unchanged", (solomix.Effect,), {"apply": lambda self, audio, *_: audio}))
    call("demo", "demo")
    call("curate", "corpus", "new-run", workers=2)
    call("detect", "corpus/siren/0.wav")
    call("judge", [("dog", "rain")])
    call("split", "corpus", "split.csv", fractions={"train": 2, "test": 1})
    call("overlap", "split.csv", "split.csv", train_split="train", test_split="test")
    call("mix", "corpus", "set", 2, seconds=0.5)
    call("export", "corpus", "exported", format="audiofolder")
    with watching("Mixer"):
        mixer = public["Mixer"]("corpus", seconds=0.5)
        next(iter(mixer))
    with watching("MixtureLoader"):
        next(batches := iter(public["MixtureLoader"](mixer, batch_size=2)))
    del batches
    call("draw_items", "set", "new-items.csv")
    call("votes", "study")
    solomix.curate("corpus", "run", detector="tuned", workers=1)  # so that it finds its audio here
    call("tune", "run", "new-tuned", workers=1)
    with announcing(stop):
        call("review", "run")
        call("listen", out="study", port=0)
    call("train_detector", "corpus", "new-detector", "detector.toml", steps=2)
    call("train_separator", "corpus", "new-separator", "comparison_arms:TwoFilters", steps=1, **TRAINING)
    call("separate", "separator", "corpus/siren/0.wav", "parts")
    call("evaluate", "separator", "mixtures", "new-scores.parquet")
    Path("arms.toml").write_text(ARMS)
    call("compare", "arms.toml", "split.csv", out="compared", steps=1)
    call("generate", "generated", "Bark", model=sys.argv[1], seconds=1.0, steps=2, per_class=1)


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        main()
    print(json.dumps(changes))
