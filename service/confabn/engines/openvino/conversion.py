"""Converts a checkpoint's network to an OpenVINO graph."""

import numpy as np

from confabn.array_types import Floats
from confabn.checkpoints import torchscript
from confabn.engines.openvino.runtime import ov

ops = ov.opset13

_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def convert(checkpoint: bytes, input_size: int, int8: bool) -> ov.Model:
    """Returns a graph whose input is one view, 1×H×W×3."""
    network = torchscript.freeze(torchscript.deserialize(checkpoint, int8=int8))
    model = ov.convert_model(network, input=[([1, 3, input_size, input_size], ov.Type.u8)])
    _remove_transposes(model)
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Convolution" and int8:
            _restore_int8_weights(node)
    preprocessor = ov.preprocess.PrePostProcessor(model)
    preprocessor.input().tensor().set_layout(ov.Layout("NHWC"))
    preprocessor.input().model().set_layout(ov.Layout("NCHW"))
    return preprocessor.build()


def _remove_transposes(model: ov.Model) -> None:
    """Removes the two transposes in each ConvNeXt block, for which OpenVINO would copy the data.

    Each operation between them is rebuilt for channels-first data. If all of them can be, the
    rebuilt operations replace them and both transposes.
    """
    nchw_outputs: dict[str, ov.Output] = {}
    for node in model.get_ordered_ops():
        if not node.inputs():
            continue
        source, *operands = node.input_values()
        if any(operand.get_node().get_type_name() != "Constant" for operand in operands):
            continue
        constants = [operand.get_node().get_data() for operand in operands]
        order = constants[0].tolist() if node.get_type_name() == "Transpose" else None
        nchw_input = nchw_outputs.get(source.get_node().name)
        if order == _TO_CHANNELS_LAST:
            nchw_outputs[node.name] = source
        elif nchw_input is not None and order == _TO_CHANNELS_FIRST:
            node.output(0).replace(nchw_input)
        elif (
            nchw_input is not None
            and (rebuilt := _rebuild_channels_first(node, nchw_input, constants)) is not None
        ):
            nchw_outputs[node.name] = rebuilt.output(0)


def _rebuild_channels_first(node: ov.Node, x: ov.Output, constants: list[Floats]) -> ov.Node | None:
    attributes = node.get_attributes()
    by_channel = (ops.constant(values.reshape(1, -1, 1, 1).copy()) for values in constants)
    match node.get_type_name():
        case "Add" if constants[0].squeeze().ndim <= 1:
            return ops.add(x, *by_channel)
        case "Multiply" if constants[0].squeeze().ndim <= 1:
            return ops.multiply(x, *by_channel)
        case "Gelu":
            return ops.gelu(x, attributes["approximation_mode"])
        case "FakeQuantize":
            return ops.fake_quantize(x, *by_channel, attributes["levels"])
        case "MatMul" if attributes["transpose_b"]:
            weights = ops.constant(constants[0][..., None, None].copy())
            return ops.convolution(x, weights, [1, 1], [0, 0], [0, 0], [1, 1])
        case "MVN" if constants[0].ravel().tolist() in ([-1], [3]):
            centered = ops.subtract(x, ops.reduce_mean(x, [1], True))
            # In bf16, a mean of squares would be less accurate than this norm.
            channel_count = x.shape[1]
            normalized = ops.normalize_l2(centered, [1], attributes["eps"] * channel_count, "add")
            return ops.multiply(normalized, np.float32(channel_count**0.5))
    return None


def _restore_int8_weights(layer: ov.Node) -> None:
    """Requantizes the weights of a layer with int8 input, as freezing dequantized them."""
    source, weights = (value.get_node() for value in layer.input_values())
    if source.get_type_name() == "FakeQuantize" and weights.get_type_name() == "Constant":
        values = weights.get_data()
        scales = np.abs(values).max((1, 2, 3), keepdims=True) / 127 + 1e-30
        quantized = ops.constant((values / scales).round().astype(np.int8))
        dequantized = ops.multiply(ops.convert(quantized, "f32"), ops.constant(scales))
        layer.input(1).replace_source_output(dequantized.output(0))


def compile_and_export(
    checkpoint: bytes, input_size: str, float_type: str, quantization: str
) -> bytes:
    model = convert(checkpoint, int(input_size), quantization == "int8")
    compiled = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": float_type})
    return compiled.export_model().getvalue()
