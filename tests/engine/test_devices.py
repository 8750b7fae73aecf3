import os

import numpy as np
import onnxruntime
import pytest
from sounds import RATE, tone

import solomix
from solomix import SolomixError
from solomix.detector import model as detector
from solomix.engine.devices import best_device, chosen_device, using_device
from solomix.engine.local import map_batches

HAS_CUDA = detector.CUDA in onnxruntime.get_available_providers()


def test_a_choice_reaches_the_workers_and_ends_with_its_block():
    with using_device("CUDA:1"), using_device(None):
        assert list(map_batches(lambda _: chosen_device(), [[1], [2]], "Asking", 2)) == ["cuda:1"] * 2
    assert list(map_batches(lambda _: chosen_device(), [[1], [2]], "Asking", 2)) == [None] * 2


def test_a_device_that_is_not_there_is_refused_before_any_work(corpus, tmp_path):
    for device, message in (("gpu", "no device 'gpu'"), ("cuda:99", "ONNX Runtime")):
        with pytest.raises(SolomixError, match=message):
            solomix.curate(corpus, tmp_path / "run", device=device)
    assert not (tmp_path / "run").exists()
    pytest.importorskip("torch")
    with using_device("cuda:99"), pytest.raises(SolomixError, match="cannot use the device 'cuda:99'"):
        best_device()


@pytest.mark.skipif(HAS_CUDA, reason="needs the CPU build of ONNX Runtime")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_detector_never_falls_back_to_the_cpu_in_silence(monkeypatch):
    monkeypatch.setattr(detector, "_providers", lambda _: [detector.CUDA, "CPUExecutionProvider"])
    with pytest.raises(SolomixError, match="cannot start on cuda"):
        solomix.detect(tone(440, 1), RATE, device="cuda")


@pytest.mark.skipif(not HAS_CUDA, reason="needs a GPU and onnxruntime-gpu")
@pytest.mark.parametrize(("model", "tolerance"), [("large", 1e-3), (None, 0.03)], ids=["float", "int8"])
def test_the_gpu_gives_the_cpus_scores(corpus, model, tolerance):
    if model and not os.environ.get("SOLOMIX_YAMNET"):
        pytest.skip("SOLOMIX_YAMNET names no copy of YAMNet")
    path = corpus / "street/both.flac"
    on_cpu, on_gpu = (solomix.detect(path, detector=model, device=name) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu.p_frames, on_cpu.p_frames, atol=tolerance)
    assert on_gpu.p_single == pytest.approx(on_cpu.p_single, abs=tolerance)
