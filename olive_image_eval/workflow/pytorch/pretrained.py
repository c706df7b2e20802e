"""Models from the Hub or a folder that Olive's `HfModel` would not load, or would export with the wrong output."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from olive_image_eval.errors import EvalError
from olive_image_eval.hub import require_access
from olive_image_eval.preprocess.model_config.files import locate_model, split_revision


def load_timm(model: str, revision: str | None = None, *, features: bool = False) -> Any:
    """Load a timm model with the arguments that it was saved with. With `features`, its classifier is removed."""
    import timm

    model, revision = _readable(model, revision)
    source = f"local-dir:{model}" if Path(model).is_dir() else f"hf-hub:{model}" + (f"@{revision}" if revision else "")
    network = timm.create_model(source, pretrained=True)
    if features:
        network.reset_classifier(0)
    return network.eval()


def load_encoder(model: str, revision: str | None = None) -> Any:
    """Load the image side of a transformers model, as a module that turns `pixel_values` into an embedding."""
    import transformers

    model, revision = _readable(model, revision)
    saved_as = (transformers.AutoConfig.from_pretrained(model, revision=revision).architectures or [""])[0]
    # AutoModel would leave out the projection, or look for a text side that was not saved.
    is_tower = saved_as.endswith(("VisionModel", "WithProjection"))
    kind = getattr(transformers, saved_as) if is_tower else transformers.AutoModel
    network, missing = _load(kind, model, revision)
    _refuse_invented(model, [name for name in missing if not name.startswith("pooler.")])
    return _Encoder(network, has_pooler=not missing).eval()


def load_with_head(model: str, outputs: Sequence[str], revision: str | None = None) -> Any:
    """Load a detector or segmenter of transformers, as a module that turns `pixel_values` into the outputs named."""
    import transformers

    model, revision = _readable(model, revision)
    try:
        kind = getattr(transformers, transformers.AutoConfig.from_pretrained(model, revision=revision).architectures[0])
    except (ValueError, AttributeError) as error:
        raise EvalError(
            f"transformers cannot load the architecture of {model}: {error!s:.200} Export the model to ONNX "
            "yourself, and give that file."
        ) from error
    network, missing = _load(kind, model, revision)
    _refuse_invented(model, [name for name in missing if not name.endswith("num_batches_tracked")])
    for name, module in list(network.named_modules()):
        if type(module).__name__.endswith("FrozenBatchNorm2d"):
            # It would be exported as a Mul and an Add, which a quantizer rounds one by one. The exporter folds an
            # ordinary batch normalization into the convolution before it.
            ordinary = torch.nn.BatchNorm2d(len(module.weight))
            ordinary.load_state_dict(module.state_dict(), strict=False)
            network.set_submodule(name, ordinary)
    return _WithHead(network, outputs).eval()


def _load(kind: Any, model: str, revision: str | None) -> tuple[Any, list[str]]:
    """Return a transformers model in float32, and the names of the weights that its files lack."""
    # Fused attention exports with guards against masked rows, which an image has none of.
    network, loading = kind.from_pretrained(
        model, revision=revision, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    return network, sorted(loading["missing_keys"])


def _refuse_invented(model: str, missing: Sequence[str]) -> None:
    if missing:
        raise EvalError(
            f"{model} has no weights for {', '.join(missing[:3])}, which would be random. Give a checkpoint that holds "
            "all of the model's weights."
        )


def _readable(model: str, revision: str | None) -> tuple[str, str | None]:
    """Return the model's name and revision, after making sure that its folder exists or that the Hub allows it."""
    place = locate_model(model)
    if isinstance(place, Path):
        return str(place), None
    place = replace(place, revision=revision or place.revision)
    require_access(place)
    return split_revision(model)[0], place.revision


class _Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, *, has_pooler: bool) -> None:
        super().__init__()
        self.network = network
        self._pooled = ("image_embeds", "pooler_output") if has_pooler else ()

    def forward(self, pixel_values: Any) -> Any:
        """Return the pooled embedding if the model has one, else its class token, else all its tokens."""
        # CLIP and SigLIP have the first method, and SAM the second.
        methods = [getattr(self.network, name, None) for name in ("get_image_features", "get_image_embeddings")]
        output = next(filter(None, methods), self.network)(pixel_values=pixel_values)
        if isinstance(output, torch.Tensor):
            return output
        pooled = [output[name] for name in self._pooled if name in output]
        if pooled:
            return pooled[0].flatten(1)
        tokens = output["last_hidden_state"]
        has_class_token = hasattr(getattr(self.network, "embeddings", None), "cls_token")
        return tokens[:, 0] if has_class_token else tokens


class _WithHead(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, outputs: Sequence[str]) -> None:
        super().__init__()
        self.network = network
        self._outputs = outputs

    def forward(self, pixel_values: Any) -> Any:
        """Return the outputs that the task reads, without the hidden states that transformers adds to them."""
        output = self.network(pixel_values=pixel_values)
        if lacking := [name for name in self._outputs if name not in output]:
            raise EvalError(f"A {type(self.network).__name__} gives no {lacking[0]}. Give init an .onnx file of it.")
        return tuple(output[name] for name in self._outputs)
