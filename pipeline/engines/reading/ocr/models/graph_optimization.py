"""Graph optimizations that speed up the upstream PP-OCRv6 networks on a CPU."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pipeline.engines.reading.images import Pixels

# A tenth of the detector's weights are denormal, which makes arithmetic many times slower.
_MIN_WEIGHT_MAGNITUDE = 1e-15
_INPUT_SHAPE = ("pictures", 1, "rows", "columns")


class Network:
    """An editable ONNX graph whose input is a batch of equally sized grayscale images."""

    def __init__(self, path: Path) -> None:
        model = onnx.load(path)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.weights: dict[str, Pixels] = {
            tensor.name: _flush_denormals(numpy_helper.to_array(tensor))
            for tensor in model.graph.initializer
        }
        self.nodes: list[onnx.NodeProto] = []
        aliases: dict[str, str] = {}
        for node in model.graph.node:
            node.input[:] = [aliases.get(name, name) for name in node.input]
            if node.op_type == "Identity":
                aliases[node.output[0]] = node.input[0]
            elif self._is_bias(node):
                self.weights[node.input[1]] = self.weights[node.input[1]].ravel()
                self.nodes[-1].input.append(node.input[1])
                self.nodes[-1].output[0] = node.output[0]
            else:
                self.nodes.append(node)
        color_filters = self.nodes[0].input[1]
        self.weights[color_filters] = self.weights[color_filters].sum(axis=1, keepdims=True)

    def _is_bias(self, node: onnx.NodeProto) -> bool:
        return (
            node.op_type == "Add"
            and node.input[1] in self.weights
            and self.nodes[-1].op_type in ("Conv", "ConvTranspose")
        )

    def find_nodes(self, op_type: str) -> list[onnx.NodeProto]:
        return [node for node in self.nodes if node.op_type == op_type]

    def serialize_subgraph(self, *outputs: str) -> bytes:
        """Serialize the nodes and weights that `outputs` depend on as an ONNX model."""
        required_names, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if required_names.intersection(node.output):
                required_names.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "network",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, _INPUT_SHAPE)],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            [
                numpy_helper.from_array(weight, name)
                for name, weight in self.weights.items()
                if name in required_names
            ],
        )
        opsets = [helper.make_opsetid("", 11), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return bytes(model.SerializeToString())


def _flush_denormals(weights: Pixels) -> Pixels:
    if weights.dtype != np.float32:
        return weights
    return np.where(np.abs(weights) < _MIN_WEIGHT_MAGNITUDE, np.float32(0), weights)


def build_models(source_directory: Path, output_directory: Path) -> None:
    detector = Network(source_directory / "PP-OCRv6_det_small.onnx")
    (output_directory / "detector.onnx").write_bytes(
        detector.serialize_subgraph(detector.nodes[-1].output[0])
    )

    recognizer = Network(source_directory / "PP-OCRv6_rec_small.onnx")
    _accept_any_height(recognizer)
    matmul, bias = recognizer.nodes[-3:-1]
    (output_directory / "careful.onnx").write_bytes(recognizer.serialize_subgraph(matmul.input[0]))
    _pool_before_last_mixer(recognizer)
    _quantize_mixers(recognizer)
    (output_directory / "quick.onnx").write_bytes(recognizer.serialize_subgraph(matmul.input[0]))
    weights = recognizer.weights
    np.save(
        output_directory / "classes.npy",
        np.vstack([weights[matmul.input[1]], weights[bias.input[1]]]),
    )
    (output_directory / "characters.txt").write_text(recognizer.metadata["character"], "utf-8")


def _accept_any_height(recognizer: Network) -> None:
    """Make `recognizer` pool over any number of rows. The upstream network expects three."""
    (pool,) = recognizer.find_nodes("AveragePool")
    pool_index = recognizer.nodes.index(pool)
    recognizer.nodes[pool_index : pool_index + 1] = [
        helper.make_node("ReduceMean", pool.input, ["row"], axes=[2]),
        helper.make_node("AveragePool", ["row"], pool.output, kernel_shape=[1, 2], strides=[1, 2]),
    ]


def _find_mixers(network: Network) -> list[slice]:
    """Return a node slice for each channel mixer: 1x1 convolution, five GELU nodes, 1x1
    convolution.
    """
    return [
        slice(index - 2, index + 5)
        for index, node in enumerate(network.nodes)
        if node.op_type == "Erf"
    ]


def _pool_before_last_mixer(recognizer: Network) -> None:
    """Average the rows before the last mixer instead of after it, halving its cost at equal
    accuracy.
    """
    mixer_index = _find_mixers(recognizer)[-1].start
    input_name = recognizer.nodes[mixer_index].input[0]
    for node in recognizer.nodes[mixer_index:]:
        node.input[:] = ["pooled" if name == input_name else name for name in node.input]
    recognizer.nodes.insert(
        mixer_index, helper.make_node("ReduceMean", [input_name], ["pooled"], axes=[2])
    )
    # Only one row remains, so the later averaging is a no-op.
    (node,) = (node for node in recognizer.nodes if node.output[0] == "row")
    node.CopyFrom(helper.make_node("Identity", node.input, node.output))


def _quantize_mixers(network: Network) -> None:
    """Quantize the mixers of `network`, which dominate its cost, to 8 bits without calibration."""
    for mixer_slice in reversed(_find_mixers(network)):
        expansion, *_, contraction = network.nodes[mixer_slice]
        transposed_name, expanded_name, activated_name, contracted_name = (
            f"{expansion.output[0]}.{step}" for step in range(4)
        )
        network.nodes[mixer_slice] = [
            helper.make_node(
                "Transpose", expansion.input[:1], [transposed_name], perm=[0, 2, 3, 1]
            ),
            _make_quantized_matmul(network, expansion, transposed_name, expanded_name),
            helper.make_node("FastGelu", [expanded_name], [activated_name], domain="com.microsoft"),
            _make_quantized_matmul(network, contraction, activated_name, contracted_name),
            helper.make_node("Transpose", [contracted_name], contraction.output, perm=[0, 3, 1, 2]),
        ]


def _make_quantized_matmul(
    network: Network, convolution: onnx.NodeProto, input_name: str, output_name: str
) -> onnx.NodeProto:
    _, name, bias = convolution.input
    matrix = network.weights[name][:, :, 0, 0].T
    # Without VNNI, x86 sums adjacent products in 16 bits. Pairs that sum to at most 128 cannot
    # overflow.
    pair_sums = np.abs(matrix[0::2]) + np.abs(matrix[1::2])
    scale = np.maximum(pair_sums.max(axis=0), np.float32(1e-12)) / 127
    network.weights[name] = np.round(matrix / scale).astype(np.int8)
    network.weights[f"{name}.scale"] = scale
    inputs = [input_name, name, f"{name}.scale", "", bias]
    return helper.make_node("DynamicQuantizeMatMul", inputs, [output_name], domain="com.microsoft")
