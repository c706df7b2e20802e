"""Reads a folder of raw outputs: `Result_N/NAME.raw` as qnn-net-run writes them, or one file for each input."""

import hashlib
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Placement, PreprocessFacts
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.base import UNOBSERVED, Identity, ImageBatch, ImageSet, Model, join_batches
from olive_image_eval.runners.precomputed.manifest import INPUTS, MANIFEST, KitModel, Manifest, is_kit, manifest_in
from olive_image_eval.runners.precomputed.outputs import PrecomputedOutputs, known_and_wanted, require_numbers

_SUFFIXES = (".raw", ".bin", ".npy")
_FLOATS = "Write float32 (for qnn-net-run, leave out --use_native_output_files), or .npy files of any type."

Files = dict[str, dict[str, Path]]
"""By the name of an input's file or folder, without its suffix: the file of each output."""


def is_raw_folder(path: Path) -> bool:
    """Return whether a folder holds raw outputs. A model's folder and an output folder do not, whatever is in them."""
    is_other = any(next(path.glob(pattern), None) for pattern in ("*.onnx", "*.parquet", "report.json", ".previous"))
    return path.is_dir() and not is_other and (is_kit(path) or bool(_files(path)))


@dataclass(frozen=True)
class RawFolder(Model):
    """A folder of output files. They are read once the run's images tell which image each file belongs to."""

    path: Path
    files: Files
    manifest: Manifest | None

    needs_pixels = False

    @property
    def identity(self) -> Identity:
        return Identity(str(self.path), "")

    @property
    def recorded_placement(self) -> Placement:
        return UNOBSERVED

    @property
    def recorded_preprocessing(self) -> PreprocessFacts | None:
        return self.manifest.feeding.preprocess if self.manifest else None

    def lent_options(self, options: MeasureOptions, *, is_first: bool) -> dict[str, Any]:
        return self.manifest.feeding.lent_options(options, is_first=is_first) if self.manifest else {}

    def for_images(self, images: ImageSet, options: MeasureOptions) -> PrecomputedOutputs:
        return self._outputs(*known_and_wanted(images, options)).for_images(images, options)

    def open(self, example: ImageBatch) -> PrecomputedOutputs:
        return self._outputs(example.ids, example.ids)

    def _outputs(self, known: Collection[str], wanted: Sequence[str]) -> PrecomputedOutputs:
        manifest, by_name = self.manifest, _by_image_name(self.files, known)
        # With a manifest, plain numbers are those of the kit's inputs.
        is_named = by_name is not None and not (manifest and all(map(str.isdecimal, self.files)))
        order = [image.id for image in manifest.images] if manifest else wanted
        ids = by_name if by_name and is_named else self._by_number(order)
        digest, arrays = hashlib.sha256(), {}
        for name in next(iter(self.files.values())):
            arrays[name] = self._stacked(name)
            for row in arrays[name]:
                digest.update(row.tobytes())
        outputs = PrecomputedOutputs(Identity(str(self.path), digest.hexdigest()), ids, arrays)
        if manifest is None:
            assumed = codes.OUTPUTS_MATCHED_BY_ORDER(
                f"The folder of outputs has no {MANIFEST}, so its files were taken to be in the order that a kit of "
                "these images would have."
            )
            return outputs if is_named else replace(outputs, findings=(assumed,))
        hashes = {image.id: image.sha256 for image in manifest.images}
        return replace(
            outputs,
            arrays=self._as_the_model_names_them(arrays, manifest.model),
            image_hashes=[hashes.get(image, "") for image in ids],
            model=manifest.model,
            feeding=manifest.feeding,
        )

    def _by_number(self, order: Sequence[str]) -> list[str]:
        numbers = [re.findall(r"[0-9]+", name) for name in self.files]
        if odd := [name for name, found in zip(self.files, numbers, strict=True) if len(found) != 1]:
            raise EvalError(
                f"{self.path} holds {odd[0]!r}, which names no input. Name each output by its image's id "
                f"({order[0]}.raw) or by the number of its input in the kit (0.raw, Result_0/)."
            )
        places = [int(found[0]) for found in numbers]
        if max(places) >= len(order) or (self.manifest is None and len(places) != len(order)):
            inputs = "the kit has" if self.manifest else f"no {MANIFEST} is with it, and this run has"
            raise EvalError(
                f"{self.path} has {len(places):,} outputs, numbered up to {max(places)}, but {inputs} {len(order):,} "
                f"images. Give one output for each, counted from 0, and the {MANIFEST} of the kit that was run."
            )
        return [order[place] for place in places]

    def _stacked(self, name: str) -> NDArray[Any]:
        rows = []
        for key, files in self.files.items():
            if name not in files:
                raise EvalError(f"{self.path / key} lacks the output {name!r}. Run or copy it again.")
            rows.append(_read(files[name]))
            # An .npy file states its shape, which may differ between images. A raw file of another size is cut short.
            if rows[-1].shape != rows[0].shape and (
                files[name].suffix.lower() != ".npy" or rows[-1].ndim != rows[0].ndim
            ):
                raise EvalError(
                    f"{files[name]} holds {rows[-1].size:,} numbers, and others {rows[0].size:,}. Run or copy it again."
                )
        return join_batches([row[None] for row in rows], rows[0].shape)

    def _as_the_model_names_them(self, arrays: dict[str, NDArray[Any]], model: KitModel) -> dict[str, NDArray[Any]]:
        """Rename the arrays to the model's outputs, in whose names converters replace the punctuation."""
        declared = {re.sub(r"[\W_]", "", each.described.name): each.described for each in model.outputs}
        only = next(iter(declared.values())) if len(declared) == len(arrays) == 1 else None
        named = {}
        for name, array in arrays.items():
            output = only or declared.get(re.sub(r"[\W_]", "", name))
            shape = output.shape if output and array.dtype != object else None
            if output and shape is not None and array[0].size != math.prod(shape):
                raise EvalError(
                    f"The files in {self.path} hold {array[0].size:,} numbers each, but {output.name!r} of the kit's "
                    f"model has {math.prod(shape):,} for an image. Give one output for each input. {_FLOATS}"
                )
            is_flat = shape is not None and array.ndim == 2
            named[output.name if output else name] = array.reshape(len(array), *shape or ()) if is_flat else array
        return named


