"""Write a trained network as an ONNX file that runs without PyTorch."""

import copy
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from torch import Tensor, nn

from solomix.detector.inputs import BANDS, HOPS_PER_FRAME
from solomix.detector.model import METADATA_KEY, YAMNET_PREFIX
from solomix.detector.training.network import DetectorNetwork, blended, weighted_mean
from solomix.engine.process import start_method_kept
from solomix.io.atomic import atomic_path
from solomix.models.pretrained import yamnet
from solomix.models.pretrained.yamnet_network import YamnetNetwork
from solomix.models.seeding import seeded

OUTPUTS = ["p_single", "p_frames", "summary", "embedding", "identities", "p_three", "causes"]
EXAMPLE_FRAMES = 26


class Calibrated(nn.Module):
    """One clip's (frames, HOPS_PER_FRAME, BANDS) in, and OUTPUTS out."""

    def __init__(self, network: DetectorNetwork, teacher_weight: float, slope: float, offset: float) -> None:
        super().__init__()
        self.network, self.teacher_weight, self.slope, self.offset = network, teacher_weight, slope, offset

    def forward(self, level: Tensor, *more: Tensor) -> tuple[Tensor, ...]:
        return self.outputs(level, None)

    def outputs(self, level: Tensor, maps: Any) -> tuple[Tensor, ...]:
        views = self.network(level.reshape(1, -1, BANDS), torch.ones_like(level[None, :, 0, 0]), maps)
        outputs = views.combined() if views.large else views.small
        # YAMNet's features say best what a sound is. The small network has its estimate of them.
        features = views.small.states if self.network.large is None else views.as_yamnet
        embedding = weighted_mean(features if views.yamnet is None else views.yamnet, views.weights)
        return (
            (self.slope * blended(outputs, self.teacher_weight) + self.offset).sigmoid(),
            outputs.solo[0].sigmoid(),
            outputs.summary[0],
            embedding[0],
            outputs.identity[0],
            outputs.three.sigmoid(),
            outputs.cause[0].softmax(0),
        )


class CalibratedLarge(Calibrated):
    """Also takes YAMNet's spectrogram, and some patches of it whose AudioSet classes it gives."""

    def __init__(self, network: DetectorNetwork, teacher_weight: float, slope: float, offset: float) -> None:
        super().__init__(network, teacher_weight, slope, offset)
        with seeded(0):
            self.yamnet = YamnetNetwork()  # random, so that the real weights cannot end up in the file

    def forward(self, level: Tensor, *more: Tensor) -> tuple[Tensor, ...]:
        log_mel, patches = more
        maps = self.yamnet(log_mel.reshape(1, -1, yamnet.BANDS))
        return *self.outputs(level, maps), self.yamnet.class_chances(patches).mean(0)


def export(
    model: Calibrated, card: dict[str, Any], path: Path, int8_levels: Sequence[np.ndarray] = ()
) -> None:
    """Given `int8_levels`, the inputs of some typical clips, the file computes in 8 bits."""
    inputs, outputs = {"level": torch.zeros(EXAMPLE_FRAMES, HOPS_PER_FRAME, BANDS)}, OUTPUTS
    if isinstance(model, CalibratedLarge):
        inputs["log_mel"] = torch.zeros(EXAMPLE_FRAMES // 2, yamnet.HOPS_PER_STEP, yamnet.BANDS)
        inputs["patches"] = torch.zeros(3, yamnet.PATCH_HOPS, yamnet.BANDS)
        outputs = [*OUTPUTS, "classes"]
    any_length = {0: torch.export.Dim.DYNAMIC}
    more = [any_length] * (len(inputs) - 1)
    with _quietly(), start_method_kept():
        program = torch.onnx.export(
            copy.deepcopy(model).eval().half().float(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[any_length, tuple(more)] if more else [any_length],
            verbose=False,
        )
    assert program is not None
    proto = _in_8_bits(program.model_proto, int8_levels) if int8_levels else program.model_proto
    graph = proto.graph
    # The exporter notes stack traces, which hold the trainer's own file paths.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    for tensor in graph.initializer:
        if tensor.name.startswith(YAMNET_PREFIX):
            _leave_out(tensor)
        elif tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1 and not int8_levels:
            _halve(graph, tensor)
    helper.set_model_props(proto, {METADATA_KEY: json.dumps(card)})
    with atomic_path(path) as draft:
        draft.write_bytes(proto.SerializeToString())


class _Levels(quantization.CalibrationDataReader):
    def __init__(self, levels: Sequence[np.ndarray]) -> None:
        self.inputs = ({"level": level} for level in levels)

    def get_next(self) -> Any:
        return next(self.inputs, None)


def _in_8_bits(proto: onnx.ModelProto, levels: Sequence[np.ndarray]) -> onnx.ModelProto:
    """Weights take only 7 of the bits, since sums of 8 overflow on processors that lack VNNI."""
    options: dict[str, Any] = {"per_channel": True, "reduce_range": True}
    with tempfile.TemporaryDirectory() as folder, _quietly():
        given, folded, convolutions, both = (Path(folder, f"{step}.onnx") for step in range(4))
        onnx.save(proto, given)
        quantization.quant_pre_process(given, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            convolutions,
            _Levels(levels),
            op_types_to_quantize=["Conv", "Relu"],
            activation_type=quantization.QuantType.QUInt8,
            **options,
        )
        quantization.quantize_dynamic(convolutions, both, op_types_to_quantize=["MatMul"], **options)
        proto = onnx.load(both)
    # Folding lists every set of operators that this ONNX Runtime has, and an older one would refuse those.
    standard = [each for each in proto.opset_import if not each.domain]
    del proto.opset_import[:]
    proto.opset_import.extend(standard)
    return proto


def _leave_out(tensor: TensorProto) -> None:
    """Only its name and shape stay. The detector supplies the values when it loads."""
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="yamnet")


def _halve(graph: onnx.GraphProto, tensor: TensorProto) -> None:
    """Stored in 16 bits, and widened again as the model loads."""
    name = tensor.name
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
    graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of packages that no detector needs.

    The quantiser logs through `logging.info`, which would give the caller's root logger a handler.
    """
    logger, handler = logging.getLogger("torch.onnx"), logging.NullHandler()
    level = logger.level
    logger.setLevel(logging.ERROR)
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        logger.setLevel(level)
        logging.root.removeHandler(handler)
