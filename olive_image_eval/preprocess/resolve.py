"""Turns the value of `--preprocess` into one op string, and records where that string came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from olive_image_eval.errors import EvalError, InvalidImageError
from olive_image_eval.facts import PreprocessFacts
from olive_image_eval.findings import Finding
from olive_image_eval.preprocess.chain import without_labels
from olive_image_eval.preprocess.grammar import Call, parse, unparse
from olive_image_eval.preprocess.model_config import read_model_config
from olive_image_eval.preprocess.model_config.files import names_a_model
from olive_image_eval.preprocess.presets import PRESETS, Expansion, expand
from olive_image_eval.preprocess.registry import OPS
from olive_image_eval.preprocess.step import Step, build_step

_PROBE_SIZES = ((640, 800), (900, 700))


@dataclass(frozen=True)
class Preprocessing:
    """A value of `--preprocess`, expanded into ops and checked."""

    facts: PreprocessFacts
    is_random: bool
    class_names: list[str] | None
    """The class names in the model's configuration, in the order of its outputs."""
    calls: tuple[Call, ...]
    configured_by: str | None
    """The Hub id or model folder whose configuration it comes from, if it does."""
    findings: tuple[Finding, ...]
    """Warnings about options that were given but have no effect."""

    @property
    def turns_upright(self) -> bool:
        """Whether it turns a photo by its EXIF orientation."""
        settings = next((call.kwargs for call in self.calls if call.name == "decode"), {})
        exif = settings.get("exif")
        return settings.get("backend", "tensorflow") != "tensorflow" if exif is None else bool(exif)


def resolve_preprocessing(spec: str, *, ignore_exif: bool = False) -> Preprocessing:
    """Expand a preset, an op string, a Hub model id or a model folder into ops."""
    text = str(spec).strip()
    class_names = configured_by = None
    if text not in PRESETS and text not in OPS and names_a_model(text):
        try:
            config = read_model_config(text)
        except EvalError as error:
            raise EvalError(f"--preprocess: {error}") from None
        expansion, origin, class_names = Expansion(config.calls), config.origin, config.class_names
        configured_by = text
    else:
        written = parse(text)
        expansion = expand(written)
        origin = (
            f"the preset {written[0]}" if len(written) == 1 and written[0].name in PRESETS else "the op string given"
        )
    calls = tuple(map(_ignoring_exif, expansion.calls) if ignore_exif else expansion.calls)
    steps = [build_step(call) for call in calls]
    facts = PreprocessFacts(
        ops=unparse(calls),
        origin=origin,
        fingerprint=_fingerprint(steps),
        custom_ops=not all(step.op.built_in for step in steps),
    )
    is_random = any(step.is_random for step in steps)
    return Preprocessing(facts, is_random, class_names, calls, configured_by, tuple(expansion.findings))


def input_shapes(preprocessing: Preprocessing) -> list[tuple[int, ...]]:
    """Return the different shapes that the model's first input has for a blank landscape and a blank portrait."""
    chain = without_labels(preprocessing.calls, seed=0)
    # `decode` may ask for alpha. A string without it can only be meant for stored RGB pixels.
    channels = 4 if any(call.name.startswith("decode") for call in preprocessing.calls) else 3
    try:
        shapes = [chain.inputs_for(np.zeros((*size, channels), np.uint8))[0].shape for size in _PROBE_SIZES]
    except InvalidImageError as error:
        raise EvalError(f"--preprocess fails on an ordinary picture: {error}.") from None
    return list(dict.fromkeys(shapes))


def input_shape(preprocessing: Preprocessing, *, may_vary: bool = False) -> tuple[int, int, int]:
    """Return the height, width and channels of the model's first input. With `may_vary` they are only an example."""
    shape, *others = shapes = input_shapes(preprocessing)
    if (others and not may_vary) or len(shape) != 3:
        raise EvalError(
            f"--preprocess must give every image one height, width and number of channels, but gave "
            f"{' and '.join(map(str, sorted(shapes)))}. Add resize(size) or central_crop(size)."
        )
    return shape[0], shape[1], shape[2]


def _fingerprint(steps: Sequence[Step]) -> str:
    """Return a hash of the op string and of the files that it reads, for the prediction cache."""
    digest = hashlib.sha256()
    for step in steps:
        files = [value for value in step.arguments.values() if isinstance(value, Path) and value.is_file()]
        for part in (str(step.call).encode(), *map(Path.read_bytes, files)):
            digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def _ignoring_exif(call: Call) -> Call:
    may_turn = call.name == "decode" and call.kwargs.keys() & {"backend", "exif"}
    return replace(call, kwargs={**call.kwargs, "exif": False}) if may_turn else call
