"""Arrays in, ONNX graphs out: Whisper's encoder, one graph for its stem and one for each layer.

Weights are float32 arrays, named as transformers names them within the encoder (the stem) or within a layer.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

from scb_dask.features.encoders.spectrum import mel_filters

type Weights = Mapping[str, np.ndarray]

FUSED_DOMAIN = "com.microsoft"
FUSED_OPERATORS = ("DynamicQuantizeMatMul", "FusedMatMul")
OPSET = 21
IR_VERSION = 10
INPUT = "input"
TIME_AXIS = 1
LARGEST_INT8 = 127
NO_ZERO_POINT = ""
# Channels per Hadamard block. Larger blocks cost more, and do not reduce the error further.
HADAMARD_BLOCK_SIZE = 32
# Avoids a division by zero for a frame of zeros.
MIN_FRAME_SCALE = np.float32(1e-12)


def stem_graph(weights: Weights, precision: str) -> bytes:
    """From a power spectrum (1, frame, bin) to the first layer's input (1, frame / 2, unit)."""
    graph = Graph(precision)
    hidden = _log_mel(graph, bands=weights["conv1.weight"].shape[1])
    hidden = _convolution(graph, hidden, weights["conv1.weight"], weights["conv1.bias"], stride=1)
    hidden = _convolution(graph, hidden, weights["conv2.weight"], weights["conv2.bias"], stride=2)
    length = graph.add("Shape", hidden, start=TIME_AXIS, end=TIME_AXIS + 1)
    positions = graph.add("Slice", weights["embed_positions.weight"], [0], length)
    return graph.serialised(graph.add("Add", hidden, positions))


def layer_graph(weights: Weights, heads: int, precision: str) -> bytes:
    """One transformer layer, from (1, frame, unit) to the same shape."""
    graph = Graph(precision)

    def parameters(name: str) -> tuple[np.ndarray, np.ndarray]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    query, query_bias = parameters("self_attn.q_proj")
    value, value_bias = parameters("self_attn.v_proj")
    joined = np.concatenate([query, weights["self_attn.k_proj.weight"], value])
    joined_bias = np.concatenate([query_bias, np.zeros_like(query_bias), value_bias])
    normalised = graph.add("LayerNormalization", INPUT, *parameters("self_attn_layer_norm"))
    attended = _attention(graph, graph.linear(normalised, joined, joined_bias), heads, width=len(query))
    hidden = graph.add("Add", INPUT, graph.linear(attended, *parameters("self_attn.out_proj")))

    normalised = graph.add("LayerNormalization", hidden, *parameters("final_layer_norm"))
    widened = graph.linear_gelu(normalised, *parameters("fc1"))
    return graph.serialised(graph.add("Add", hidden, graph.linear(widened, *parameters("fc2"))))


def halving_graph() -> bytes:
    """The mean of each pair of frames. A last frame with no partner stays."""
    graph = Graph("float32")
    by_unit = graph.add("Transpose", INPUT, perm=[0, 2, 1])
    halved = graph.add("AveragePool", by_unit, kernel_shape=[2], strides=[2], ceil_mode=1)
    return graph.serialised(graph.add("Transpose", halved, perm=[0, 2, 1]))


