"""Reads an ONNX file without opening a session: its files, its hash, its inputs and how it is quantized."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
from onnx.external_data_helper import ExternalDataInfo, uses_external_data
from onnx.inliner import inline_local_functions

from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.model_config.ultralytics import ultralytics_preprocessing
from olive_image_eval.runners.base import Identity
from olive_image_eval.runners.onnx.class_names import class_names
from olive_image_eval.runners.onnx.graph import GraphOutput, GraphTracer
from olive_image_eval.runners.onnx.metadata import PREPROCESS, REFERENCE_PREPROCESS
from olive_image_eval.runners.onnx.ort_format import is_ort_format, parse_ort_format
from olive_image_eval.runners.onnx.quantization import (
    Scheme,
    has_full_range_products,
    has_scales_per_channel,
    quantized_share,
    scheme_of,
)
from olive_image_eval.runners.onnx.stamps import Stamps
from olive_image_eval.runners.remembered import Remembered
from olive_image_eval.runners.scales import Scale, are_integers

Dim = int | str | None
"""A size, the name of a free size, or a free size without a name."""


@dataclass(frozen=True)
class ModelInput:
    """One input of a model, as its graph declares and first uses it."""

    name: str
    dtype: str
    """The type, as NumPy names it."""
    shape: tuple[Dim, ...] | None
    """It is None if the model does not declare even a rank."""
    scale: Scale | None = None
    """What its integers stand for, where the graph says."""
    factor: float = 1.0
    """The number by which the graph first multiplies it."""
    reshaped: tuple[int, ...] | None = None
    """The shape that the graph first gives it."""

    def takes(self, shape: tuple[int | None, ...]) -> bool:
        """Return whether the input accepts an array of this shape, in which None stands for any size."""
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(
                size in (dim, None) or not isinstance(dim, int) for size, dim in zip(shape, self.shape, strict=True)
            )
        )


@dataclass(frozen=True)
class GraphFacts:
    """What parsing an ONNX model tells."""

    inputs: tuple[ModelInput, ...]
    """The inputs that are made of each image, which are all but the constant ones."""
    operators: Counter[str]
    """The number of nodes of each operator."""
    scheme: Scheme | None
    """It is None for a float32 model."""
    quantized_share: float | None
    """The share of the weights that is quantized, by element, from 0 to 1. A float32 or float16 model has 0.

    It is None where the weights cannot be read, as in a compiled model.
    """
    per_channel: bool
    """Some weights have a scale for each channel or block."""
    metadata: dict[str, str]
    """Its `metadata_props`."""
    compiled_for: str | None
    """For a precompiled (EPContext) model, the provider that it names, which may be empty."""
    full_range_products: bool
    """8-bit activations meet int8 weights that use all 8 bits, which saturates on some CPUs."""
    outputs: dict[str, GraphOutput]
    output_sizes: tuple[int, ...]
    """The number of values for one image in each output, as far as the graph declares it."""
    class_names: tuple[str, ...] | None
    preprocess: str | None
    """The op string that its metadata gives for its input."""
    reference_preprocess: str | None
    """The op string that its metadata gives for the model that it was made from, where that is another."""


@dataclass(frozen=True)
class ModelFile(GraphFacts):
    """An ONNX model on disk: its files, their hash, and what its graph tells."""

    path: Path
    files: tuple[Path, ...]
    """`path`, then the external weights and compiled binaries, which all lie in or below its folder."""
    sha256: str
    """The hash of the content of `files`, in order. For a single file it is what `sha256sum` prints."""
    size_bytes: int
    stamps: Stamps = field(compare=False)
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict, compare=False)
    """Arrays for its other inputs, by name, which are fed unchanged with every batch."""
    constant_inputs: tuple[ModelInput, ...] = ()

    @property
    def quantized(self) -> bool:
        """Whether the model is quantized. A float16 model is not."""
        return self.scheme not in (None, "float16")

    @property
    def identity(self) -> Identity:
        """The model's path, size and quantization, with a hash that also covers its constant inputs."""
        digest = hashlib.sha256(self.sha256.encode())
        for name, array in self.constants.items():
            digest.update(ascii((name, array.shape)).encode() + array.tobytes())
        return Identity(
            str(self.path),
            digest.hexdigest() if self.constants else self.sha256,
            self.size_bytes,
            self.quantized,
            cacheable=True,
            quantized_share=self.quantized_share,
            scheme=self.scheme,
            per_channel=self.per_channel,
        )

    @property
    def batch_dependent(self) -> bool:
        """Whether an image's scores depend on the others in its batch, as with dynamic quantization."""
        return self.scheme == "dynamic"

    @property
    def fixed_batch(self) -> int | None:
        """The first size of the inputs, if it is fixed. `Feeder.fixed_batch` also knows inputs without a batch axis."""
        return next((each.shape[0] for each in self.inputs if each.shape and isinstance(each.shape[0], int)), None)

    def require_unchanged(self, *, quickly: bool = False) -> None:
        """Raise if the files changed since they were hashed, so that no answer is stored under another model's hash."""
        self.stamps.require_unchanged(self.sha256, quickly=quickly)

    def with_constants(self, given: Mapping[str, NDArray[Any]]) -> "ModelFile":
        """Return the same model with these inputs filled. Arrays for inputs that it lacks are left out."""
        constants = {
            each.name: _constant(given[each.name], each, self.path) for each in self.inputs if each.name in given
        }
        inputs = tuple(each for each in self.inputs if each.name not in constants)
        if constants and not inputs:
            raise EvalError(f"--constant-inputs fills every input of {self.path}. Leave out the one for the image.")
        filled = (*self.constant_inputs, *(each for each in self.inputs if each.name in constants))
        return replace(self, inputs=inputs, constants={**self.constants, **constants}, constant_inputs=filled)


