"""The surgeon `NameNodes`, for Olive's pass `GraphSurgeries`. Olive registers a surgeon when its class is defined."""

from olive.passes.onnx.graph_surgeries import ProtoSurgeon
from onnx import ModelProto


class NameNodes(ProtoSurgeon):  # type: ignore[misc]
    """Names the nodes that have no name, so that `nodes_to_exclude` can keep them in float."""

    def __call__(self, model: ModelProto) -> ModelProto:
        # That module loads ONNX Runtime's quantizer, which a workflow without this surgeon may not need.
        from olive_image_eval.diagnose.preparation import name_nodes

        return name_nodes(model)
