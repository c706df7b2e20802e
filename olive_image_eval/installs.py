"""What an install may lack, and the line that adds it."""

from collections.abc import Iterator
from contextlib import contextmanager

from olive_image_eval.errors import EvalError

MAIN = "olive-image-eval"
SLIM = "olive-image-eval-slim"
EXTRAS = {
    "olive": ("olive", "onnxscript", "safetensors", "sentencepiece", "timm", "torch", "torchvision", "transformers"),
    "datasets": ("datasets", "sklearn"),
    "heic": ("pillow_heif",),
    "litert": ("ai_edge_litert",),
    "mlflow": ("mlflow",),
    "opencv": ("cv2",),
    "ray": ("ray",),
}
"""The extras of the slim distribution, with the modules that they bring. The main one has only some of them."""


@contextmanager
def needing(what: str) -> Iterator[None]:
    """Turn the failed import of an optional module into an `EvalError` that names the install line.

    `what` is the feature as the user knows it: `with needing("--ray"): import ray`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extra = next((name for name, modules in EXTRAS.items() if module in modules), None)
        if extra is None:
            raise
        raise EvalError(f"{what} needs {module}, which is not installed. Run `{install_line(extra)}`.") from None


def install_line(extra: str) -> str:
    """The command that adds an extra. pip reads it from the installed distribution, wherever that came from."""
    import importlib.metadata

    slim = any(importlib.metadata.distributions(name=SLIM))
    return f'pip install "{SLIM if slim else MAIN}[{extra}]"'