def inspect_model(path: str | Path, cache: Path | None = None) -> ModelFile:
    """Hash and parse an .onnx or .ort file. With a `cache` folder, a self-contained file is parsed only once."""
    path = Path(path).expanduser().absolute()
    stamps = Stamps()
    stamps.take(path)
    content = _read(path)
    digest, files = hashlib.sha256(content), [path]
    remembered = cache and Remembered(cache, GraphFacts, [digest.hexdigest(), onnx.__version__])
    if not (facts := remembered and remembered.read()):
        model = _parse(content, path)
        del content
        nodes, tensors = _nodes_and_constants(model.graph, *model.functions)
        files += _companions(path, [node for node in nodes if node.op_type == "EPContext"], tensors)
        for companion in files[1:]:
            stamps.take(companion)
            with companion.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        facts = _graph_facts(model, nodes, tensors, path)
        if remembered and len(files) == 1:
            remembered.write(facts)
    size = sum(file.stat().st_size for file in files)
    return ModelFile(
        **vars(facts), path=path, files=tuple(files), sha256=digest.hexdigest(), size_bytes=size, stamps=stamps
    )


def graph_facts(model: ModelProto, path: Path) -> GraphFacts:
    """Return what the graph of a model in memory tells. `path` names the model in errors."""
    return _graph_facts(model, *_nodes_and_constants(model.graph, *model.functions), path)


