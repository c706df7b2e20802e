"""Turns a call into a step that can be applied. Keys, batches and seeds are handled here for all ops."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from olive_image_eval.errors import EvalError, InvalidImageError, suggest
from olive_image_eval.preprocess.binding import bind
from olive_image_eval.preprocess.geometry import Geometry, Size
from olive_image_eval.preprocess.grammar import Call
from olive_image_eval.preprocess.ops.entries import Sample
from olive_image_eval.preprocess.picture import Resized, as_array, size_of
from olive_image_eval.preprocess.presets import PRESETS
from olive_image_eval.preprocess.registry import OPS, Op

_KEYS = ("data_key", "key", "inkey", "outkey")


@dataclass(frozen=True)
class Step:
    """One op with its checked arguments, and the entries of the sample that it reads and writes."""

    call: Call
    op: Op
    arguments: dict[str, Any]
    """The op's checked arguments by name, without its keys and its seed."""
    function: Callable[..., Any]
    is_random: bool
    inkey: str
    outkey: str
    seed: int | None
    """Replaces the run's seed for this op."""

    def apply(self, sample: Sample, rng: "np.random.Generator | None") -> Sample:
        """Return a new sample with the op applied. Only a random op needs `rng`."""

        def function(value: Any) -> Any:
            result = self.function(value, rng=rng) if self.is_random else self.function(value)
            if result is None:
                raise EvalError("it returned nothing. An op must return its result.")
            return result

        try:
            if self.op.takes == "sample":
                return dict(function(self._for_op(with_arrays(sample))))
            return {**sample, self.outkey: self._apply_to_entry(function, sample[self.inkey])}
        except InvalidImageError:
            raise
        except EvalError as error:
            raise self.call.fault(str(error)) from None
        except KeyError as error:
            if self.op.takes != "sample" and self.inkey in sample:
                raise
            raise self.call.fault(f"the sample has no entry {error}, only {', '.join(map(repr, sample))}.") from error

    def follow(self, geometry: Geometry | None, sample: Sample) -> Geometry | None:
        """Return the geometry of the entry `image`, given the geometry before this step and the sample after it."""
        size = size_in(sample)
        if geometry is None or size is None:
            return size and Geometry(size, size)
        is_of_image = (self.inkey, self.outkey) == ("image", "image")
        if self.op.effect and is_of_image:
            return self.op.effect(geometry, size, self.arguments)
        is_replaced = self.outkey == "image" and (self.op.moves_at_random or not is_of_image)
        if is_replaced or size != geometry.size:
            return replace(geometry, size=size, lost_at=geometry.lost_at or self.call.name)
        return geometry

    def _apply_to_entry(self, function: Callable[[Any], Any], value: Any) -> Any:
        if self.op.takes == "file" or (self.op.takes == "picture" and isinstance(value, Image.Image | Resized)):
            return function(value)
        if isinstance(value, bytes | bytearray):
            raise EvalError(f"{self.inkey!r} is still an encoded file. Start the op string with decode.")
        images = self._for_op(as_array(value))
        if images.ndim < 3 or not images.size or images.dtype.kind not in "iuf":
            raise EvalError(
                f"{self.inkey!r} holds {images.dtype} of shape {images.shape}. An image op needs numbers of rank 3 or "
                "more, ending in height x width x channels."
            )
        if images.ndim == 3 or self.op.takes == "images":
            return function(images)
        results = np.stack([as_array(function(image)) for image in images.reshape(-1, *images.shape[-3:])])
        return results.reshape(*images.shape[:-3], *results.shape[1:])

    def _for_op(self, value: Any) -> Any:
        """Return a value with its arrays copied if the op is the user's, because that may change them in place."""
        if self.op.built_in:
            return value
        if isinstance(value, dict):
            return {key: self._for_op(item) for key, item in value.items()}
        return value.copy() if isinstance(value, np.ndarray) else value


def size_in(sample: Sample) -> Size | None:
    """Return the size of a sample's entry `image`, or None while that is no single picture."""
    image = sample.get("image")
    return size_of(image) if isinstance(image, Image.Image | Resized) or getattr(image, "ndim", 0) == 3 else None  # type: ignore[arg-type]


def with_arrays(sample: Sample) -> Sample:
    """Return the sample with every image as an array."""
    return {
        key: as_array(value) if isinstance(value, Image.Image | Resized) else value for key, value in sample.items()
    }


def build_step(call: Call) -> Step:
    """Look up a call's op, check its arguments, and return the step."""
    if call.name not in OPS:
        hint = suggest(call.name, [*OPS, *PRESETS]) or f" The presets are {', '.join(PRESETS)}."
        raise call.fault(f"there is no such op, preset or model folder.{hint}")
    op = OPS[call.name]
    own = dict(call.kwargs)
    inkey, outkey = ("", "") if op.takes == "sample" else _pop_keys(own, call)
    seed = None if "seed" in inspect.signature(op.factory).parameters else own.pop("seed", None)
    bound = bind(op.factory, replace(call, kwargs=own))
    try:
        function = op.factory(*bound.args, **bound.kwargs)
    except EvalError as error:
        raise call.fault(str(error)) from None
    if not callable(function):
        raise call.fault("the registered function must take the op's arguments, and return the function to apply.")
    is_random = "rng" in inspect.signature(function).parameters
    if seed is not None and not (is_random and isinstance(seed, int) and seed >= 0):
        raise call.fault("only a random op takes a seed, which is a whole number from 0.")
    return Step(call, op, dict(bound.arguments), function, is_random, inkey, outkey, seed)


def _pop_keys(kwargs: dict[str, Any], call: Call) -> tuple[str, str]:
    data_key, key, inkey, outkey = keys = [kwargs.pop(name, None) for name in _KEYS]
    if not all(name is None or isinstance(name, str) for name in keys):
        raise call.fault("a key must be quoted text.")
    return data_key or key or inkey or "image", data_key or key or outkey or "image"