def open_raw_folder(path: Path) -> RawFolder:
    """List the files of a folder of raw outputs, and find the manifest of their kit."""
    path = path.absolute()
    if is_kit(path) or (path.name == INPUTS and is_kit(path.parent)):
        raise EvalError(
            f"{path} is a kit's inputs, not a model's outputs. Run a model on the kit, and give the .npz file or the "
            "separate folder that holds its outputs."
        )
    # qnn-net-run writes to output/ in the folder where it runs, which is the kit.
    return RawFolder(path, _files(path), manifest_in(path) or manifest_in(path.parent))


def _files(folder: Path) -> Files:
    files: Files = {}
    for file in sorted(folder.rglob("*")):
        inside = file.relative_to(folder)
        if file.suffix.lower() in _SUFFIXES and not any(part.startswith((".", "__MACOSX")) for part in inside.parts):
            first, *rest = inside.with_suffix("").parts
            is_result = rest and re.fullmatch(r"Result_[0-9]+", first)
            key, output = (first, "/".join(rest)) if is_result else ("/".join((first, *rest)), "output")
            if files.setdefault(key, {}).setdefault(output, file) != file:
                raise EvalError(f"{file} and {files[key][output].name} are for the same input. Keep one.")
    return files


def _by_image_name(files: Files, known: Collection[str]) -> list[str] | None:
    """Return the files' image ids if every file is named after an image, with or without that image's suffix."""
    stems = {image.removesuffix(PurePosixPath(image).suffix): image for image in known}
    by_name = (stems if len(stems) == len(known) else {}) | {image: image for image in known}
    return [by_name[name] for name in files] if all(name in by_name for name in files) else None


def _read(file: Path) -> NDArray[Any]:
    try:
        if file.suffix.lower() == ".npy":
            return require_numbers(np.asarray(np.load(file)), file)
        content = file.read_bytes()
    except (OSError, ValueError, EOFError) as error:
        raise EvalError(f"Cannot read {file}: {error}. Run or copy it again.") from None
    if file.stem.endswith("_native") or len(content) % 4 or not content:
        raise EvalError(f"{file} does not hold float32 numbers, or is cut short. {_FLOATS}")
    return np.frombuffer(content, "<f4")