def _graph_facts(model: ModelProto, nodes: list[NodeProto], tensors: dict[str, TensorProto], path: Path) -> GraphFacts:
    whole = inline_local_functions(model).graph if model.functions else model.graph
    inlined_nodes, inlined_tensors = _nodes_and_constants(whole)
    inlined_tensors |= tensors
    graph = GraphTracer(whole, inlined_tensors, path.parent)
    inputs = tuple(_input(value, graph, path) for value in model.graph.input if value.name not in tensors)
    outputs, metadata = graph.outputs(), {each.key: each.value for each in model.metadata_props}
    shapes = [[dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in model.graph.output]
    return GraphFacts(
        inputs=inputs,
        operators=Counter(node.op_type for node in nodes),
        scheme=scheme_of(nodes, tensors),
        quantized_share=quantized_share(inlined_nodes, inlined_tensors),
        per_channel=has_scales_per_channel(nodes, tensors),
        metadata=metadata,
        compiled_for=next((_text_attribute(node, "source") for node in nodes if node.op_type == "EPContext"), None),
        full_range_products=has_full_range_products(nodes, tensors, path.parent),
        outputs=outputs,
        output_sizes=tuple(math.prod(shape[1:] or shape) for shape in shapes if shape),
        class_names=class_names(metadata, outputs.values()),
        preprocess=metadata.get(PREPROCESS) or ultralytics_preprocessing(metadata),
        reference_preprocess=metadata.get(REFERENCE_PREPROCESS),
    )


def _read(path: Path) -> bytes:
    if path.is_dir():
        found = ", ".join(sorted(file.name for file in path.glob("*.onnx"))) or "it holds none"
        raise EvalError(f"{path} is a folder. Name an .onnx file in it ({found}).")
    try:
        with path.open("rb") as file:
            refuse_lfs_pointer(file.read(64), path)
        return path.read_bytes()
    except OSError as error:
        raise EvalError(f"Cannot read the model {path}: {error.strerror}. Give the path of an .onnx file.") from None


def refuse_lfs_pointer(start: bytes, path: Path) -> None:
    """Raise if a file that starts with these bytes is only Git LFS's stand-in for a model."""
    if start.startswith(b"version https://git-lfs"):
        raise EvalError(f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.")


def _parse(content: bytes, path: Path) -> ModelProto:
    try:
        model: ModelProto = parse_ort_format(content) if is_ort_format(content) else ModelProto.FromString(content)
    except DecodeError:
        model = ModelProto()
    # The operator sets are stored after the graph, so a file that is cut just there still parses.
    if not (model.graph.output and model.opset_import):
        raise EvalError(
            f"{path} is not an ONNX model, or is cut short ({len(content):,} bytes). Copy or export it again. "
            "A PyTorch or Hugging Face model is converted by the workflow that `olive-image-eval init` writes."
        )
    return model


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _nodes_and_constants(
    graph: GraphProto, *functions: FunctionProto
) -> tuple[list[NodeProto], dict[str, TensorProto]]:
    graphs = list(_graphs(graph))
    holders: list[GraphProto | FunctionProto] = [*graphs, *functions]
    nodes = [node for holder in holders for node in holder.node]
    constants = {tensor.name: tensor for each in graphs for tensor in each.initializer}
    for node in (node for node in nodes if node.op_type == "Constant"):
        constants.update((node.output[0], attribute.t) for attribute in node.attribute if attribute.HasField("t"))
    return nodes, constants


def _companions(path: Path, contexts: list[NodeProto], tensors: dict[str, TensorProto]) -> list[Path]:
    needed: dict[Path, int] = {}
    for location, end in (*_weight_extents(tensors), *((name, 1) for name in _compiled_binaries(contexts))):
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise EvalError(
                f"{path} refers to {location}, outside its folder. Save it again with its weights beside it."
            )
        needed[path.parent / location] = max(end, needed.get(path.parent / location, 0))
    for file, size in needed.items():
        try:
            with file.open("rb") as opened:
                refuse_lfs_pointer(opened.read(64), file)
        except OSError as error:
            raise EvalError(f"{path} needs {file}: {error.strerror}. Copy it along with the model.") from None
        if file.stat().st_size < size:
            raise EvalError(f"{file} is cut short: {path.name} reads {size:,} bytes of it. Copy or export both again.")
    # OpenVINO's compiled form is a pair, of which the model names only the first.
    weights = [file.with_suffix(".bin") for file in needed if file.suffix == ".xml"]
    return [*needed, *(file for file in weights if file.is_file())]


def _weight_extents(tensors: dict[str, TensorProto]) -> Iterator[tuple[str, int]]:
    for stored in map(ExternalDataInfo, filter(uses_external_data, tensors.values())):
        yield stored.location, (stored.offset or 0) + (stored.length or 0)


def _text_attribute(node: NodeProto, name: str) -> str:
    return next((attribute.s.decode(errors="replace") for attribute in node.attribute if attribute.name == name), "")


def _compiled_binaries(contexts: list[NodeProto]) -> Iterator[str]:
    for node in contexts:
        external = any(attribute.name == "embed_mode" and attribute.i == 0 for attribute in node.attribute)
        if external and (location := _text_attribute(node, "ep_cache_context")):
            yield location


def _input(value: ValueInfoProto, graph: GraphTracer, path: Path) -> ModelInput:
    tensor = value.type.tensor_type
    kind = TensorProto.DataType.Name(tensor.elem_type).lower()
    if not re.fullmatch(r"float|float16|double|bool|u?int(8|16|32|64)", kind):
        cause = ", and models that decode image files themselves are not supported" if kind == "string" else ""
        raise EvalError(
            f"The input {value.name!r} of {path} has the type {kind}{cause}. Export it to take float32 pixels."
        )
    # Some converters write a free size as -1.
    shape = tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in tensor.shape.dim)
    return ModelInput(
        value.name,
        "float32" if kind == "float" else kind,
        shape if tensor.HasField("shape") else None,
        graph.input_scale(value.name) if "int" in kind else None,
        graph.input_factor(value.name),
        graph.input_reshape(value.name),
    )


def _constant(array: NDArray[Any], wanted: ModelInput, path: Path) -> NDArray[Any]:
    is_exact = array.dtype.kind in "fiub" and ("int" not in wanted.dtype or are_integers([array], wanted.dtype))
    if not (is_exact and wanted.takes(array.shape)):
        raise EvalError(
            f"--constant-inputs: {wanted.name!r} is {array.dtype} of shape {array.shape}, but {path} takes "
            f"{wanted.dtype} of shape {wanted.shape}. Save the array in that form."
        )
    return array.astype(wanted.dtype, order="C")
