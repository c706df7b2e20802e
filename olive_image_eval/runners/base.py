"""What every kind of model provides. A runner knows nothing of labels, classes or tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from olive_image_eval.facts import Output, Placement, Timing
from olive_image_eval.findings import Finding
from olive_image_eval.runners.scales import Scale

Tensors = list[NDArray[Any]]
"""One preprocessed image: an array for each input of the model, pictures as height x width x channels."""

UNOBSERVED = Placement(provider="elsewhere", device="unknown", nodes={}, observed=False)


@dataclass(frozen=True)
class Batch:
    """Any number of images. A runner cuts them into the batches that its model takes."""

    ids: Sequence[str]
    hashes: Sequence[bytes]
    """Of each image's content, before preprocessing."""
    tensors: Sequence[Tensors]
    preprocess: Callable[[NDArray[Any]], Tensors] | None = None
    """In the example that opens a model: what made the tensors, for a runner that must know all that it can give."""


@dataclass(frozen=True)
class Identity:
    """What is known of a model before it runs."""

    path: str
    sha256: str
    """Empty where nothing can identify the model, as for a callable."""
    size_bytes: int | None = None
    quantized: bool = False
    cacheable: bool = False
    """The hash covers all that decides its answers, and computing them is slower than looking them up."""
    quantized_share: float | None = None


@dataclass(frozen=True)
class Opened:
    """What is known of a model only once it is open, on the machine that runs it."""

    outputs: tuple[Output, ...]
    batch_size: int = 1
    placement: Placement = field(default_factory=lambda: UNOBSERVED)
    class_names: tuple[str, ...] | None = None
    """Those that the model carries itself, in the order of its outputs."""
    timing: Timing | None = None
    """Latencies that were measured elsewhere."""
    findings: tuple[Finding, ...] = ()
    needs_pixels: bool = True
    """False where it looks its answers up, so that its batches may come without tensors."""
    float_factor: float | None = 1.0
    """By what it first multiplies its input, as far as is known. None where that input is integers."""
    integers_fed: tuple[Scale, str] | None = None
    """The scale and type of a quantized input, where the preprocessing gives its very integers."""


class Runner(Protocol):
    @property
    def opened(self) -> Opened: ...

    def run(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """The named outputs, each shaped (images, *Output.shape). Several threads may call it at once."""


class Model(Protocol):
    """A model that is not open yet. It can be pickled, so that a Ray worker can open it."""

    @property
    def identity(self) -> Identity: ...

    def open(self, example: Batch) -> Runner:
        """`example` holds the first few valid images of the run."""
