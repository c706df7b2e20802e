"""What a device kit says of itself in manifest.json, and what its run.py adds to the outputs.

Kits and outputs travel between machines and releases: add fields with defaults, and never rename or remove one.
"""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, Output, Placement, PreprocessFacts, Timing
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.scales import Scale

MANIFEST = "manifest.json"
INPUTS = "inputs"
FORMAT = 1


class KitInput(Facts):
    """One input of the kit's model, and the form of its raw files."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    """The shape of one file, which is little-endian and in C order. It has no batch axis."""
    scale: Scale | None = None
    """What its integers stand for."""
    constant: str | None = None
    """The file, where it is the same for every image."""


class KitImage(Facts):
    """One image of a kit, and the raw files that were made of it."""

    id: str
    sha256: str
    """The hash of the image's content, before preprocessing."""
    files: dict[str, str]
    """The SHA-256 of each file, in the order of the inputs that are not constant."""
    shapes: list[tuple[int, ...]] | None = None
    """The shape of each file, if those are not the shapes of the kit's inputs."""


class KitOutput(Facts):
    """What the graph says of an output. run.py cannot read graphs."""

    described: Output
    """It has no shape if the model could not run on the exporting machine."""
    is_maximum: bool = False
    scale: Scale | None = None
    map_keys: tuple[str | int, ...] | None = None


class KitModel(Facts):
    """The model that a kit was exported for, or that its run.py ran."""

    name: str
    sha256: str
    """The hash of the file and its companions, in order."""
    companions: list[str] = []
    size_bytes: int | None = None
    quantized: bool = False
    class_names: tuple[str, ...] | None = None
    outputs: list[KitOutput] = []
    metadata: dict[str, str] = {}
    """Its `metadata_props`, which may name its classes and its decoder."""


class Feeding(Facts):
    """How the images became the kit's tensors."""

    preprocess: PreprocessFacts
    seed: int | None = None
    """It is set if the preprocessing is random."""
    options: dict[str, Any] = {}
    """The options of `export` that differ from their defaults."""
    float_factor: float | None = 1.0
    integers_fed: tuple[Scale, str] | None = None

    def lent_options(self, today: MeasureOptions, *, is_first: bool) -> dict[str, Any]:
        """Return the kit's preprocessing options that today's run does not set, unless they are the reference's own."""
        names = {"preprocess", "ignore_exif", *(() if self.seed is None else ("seed",))} - today.model_fields_set
        is_apart = is_first and today.reference_preprocess is not None
        return {} if is_apart else {name: value for name, value in self.options.items() if name in names}


class Manifest(Facts):
    """The content of a kit's manifest.json."""

    format: int
    model: KitModel
    feeding: Feeding
    inputs: list[KitInput]
    batched: bool = True
    """The model's inputs have a batch axis."""
    images: list[KitImage]


class DeviceRun(Facts):
    """The array `run` of an .npz that run.py wrote, as JSON."""

    format: int
    model: KitModel
    feeding: Feeding
    arrays: dict[str, str]
    """The name of the model's output that each array holds. An output whose shape differs between images is stored
    flat, and the array `KEY_shapes` has a row with each image's shape."""
    batch_size: int
    placement: Placement
    timing: Timing | None = None


def read_manifest(file: Path) -> Manifest:
    """Read a kit's manifest.json, and raise if it is damaged or from a later release."""
    try:
        manifest = Manifest.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, ValidationError):
        raise EvalError(f"{file} is not the manifest of a kit, or is damaged. Copy it from the kit again.") from None
    require_known_format(manifest.format, file)
    return manifest


def manifest_in(folder: Path) -> Manifest | None:
    """Return the kit's manifest in a folder, or None if it has none or only another tool's manifest.json."""
    file = folder / MANIFEST
    return read_manifest(file) if file.is_file() and (b'"feeding"' in file.read_bytes() or is_kit(folder)) else None


def is_kit(folder: Path) -> bool:
    """Return whether `export` wrote this folder."""
    return all((folder / name).exists() for name in (MANIFEST, "input_list.txt", "run.py"))


def require_known_format(number: int, file: Path) -> None:
    """Raise if a kit or its outputs have a format that only a later release reads."""
    if number > FORMAT:
        raise EvalError(f"{file} is from a later olive-image-eval. Upgrade to read it.")
