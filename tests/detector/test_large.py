"""The large detector, on a YAMNet file with random weights, and on the real one where it is named."""

import hashlib
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import flatbuffers
import numpy as np
import pytest
import tflite
import torch
from safetensors.torch import load_file
from sounds import RATE, save, tone
from torch.nn import functional

import solomix
from solomix import SolomixError
from solomix.audio import synthesis
from solomix.audio.spectrogram import relative_level
from solomix.detector.inputs import band_power
from solomix.detector.model import Head, detector_location, load_detector, save_tuned, tunable_base
from solomix.detector.training.network import DetectorNetwork
from solomix.models.pretrained import yamnet
from solomix.models.pretrained.encoders import Encoder
from solomix.models.pretrained.yamnet_network import YamnetNetwork

REAL_COPY, REAL_SHA256 = os.environ.get(yamnet.COPY_VARIABLE), yamnet.SHA256
OPERATORS = ("MUL", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")
CONFIG = """
data = { validation_share = 0.4, validation_pairs = 6, synthesised_per_voice = 1 }
teacher = { yamnet = true }
network = { channels = [4, 4, 4], width = 16, blocks = 0, large_blocks = 1 }
optimiser = { pairs_per_batch = 1 }
schedule = { steps = 3 }
"""


def random_operators():
    """As (name, [(stored values, scales, the axis of the scales), ...]), in TensorFlow Lite's layout."""
    rng = np.random.default_rng(0)

    def layer(name, shape, axis=0):
        count = shape[axis]
        scales = rng.uniform(0.8, 1.2, count) * (2 * count / np.prod(shape)) ** 0.5 / 73
        weight, bias = rng.integers(-127, 128, shape, np.int8), rng.integers(-9, 30, count, np.int32)
        return name, [(weight, scales, axis), (bias, scales, 0)]

    mel = np.repeat(np.eye(64, dtype=np.float32), [4] * 63 + [5], axis=1)
    operators = [
        ("MUL", [(np.hanning(400).astype(np.float32), None, 0)]),
        ("FULLY_CONNECTED", [(mel, None, 0), (np.full(64, 0.001, np.float32), None, 0)]),
        layer("CONV_2D", (channels := 32, 3, 3, 1)),
    ]
    for _, outputs in yamnet.PAIRS:
        operators.append(layer("DEPTHWISE_CONV_2D", (1, 3, 3, channels), 3))
        operators.append(layer("CONV_2D", (outputs, 1, 1, channels)))
        channels = outputs
    return [*operators, layer("FULLY_CONNECTED", (521, 1024))]


def write_tflite(path, operators):
    builder = flatbuffers.Builder()
    array = builder.CreateNumpyVector

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for each in reversed(tables):
            builder.PrependUOffsetTRelative(each)
        return builder.EndVector()

    tensors, buffers, steps = [], [], []
    for name, constants in operators:
        inputs = array(np.int32([0, *range(len(tensors), len(tensors) + len(constants))]))
        steps.append(table("Operator", OpcodeIndex=OPERATORS.index(name), Inputs=inputs))
        for values, scales, axis in constants:
            scale = array(np.float32([] if scales is None else scales))
            fields = {
                "Quantization": table("QuantizationParameters", Scale=scale, QuantizedDimension=axis),
                "Shape": array(np.int32(values.shape)),
                "Type": getattr(tflite.TensorType, values.dtype.name.upper()),
            }
            tensors.append(table("Tensor", Buffer=len(buffers), **fields))
            buffers.append(table("Buffer", Data=array(values.ravel().view(np.uint8))))
    numbers = [getattr(tflite.BuiltinOperator, name) for name in OPERATORS]
    codes = vector([table("OperatorCode", BuiltinCode=each, DeprecatedBuiltinCode=each) for each in numbers])
    graphs = vector([table("SubGraph", Tensors=vector(tensors), Operators=vector(steps))])
    builder.Finish(table("Model", OperatorCodes=codes, Subgraphs=graphs, Buffers=vector(buffers)))
    path.write_bytes(builder.Output())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(yamnet.CLASS_NAMES_FILE, "".join(f"class {number}\n" for number in range(521)))
    return path


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    path = write_tflite(tmp_path_factory.mktemp("yamnet") / "yamnet.tflite", random_operators())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yamnet, "SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
        patch.setenv(yamnet.COPY_VARIABLE, str(path))
        yield path


@pytest.fixture(scope="module")
def trained(copy):
    folder = copy.parent
    for number, label in enumerate(["alarm", "bell", "bird", "engine", "siren", "rain"] * 3):
        audio = np.resize(synthesis.synthesise(label, np.random.default_rng(number)), 3 * RATE // 2)
        save(folder / "corpus" / label / f"{number}.wav", audio)
    (folder / "config.toml").write_text(CONFIG)
    solomix.train_detector(folder / "corpus", folder / "model", folder / "config.toml")
    return folder / "model"


@pytest.fixture
def served(copy, monkeypatch, tmp_path):
    """The bodies that a loopback server has still to send, in place of YAMNet's makers."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if bodies else 404)
            self.end_headers()
            self.wfile.write(bodies.pop(0) if bodies else b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(yamnet, "URL", f"http://127.0.0.1:{server.server_port}/yamnet.tflite")
        monkeypatch.delenv(yamnet.COPY_VARIABLE)
        monkeypatch.setenv("SOLOMIX_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield bodies
        server.shutdown()


def test_the_network_is_the_files_with_tensorflows_padding(copy):
    patch = torch.randn(1, 96, 64, generator=torch.Generator().manual_seed(0))
    *convolutions, (_, ((weight, scales, _), (bias, _, _))) = random_operators()[2:]
    maps, strides = patch[None].double(), [2, *(each for stride, _ in yamnet.PAIRS for each in (stride, 1))]
    for (name, ((kernel, own, axis), (offsets, _, _))), stride in zip(convolutions, strides, strict=True):
        kernel = np.einsum("ohwi,o->oihw", np.swapaxes(kernel, 0, axis), own)
        missing = kernel.shape[2] - stride
        maps = functional.pad(maps, (missing // 2, missing - missing // 2) * 2)
        groups = len(kernel) if name.startswith("DEPTHWISE") else 1
        maps = functional.conv2d(
            maps, torch.tensor(kernel), torch.tensor(offsets * own), stride, groups=groups
        )
        maps = maps.clamp(0, 6)
    expected = torch.tensor((weight @ maps.mean((0, 2, 3)).numpy() + bias) * scales).sigmoid()
    assert expected.std() > 0.05
    np.testing.assert_allclose(
        YamnetNetwork(yamnet.load_yamnet()).class_chances(patch)[0], expected, atol=1e-3
    )


def test_yamnet_is_downloaded_once_and_again_if_the_cache_is_damaged(served, copy, tmp_path):
    served += [copy.read_bytes()] * 2
    assert yamnet.load_yamnet().class_names[520] == yamnet.load_yamnet().class_names[-1] == "class 520"
    assert len(served) == 1
    (cached,) = (tmp_path / "models").iterdir()
    cached.write_bytes(b"cut short")
    yamnet.load_yamnet()
    assert not served and cached.read_bytes() == copy.read_bytes()


@pytest.mark.parametrize(("bodies", "cause"), [([], "404"), ([b"<html>Sign in</html>"], "checksum differs")])
def test_a_failed_download_keeps_nothing_and_says_how_to_name_a_copy(served, tmp_path, bodies, cause):
    served += bodies
    with pytest.raises(SolomixError, match=f"{cause}.*SOLOMIX_YAMNET"):
        yamnet.load_yamnet()
    assert not list((tmp_path / "models").iterdir())


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("other", "checksum differs")])
def test_a_wrong_copy_is_named(monkeypatch, tmp_path, name, cause):
    (tmp_path / "other").write_text("another model")
    monkeypatch.setenv(yamnet.COPY_VARIABLE, str(tmp_path / name))
    with pytest.raises(SolomixError, match=f"{name}.*{cause}"):
        yamnet.load_yamnet()


@pytest.mark.parametrize("seconds", [0.05, 1.04, 7.3])
def test_the_large_file_runs_the_trained_network_on_the_named_yamnet(trained, seconds):
    network, encoder = DetectorNetwork([4, 4, 4], 16, 0, 0.1, 1).eval(), yamnet.load_yamnet()
    weights = load_file(trained / "checkpoint.safetensors")
    network.load_state_dict({key[5:]: value for key, value in weights.items() if key.startswith("best/")})
    power = band_power(audio := tone(100 * seconds + 100, seconds))
    with torch.inference_mode():
        maps = YamnetNetwork(encoder)(torch.from_numpy(encoder.log_mel(audio))[None])
        level = torch.from_numpy(relative_level(power))[None]
        expected = network.half().float()(level, torch.ones(1, len(power) // 4), maps).combined()
    found = load_detector(trained / "large.onnx")(audio, power)
    np.testing.assert_allclose(found.p_frames, expected.solo[0].sigmoid(), atol=1e-4)
    np.testing.assert_allclose(found.summary, expected.summary[0], atol=1e-3)


def test_no_file_that_training_writes_holds_yamnet(trained):
    # YAMNet's 3.7 million weights would not fit, even at a byte each.
    assert (trained / "large.onnx").stat().st_size < 1e6
    assert sum(each.numel() for each in load_file(trained / "checkpoint.safetensors").values()) < 1e6


def test_only_the_large_detector_tags_clips_and_segments(trained, tmp_path):
    path = save(tmp_path / "sounds" / "a.wav", tone(440, 2))
    large = solomix.curate(path.parent, tmp_path / "run", detector=trained / "large.onnx", workers=1)
    tags = solomix.detect(path, detector=trained / "large.onnx").sound.tags
    assert large.clips["audioset_tags"].to_list() == [tags] and "audioset_tags" in large.segments.columns
    assert len(tags) == 5 and all(tag.startswith("class ") for tag in tags)
    assert solomix.detect(path, detector=trained).sound.tags is None


def test_a_tuned_large_detector_changes_the_score_and_keeps_the_tags(trained, tmp_path):
    base, audio = tunable_base(trained / "large.onnx"), tone(440, 1)
    save_tuned(tmp_path, base, Head(-1.0, 0.0, np.zeros(32)), {})
    before, after = (
        solomix.detect(audio, RATE, detector=each) for each in (trained / "large.onnx", tmp_path)
    )
    assert after.p_single == pytest.approx(1 - before.p_single) and after.sound.tags == before.sound.tags


def test_yamnet_is_an_encoder_for_the_papers_classifier(copy):
    audio, encoder = tone(440, 1.6), yamnet.load_yamnet()
    maps = YamnetNetwork(encoder)(torch.from_numpy(encoder.log_mel(audio))[None])
    features = Encoder("yamnet", 8, False)(audio)
    assert features.shape == (10, 1024)
    torch.testing.assert_close(features[:, 512:], maps.late[0].mean(1).half())


@pytest.mark.skipif(not REAL_COPY, reason="SOLOMIX_YAMNET names no copy of YAMNet")
def test_the_shipped_head_on_the_real_yamnet_names_and_counts_sounds(monkeypatch):
    monkeypatch.setenv(yamnet.COPY_VARIABLE, REAL_COPY)
    monkeypatch.setattr(yamnet, "SHA256", REAL_SHA256)
    beep, engine = tone(1_000, 3), synthesis.synthesise("engine", np.random.default_rng(3))[: 3 * RATE]
    alone, mixed = (solomix.detect(audio, RATE, detector="large") for audio in (beep, beep / 5 + engine))
    assert (alone.n_sources, mixed.n_sources) == (1, 2) and "Beep, bleep" in alone.sound.tags


def test_large_is_a_name_unless_a_folder_of_that_name_holds_a_detector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "large").mkdir()
    assert detector_location("large") == detector_location("Large") == "large"
    (tmp_path / "large" / "detector.onnx").touch()
    assert detector_location("large") == str(tmp_path / "large")