def quantise(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An (input, output) matrix as int8, and a scale for each output.

    Without VNNI, an x86 processor adds the products of two neighbouring weights with inputs of up to 255 in 16 bits,
    and saturates. That cannot happen while neighbours sum to at most 128, which loses less than 7-bit weights would.
    """
    largest = np.maximum(np.abs(matrix).max(axis=0), np.abs(matrix[:-1] + matrix[1:]).max(axis=0))
    scales = np.where(largest > 0, largest / LARGEST_INT8, 1).astype(np.float32)
    return np.rint(matrix / scales).astype(np.int8), scales


def _attention(graph: Graph, projections: str, heads: int, width: int) -> str:
    """From the queries, keys and values side by side.

    ONNX Runtime's own attention and softmax add in an order that follows the processor, and int8 magnifies a last bit.
    These operators give the same bits with AVX2 as with AVX-512, and take no longer.
    """
    head_width = width // heads
    by_head = graph.add("Transpose", graph.add("Reshape", projections, [-1, 3 * heads, head_width]), perm=[1, 0, 2])
    query, key, value = graph.split(by_head, parts=3)
    scores = graph.add("FusedMatMul", query, key, transB=1, alpha=head_width**-0.5)
    odds = graph.add("Exp", graph.add("Sub", scores, graph.add("ReduceMax", scores, [-1])))
    mixed = graph.add("Div", graph.add("MatMul", odds, value), graph.add("ReduceSum", odds, [-1]))
    return graph.add("Reshape", graph.add("Transpose", mixed, perm=[1, 0, 2]), [1, -1, width])


def _log_mel(graph: Graph, bands: int) -> str:
    """Whisper's input: log10 of the mel power, at most 8 below its peak, plus 4, over 4."""
    power = graph.add("Max", graph.add("MatMul", INPUT, mel_filters(bands)), np.float32(1e-10))
    floor = graph.add("Mul", graph.add("ReduceMax", power, keepdims=0), np.float32(1e-8))
    levels = graph.add("Log", graph.add("Max", power, floor))
    return graph.add("Add", graph.add("Mul", levels, np.float32(1 / (4 * np.log(10)))), np.float32(1))


def _convolution(graph: Graph, hidden: str, weight: np.ndarray, bias: np.ndarray, stride: int) -> str:
    """Three taps and GELU. Written as a matrix product, it is quantised like the rest."""
    padded = graph.add("Pad", hidden, [1, 1], np.float32(0), [TIME_AXIS])
    ends = (-2, -1, np.iinfo(np.int64).max)
    taps = [graph.add("Slice", padded, [start], [end], [TIME_AXIS], [stride]) for start, end in enumerate(ends)]
    matrix = weight.transpose(0, 2, 1).reshape(len(weight), -1)
    return graph.linear_gelu(graph.add("Concat", *taps, axis=-1), matrix, bias)


class Graph:
    """Collects nodes. A value is known by its name, and any other operand becomes a constant."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        domain = FUSED_DOMAIN if operator in FUSED_OPERATORS else ""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, inputs, [output], domain=domain, **attributes))
        return output

    def split(self, value: str, parts: int) -> list[str]:
        outputs = [f"{value}_part_{index}" for index in range(parts)]
        self.nodes.append(helper.make_node("Split", [value], outputs, axis=0, num_outputs=parts))
        return outputs

    def linear(self, value: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """`weight` has shape (output, input). In int8, each call scales its input by that input's own range."""
        if self.precision == "int8-rotated":
            return self._add_rotated_linear(value, weight, bias)
        if self.precision == "int8":
            return self.add("DynamicQuantizeMatMul", value, *quantise(weight.T), NO_ZERO_POINT, bias)
        return self.add("Add", self.add("MatMul", value, weight.T), bias)

    def linear_gelu(self, value: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.add("Gelu", self.linear(value, weight, bias))

    def serialised(self, output: str) -> bytes:
        source = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, "frame", "unit"])
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "whisper", [source], [result], self.constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(FUSED_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()

    def _add_rotated_linear(self, value: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """Add an int8 linear layer that tolerates outliers and needs no calibration data. Return its output's name.

        - Outlier channels: activations and weights are rotated by one block-diagonal Hadamard matrix, which leaves
          their product unchanged and spreads an outlier over its block.
        - Outlier frames: each frame has its own scale.
        - Bias correction: the weights' rounding error times the mean frame is common to all frames, so pooling would
          not average it out. It is added back, from a second int8 matrix that holds the rounding error.
        """
        input_size = weight.shape[1]
        block_size = math.gcd(input_size, HADAMARD_BLOCK_SIZE)
        rotation = hadamard(block_size, np.float32)
        # Sums of so few float32 values are exact in float64, so the graph does not depend on the BLAS that built it.
        weight_blocks = weight.reshape(-1, block_size).astype(np.float64) @ (rotation / block_size)
        matrix = weight_blocks.astype(np.float32).reshape(weight.shape).T
        integers, scales = quantise(matrix)
        rounding_error = matrix - integers * scales

        blocks = self.add("MatMul", self.add("Reshape", value, [-1, block_size]), rotation)
        rotated = self.add("Reshape", blocks, [1, -1, input_size])
        frame_scales = self.add("Max", self.add("ReduceMax", self.add("Abs", rotated), [-1]), MIN_FRAME_SCALE)
        product = self.add("DynamicQuantizeMatMul", self.add("Div", rotated, frame_scales), integers, scales)
        mean_frame = self.add("ReduceMean", rotated, [TIME_AXIS])
        corrected_bias = self.add("DynamicQuantizeMatMul", mean_frame, *quantise(rounding_error), NO_ZERO_POINT, bias)
        return self.add("Add", self.add("Mul", product, frame_scales), corrected_bias)

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name
