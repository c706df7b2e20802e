"""Prepares a float model as Olive does before it quantizes: it infers shapes, folds constants and fuses nodes."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto, NodeProto, version_converter
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.quantization.preprocess import quant_pre_process

from olive_image_eval.diagnose.graph import IndexedGraph
from olive_image_eval.diagnose.graph_needs import (
    DYNAMIC_PASS,
    FOLD,
    FOLDING_PASS,
    OPSET_PASS,
    STATIC_PASS,
    SURGERY_PASS,
    GraphNeeds,
    Passes,
)

NAMING = {"type": SURGERY_PASS, "surgeries": [{"surgeon": "NameNodes"}], "remove_duplicate_initializers": False}
"""The pass that runs `name_nodes`. The plugin registers its surgeon."""


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Keep ONNX Runtime's quantization tools quiet inside the block.

    They print, and they log through the root logger, which would install a handler on it for the whole process.
    """
    nowhere = logging.NullHandler()
    logging.root.addHandler(nowhere)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.root.removeHandler(nowhere)


def prepare(model: ModelProto, folder: Path, *, skip: bool = False, symbolic_shapes: bool = True) -> Path:
    """Save the prepared model in `folder`, and return its path.

    With `skip`, or if the preparation fails, that is the unchanged model. Olive falls back in the same way.
    """
    original, prepared = folder.absolute() / "original.onnx", folder.absolute() / "prepared.onnx"
    onnx.save(model, original)
    if skip:
        return original
    try:
        # Where shape inference is incomplete, it leaves a copy of the model in the current folder.
        with silenced(), contextlib.chdir(folder):
            quant_pre_process(str(original), str(prepared), auto_merge=True, skip_symbolic_shape=not symbolic_shapes)
    except Exception:  # Symbolic shape inference raises bare exceptions and assertions.
        return original
    return prepared


def after_passes(model: ModelProto, passes: Passes) -> ModelProto:
    """Return what Olive makes of the model with the passes of `GraphNeeds` and `naming_passes`, without Olive."""
    types = [settings["type"] for settings in passes.values()]
    # The opset comes first here, because onnx converts a model of IR version 3 only while it lists its weights.
    for settings in passes.values():
        if settings["type"] == OPSET_PASS:
            model = version_converter.convert_version(model, settings["target_opset"])
    if SURGERY_PASS in types:
        model = ModelProto.FromString(model.SerializeToString())
        weights = {tensor.name for tensor in model.graph.initializer}
        for value in [value for value in model.graph.input if value.name in weights]:
            model.graph.input.remove(value)
    for _ in range(types.count(FOLDING_PASS)):
        model = as_olive_prepares(model, symbolic_shapes=False).model
    return name_nodes(model) if NAMING in passes.values() else model


def naming_passes(quantization: dict[str, Any]) -> Passes:
    """Return the passes after which every node that this quantization pass sees has a name.

    Its own preparation would make new nodes without names, such as the two parts of a HardSwish, so that comes first.
    """
    folding = {"fold_constants": dict(FOLD)} if quantization.get("quant_preprocess", True) else {}
    return {**folding, "name_nodes": NAMING}


def name_nodes(model: ModelProto) -> ModelProto:
    """Name each node that has no name after its operator and its output, and return the same model."""
    for node in model.graph.node:
        node.name = node.name or f"{node.op_type}:{node.output[0]}"
    return model


def float_forms(original: IndexedGraph, *, is_dynamic: bool) -> Iterator[IndexedGraph]:
    """Yield the forms of the float model that a quantizer may have been given.

    The cheapest come first, because symbolic shape inference makes ONNX Runtime load torch.
    """
    yield original
    passes = GraphNeeds.of(original.model).passes_before(DYNAMIC_PASS if is_dynamic else STATIC_PASS)
    starts = [original.model, *([after_passes(original.model, passes)] if passes else [])]
    for symbolic_shapes in (False, True):
        yield from (as_olive_prepares(model, symbolic_shapes=symbolic_shapes) for model in starts)


def as_olive_prepares(model: ModelProto, *, symbolic_shapes: bool = True) -> IndexedGraph:
    """Return the graph of the prepared model, and leave no file behind."""
    with tempfile.TemporaryDirectory() as scratch:
        return IndexedGraph.load(prepare(model, Path(scratch), symbolic_shapes=symbolic_shapes))


def without_gemm(graph: IndexedGraph) -> IndexedGraph:
    """Return the graph with each Gemm replaced by a MatMul and an Add.

    The dynamic quantizer does this first, and from then on knows the nodes by their new names.
    """
    model = ONNXModel(ModelProto.FromString(graph.model.SerializeToString()))
    model.replace_gemm_with_matmul()
    return IndexedGraph(model.model)


def node_name(node: NodeProto) -> str:
    """Return the name of a node or, if it has none, the name of its output."""
    return node.name or node.output[0]


def origin_of(node: NodeProto, prepared: IndexedGraph, reference: IndexedGraph) -> NodeProto:
    """Return the node of the reference that a node of the prepared graph came from."""
    # A fusion keeps the name of its first node, or adds to it after a slash.
    named: list[NodeProto] = [
        each for each in reference.nodes if each.name and f"{node.name}/".startswith(f"{each.name}/")
    ]
    if named:
        return max(named, key=lambda each: (each.output == node.output, len(each.name)))
    if node.output[0] in reference.producer:
        return reference.producer[node.output[0]]
    after = prepared.consumers[node.output[0]]
    return origin_of(after[0], prepared, reference) if after else node
