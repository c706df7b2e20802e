"""Runs ONNX models on the inputs in this folder, and writes their outputs, timings and placement to .npz files.

    python run.py MODEL.onnx OUT.npz [--provider NAME]
    python run.py FLOAT.onnx INT8.onnx... DIR [--provider NAME]

The second form writes DIR/FLOAT.npz and DIR/INT8.npz, and times the models in turns, which gives a speed-up. Its first
model is the reference, unless it is quantized: its answers are computed on the CPU, and it is timed beside the others.

It needs only NumPy and ONNX Runtime. Judge the results with: olive-image-eval compare FLOAT.npz INT8.npz --data SRC
"""

# This file is copied into every kit, so it imports nothing of olive_image_eval.

from __future__ import annotations

import argparse
import copy
import hashlib
import importlib
import importlib.util
import json
import os
import platform
import re
import statistics
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

# ONNX Runtime sends the model's name and hashes to Microsoft, unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

import onnxruntime as ort

KIT = Path(__file__).resolve().parent
CPU = "CPUExecutionProvider"
ROUNDS = 6
TURN_MS = 40
# These two bound the stored timings of a model that takes microseconds.
MOST_RUNS_IN_A_TURN = 50
ENOUGH_RUNS_IN_A_ROUND = 500
SESSION_ENTRIES = {
    "session.record_ep_graph_assignment_info": "1",
    # Threads that spin on after a run would take the CPU from whichever model runs next.
    "session.force_spinning_stop": "1",
}


class Refusal(Exception):  # noqa: N818
    """An error that the user can cure. Its message says how."""


class NotPlaced(Refusal):
    """The provider took none of a model's nodes."""


class ChosenProvider:
    """The provider, device and settings that the flags ask for."""

    def __init__(self, given: argparse.Namespace) -> None:
        asked = short_name(given.provider)
        table = json.loads((KIT / "providers.json").read_text(encoding="utf-8"))
        self.row: dict[str, Any] = next(
            (row for row in table if asked in (short_name(row["name"]), *row["aliases"])), {}
        )
        self.name = self.row.get("name") or next(
            (each for each in ort.get_all_providers() if short_name(each) == asked), given.provider
        )
        self.options = {key: self._spelled(key, value) for key, value in given.provider_options}
        self.device = self._choose_device(given.device)
        # Qualcomm's libraries for x86 only simulate the NPU.
        self.simulated = (asked, self.device) == ("qnn", "npu") and platform.machine().lower() in ("x86_64", "amd64")
        if not (given.no_latency or self.simulated):
            self.options = self.row.get("timing_options", {}).get(self.device, {}) | self.options
        self.session_options = self.row.get("session_options", {}).get(self.device, {}) | dict(given.session_options)
        self.plugin_device = self._register(given.provider_library)

    def in_float32(self) -> ChosenProvider:
        """Return the same provider and device for a reference, without the options that lower the precision."""
        twin = copy.copy(self)
        twin.options = self.options | self.row.get("float_options", {}).get(self.device, {})
        return twin

    def _spelled(self, key: str, value: str) -> str:
        return str(value.lower() in ("1", "true")) if re.fullmatch(self.row.get("switches", ""), key) else value

    def _choose_device(self, asked: str | None) -> str:
        devices, option = self.row.get("devices", {}), self.row.get("device_option")
        if "backend_path" in self.options or option in self.options:
            raise Refusal("Choose the device with --device, so that the outputs can say where they were computed.")
        if asked and asked not in devices:
            raise Refusal(f"{self.name} cannot be asked for the {asked}. Drop --device, or choose another --provider.")
        device = asked or next(iter(devices), "unknown")
        if option:
            self.options[option] = devices[device]
        return device

    def _register(self, library: str | None) -> Any:
        """Register a plugin provider and return its device. Return None for a provider that is built into the wheel."""
        module = self.row.get("plugin_module")
        if not library and module and importlib.util.find_spec(module):
            library = importlib.import_module(module).get_library_path()
        if not library:
            if self.name not in ort.get_available_providers():
                cure = ", then ".join(self.row.get("install", [])) or self.row.get("source", "")
                raise Refusal(f"{self.name} is not installed, only {', '.join(ort.get_available_providers())}. {cure}")
            if self.row.get("nvidia"):
                ort.preload_dlls()
            return None
        ort.register_execution_provider_library(self.name, str(Path(library).resolve()))
        offered = [each for each in ort.get_ep_devices() if each.ep_name == self.name]
        matching = [each for each in offered if self.device in ("unknown", each.device.type.name.lower())]
        # QNN chooses its device by an option, and takes no node where that device is absent.
        if matching or (offered and short_name(self.name) == "qnn"):
            return (matching or offered)[0]
        raise Refusal(f"{self.name} finds no {self.device} on this machine. {self.row.get('needs', '')}")

    def open(self, model: Path, free_sizes: dict[str, int], threads: int) -> Any:
        """Create a session on the provider, with the named free dimensions fixed to the given sizes."""
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        for key, value in (self.session_options | SESSION_ENTRIES).items():
            if "." in key:
                options.add_session_config_entry(key, value)
            elif key.startswith("enable_") and hasattr(options, key):
                setattr(options, key, value.lower() in ("1", "true"))
            else:
                raise Refusal(f"--session-options: {key} is no configuration entry, such as session.x64quantprecision.")
        for name, size in free_sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        if self.plugin_device:
            options.add_provider_for_devices([self.plugin_device], self.options)
        providers = [(self.name, self.options), *filter(None, [self.row.get("helper")])]
        # Left to itself, ONNX Runtime answers a provider's failure by moving to the CPU.
        return ort.InferenceSession(
            str(model), options, None if self.plugin_device else providers, enable_fallback=False
        )

    def placement(self, session: Any) -> dict[str, Any]:
        """Return which provider ran how many nodes, and on what hardware. Refuse if ours took no node."""
        parts = session.get_provider_graph_assignment_info()
        assigned = [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]
        nodes = Counter(name for name, _ in assigned)
        if self.name != CPU and not nodes[self.name]:
            raise NotPlaced(
                f"{self.name} took no node, so the model would have run on the CPU. {self.row.get('needs', '')}"
            )
        described = self.plugin_device.device.metadata.get("Description") if self.plugin_device else None
        machine = f"{platform.system()} {platform.release()} {platform.machine()}"
        hardware = {
            "name": described,
            "machine": machine,
            "processor": platform.processor(),
            "onnxruntime": ort.__version__,
        }
        return {
            "provider": self.name,
            "device": self.device,
            "simulated": self.simulated,
            "nodes": nodes,
            "fallback_ops": Counter(op for name, op in assigned if name == CPU != self.name),
            "provider_options": self.options,
            "session_options": self.session_options,
            "hardware": {key: value for key, value in hardware.items() if value},
        }


class Inputs:
    """The kit's tensors, in the batches that the model takes."""

    def __init__(self, manifest: dict[str, Any], model: dict[str, Any], batch_size: int = 1) -> None:
        """`batch_size` is for a model that leaves its own free."""
        self.images, self._batched = manifest["images"], manifest["batched"]
        self._varying = [dict(each) for each in manifest["inputs"] if not each["constant"]]
        self._constants = {
            each["name"]: read_raw(each["constant"], each) for each in manifest["inputs"] if each["constant"]
        }
        if any(each["scale"] for each in self._varying) and model["sha256"] != manifest["model"]["sha256"]:
            raise Refusal(
                f"The kit's inputs are quantized for {manifest['model']['name']}, and serve no other model. Export a "
                "kit for this one. Models that are timed together must all take floats."
            )
        self.batch_size = batch_size if self._batched else 1
        self.sizes_vary = any(image.get("shapes") for image in self.images)

    def fit(self, every_input: list[Any]) -> dict[str, int]:
        """Adopt the model's input names and batch size, and return the free dimensions that have one size."""
        declared = [each for each in every_input if each.name not in self._constants]
        if len(declared) != len(self._varying):
            raise Refusal(
                f"The model has {len(declared)} inputs, and the kit {len(self._varying)}. Export a kit for it."
            )
        by_name = {each.name: each for each in declared}
        shapes = [
            (each.shape, self._constants[each.name].shape) for each in every_input if each.name in self._constants
        ]
        sizes = {dim: size for pair in shapes for dim, size in zip(*pair, strict=False) if isinstance(dim, str)}
        for place, (first, ours) in enumerate(zip(declared, self._varying, strict=True)):
            wanted = by_name.get(ours["name"], first)
            if self._batched and wanted.shape and isinstance(wanted.shape[0], int):
                self.batch_size = wanted.shape[0]
            axes = zip(*(self._shape(image, place) for image in self.images), strict=True)
            shape = [self.batch_size] * self._batched + [axis[0] if len(set(axis)) == 1 else None for axis in axes]
            ours["name"] = wanted.name
            pairs = list(zip(wanted.shape, shape, strict=False))
            kind = {"float32": "float", "float64": "double"}.get(ours["dtype"], ours["dtype"])
            if wanted.type != f"tensor({kind})" or any(isinstance(dim, int) and dim != size for dim, size in pairs):
                raise Refusal(
                    f"The model takes {wanted.type} {wanted.shape}, not the kit's {kind} {shape}. Export a kit for it."
                )
            sizes |= {dim: size for dim, size in pairs if isinstance(dim, str) and size}
        return sizes

    def feed(self, images: list[dict[str, Any]]) -> dict[str, Any]:
        """Return the model's inputs for these images. A batch that is too small is filled with its last image."""
        feed = dict(self._constants)
        for place, wanted in enumerate(self._varying):
            arrays = []
            for image in images:
                name, digest = list(image["files"].items())[place]
                arrays.append(read_raw(name, wanted | {"shape": self._shape(image, place)}, digest))
            arrays += arrays[-1:] * (self.batch_size - len(arrays))
            feed[wanted["name"]] = np.stack(arrays) if self._batched else arrays[0]
        return feed

    def first_batch(self) -> dict[str, Any]:
        """Return the inputs on which the model is timed."""
        return self.feed(self.images[: 1 if self.sizes_vary else self.batch_size])

    def _shape(self, image: dict[str, Any], place: int) -> list[int]:
        return list(image["shapes"][place] if image.get("shapes") else self._varying[place]["shape"])


def short_name(provider: str) -> str:
    """Return a provider's name as users type it: `QNNExecutionProvider` becomes `qnn`."""
    return provider.strip().lower().removesuffix("executionprovider")


def read_raw(name: str, form: dict[str, Any], sha256: str | None = None) -> Any:
    """Read one of the kit's raw files as an array of the type and shape in `form`, and check its hash if given."""
    content = (KIT / name).read_bytes()
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise Refusal(f"{KIT / name} is not the file that was exported. Copy the kit again.")
    return np.frombuffer(content, np.dtype(form["dtype"]).newbyteorder("<")).reshape(form["shape"])


def declared_inputs(model: Path, target: ChosenProvider) -> list[Any]:
    """Return the model's inputs. They are read on the CPU if possible, so that the device compiles only once."""
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    try:
        return list(ort.InferenceSession(str(model), options, [CPU]).get_inputs())
    except Exception:  # Whatever is wrong with the model itself, the target says it again.
        return list(target.open(model, {}, 1).get_inputs())


def describe_model(path: Path, content: bytes, exported: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest's description if this is the kit's own model, else what the file's bytes reveal."""
    digest, companions = hashlib.sha256(content), [path.parent / name for name in exported["companions"]]
    for companion in filter(Path.is_file, companions):
        digest.update(companion.read_bytes())
    if digest.hexdigest() == exported["sha256"]:
        return exported
    has_companions = b"\n\x08location" in content or b"ep_cache_context" in content
    return {
        "name": path.name,
        "sha256": hashlib.sha256(content).hexdigest(),
        "size_bytes": None if has_companions else len(content),
        "quantized": any(word in content for word in (b"uantizeLinear", b"QLinear", b"MatMulInteger", b"MatMulNBits")),
        "outputs": [each | {"scale": None} for each in exported["outputs"]],
    }


def as_rows(values: list[Any], counts: list[int], known: dict[str, Any], batch_size: int) -> list[Any]:
    """Convert an output to real numbers, and return an array for each image, or nothing if it has no such arrays.

    `values` are the output for each batch, and `counts` are the numbers of real images in those batches.
    """
    if known.get("map_keys"):
        values = [np.array([[row[key] for key in known["map_keys"]] for row in value], np.float32) for value in values]
    described = known.get("described", {})
    if not all(isinstance(value, np.ndarray) and value.dtype.kind in "fiub" for value in values):
        return []
    if described.get("dtype", "unknown") != "unknown" and described["shape"] is None:
        return []
    # All batches are asked, since a list of boxes looks like a batch of one image wherever it holds a single box.
    if any(value.shape[:1] != (batch_size,) for value in values):
        if batch_size > 1:
            return []
        values = [value[None] for value in values]
    rows = [row for value, count in zip(values, counts, strict=True) for row in value[:count]]
    if (scale := known.get("scale")) and rows[0].dtype.kind in "iu":
        zero, step = np.float32(scale["zero"]), np.float32(scale["step"])
        return [((row.ravel().astype(np.float32) - zero) * step).reshape(row.shape) for row in rows]
    return rows


def packed(key: str, rows: list[Any]) -> dict[str, Any]:
    """Return an output's arrays for the .npz file. Rows of several shapes are joined, with a table of those shapes."""
    if len({row.shape for row in rows}) == 1:
        return {key: np.stack(rows)}
    return {key: np.concatenate([row.ravel() for row in rows]), f"{key}_shapes": np.array([row.shape for row in rows])}


class LoadedModel:
    """A model on one provider, with the kit's inputs in the form that it takes."""

    def __init__(
        self, path: Path, manifest: dict[str, Any], target: ChosenProvider, threads: int, batch_size: int = 1
    ) -> None:
        content = path.read_bytes()
        self.path, self.target, self._manifest, self._threads = path, target, manifest, threads
        self.model = describe_model(path, content, manifest["model"])
        self._is_dynamic = b"DynamicQuantize" in content
        self.inputs = Inputs(manifest, self.model, batch_size)
        free_sizes, self._compiles = self.inputs.fit(declared_inputs(path, target)), target.row.get("compiles", True)
        self._free_sizes = free_sizes if self._compiles else {}  # Such a provider takes no node until they are fixed.
        self._startups: list[float] = []
        self._feed = self.inputs.first_batch()
        self._open()
        self.placement = target.placement(self._session)
        self.model = {"metadata": self._session.get_modelmeta().custom_metadata_map} | self.model

    def _open(self) -> None:
        self._session: Any = None  # Two sessions at once would double the memory.
        start = time.perf_counter()
        self._session = self.target.open(self.path, self._free_sizes, self._threads)
        self._startups.append((time.perf_counter() - start) * 1000)

    def score(self, asked: str | None) -> dict[str, list[Any]]:
        """Run the model on all images, and return each one's outputs by name, or only the output `asked` for."""
        images, names = self.inputs.images, [each.name for each in self._session.get_outputs()]
        values: dict[str, list[Any]] = {name: [] for name in names if asked in (None, name)}
        if not values:
            raise Refusal(f"--output-name: the model has only {', '.join(names)}.")
        # Dynamic quantization takes its range from the whole batch, which is then filled with copies of one image.
        step, counts = 1 if self._is_dynamic or self.inputs.sizes_vary else self.inputs.batch_size, []
        for start in range(0, len(images), step):
            batch = images[start : start + step]
            counts.append(len(batch))
            for name, value in zip(values, self._session.run(list(values), self.inputs.feed(batch)), strict=True):
                values[name].append(value)
            if sys.stderr.isatty():
                print(f"\r{start + len(batch):,} of {len(images):,} images", end="\r", file=sys.stderr)
        known = {each["described"]["name"]: each for each in self.model["outputs"]}
        rows = {name: as_rows(values[name], counts, known.get(name, {}), self.inputs.batch_size) for name in values}
        if not any(rows.values()):
            raise Refusal("No output has numbers for each image. Export the model with its scores as an output.")
        return {name: each for name, each in rows.items() if each}

    def beside(self, target: ChosenProvider, batch_size: int) -> LoadedModel:
        """Return a reference as it is timed: on the candidates' provider, if its heavy operators run there."""
        try:
            moved = LoadedModel(self.path, self._manifest, target.in_float32(), self._threads, batch_size)
            if not any(re.search("Conv|Gemm|MatMul", operator) for operator in moved.placement["fallback_ops"]):
                return moved
        except NotPlaced:
            pass
        except Exception as error:
            # Timing it on the CPU instead would credit the candidates with the whole speed of their device.
            raise Refusal(f"It cannot be timed beside the candidates (--no-latency skips that). {error}") from error
        return LoadedModel(self.path, self._manifest, self.target, self._threads, batch_size)

    def restart(self) -> None:
        """Warm up a new session, since speed varies between sessions. A provider that compiles keeps its session."""
        if not self._compiles:
            self._open()
        self.run()

    def run(self) -> float:
        """Run the first batch, and return the milliseconds that it took."""
        start = time.perf_counter_ns()
        self._session.run(None, self._feed)
        return (time.perf_counter_ns() - start) / 1e6

    def timing(self, blocks: list[list[float]]) -> dict[str, Any]:
        """Return the milliseconds of each round's runs, with the conditions under which they were measured."""
        return {
            "provider": self.target.name,
            "device": self.target.device,
            "batch_size": self.inputs.batch_size,
            "threads": self._threads,
            "startup_ms": statistics.median(self._startups),
            "blocks_ms": blocks,
        }


def time_in_turns(models: list[LoadedModel], seconds_per_model: float) -> list[dict[str, Any]]:
    """Time the models in the same rounds, so that whatever else slows the device slows them alike.

    The timings share a random id, by which `compare` knows that it may take a speed-up from them.
    """
    blocks: dict[LoadedModel, list[list[float]]] = {model: [] for model in models}
    order, measurement = list(models), uuid.uuid4().hex
    for _ in range(ROUNDS):
        for model in order:
            model.restart()
            blocks[model].append([])
        runs = {model: max(1, int(TURN_MS / max(model.run(), TURN_MS / MOST_RUNS_IN_A_TURN))) for model in order}
        end = time.perf_counter() + seconds_per_model * len(models) / ROUNDS
        while True:
            # The models take turns there and back, so that a drift in the device's speed cancels.
            for model in (*order, *reversed(order)):
                if runs[model] > 1:
                    model.run()  # This refills the caches that the others emptied, which only a fast model feels.
                blocks[model][-1] += [model.run() for _ in range(runs[model])]
            if time.perf_counter() >= end or min(len(each[-1]) for each in blocks.values()) >= ENOUGH_RUNS_IN_A_ROUND:
                break
        order = order[1:] + order[:1]
    return [model.timing(blocks[model]) | {"measurement": measurement} for model in models]


@contextmanager
def naming(model: Path) -> Iterator[None]:
    """Put the model's path in front of any error that the block raises."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise Refusal(f"{model}: {error}") from error


def starts_with_reference(paths: list[Path], exported: dict[str, Any]) -> bool:
    """Return whether the first of several models is a float one, which is neither quantized nor compiled."""
    if len(paths) == 1:
        return False
    content = paths[0].read_bytes()
    return not describe_model(paths[0], content, exported)["quantized"] and b"EPContext" not in content


def run(given: argparse.Namespace) -> list[dict[str, Any]]:
    """Score and time the models, and return the arrays for each one's .npz file."""
    if not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"):
        raise Refusal(f"ONNX Runtime {ort.__version__} cannot tell where a model ran. Install version 1.24 or later.")
    if os.environ["ORT_DISABLE_TELEMETRY"].strip().lower() not in ("0", "false", "no", "off"):
        ort.disable_telemetry_events()  # Some Windows builds ignore the variable.
    manifest, target = json.loads((KIT / "manifest.json").read_text(encoding="utf-8")), ChosenProvider(given)
    has_reference, targets = starts_with_reference(given.models, manifest["model"]), [target] * len(given.models)
    if has_reference:
        # Many accelerators compute float32 layers in a shorter type, and a reference that lost accuracy hides a loss.
        plain: dict[str, Any] = {
            "device": None,
            "provider_options": [],
            "session_options": [],
            "provider_library": None,
        }
        targets[0] = ChosenProvider(argparse.Namespace(**vars(given) | plain | {"provider": CPU}))
    models, outputs = [], []
    for path, where in zip(given.models, targets, strict=True):
        with naming(path):
            models.append(LoadedModel(path, manifest, where, given.threads))
    for model in models:
        with naming(model.path):
            outputs.append(model.score(given.output_name))
        where_run = model.target.name + (" (simulator)" if model.target.simulated else "")
        left = dict(model.placement["fallback_ops"]) or "none"
        print(f"Ran {model.path.name} on {len(manifest['images']):,} images on {where_run}. Left to the CPU: {left}.")
    timings: list[Any] = [None] * len(models)
    if not (given.no_latency or target.simulated):
        timed = list(models)
        if has_reference:
            with naming(models[0].path):
                timed[0] = models[0].beside(target, models[1].inputs.batch_size)
        timings = time_in_turns(timed, given.latency_seconds)
    return [result(manifest, *each) for each in zip(models, outputs, timings, strict=True)]


def result(
    manifest: dict[str, Any], model: LoadedModel, outputs: dict[str, list[Any]], timing: dict[str, Any] | None
) -> dict[str, Any]:
    """Return the arrays of one model's .npz file."""
    keys = {f"output_{place}" if place else "output": name for place, name in enumerate(outputs)}
    facts = {"format": manifest["format"], "model": model.model, "feeding": manifest["feeding"], "arrays": keys}
    facts |= {"batch_size": model.inputs.batch_size, "placement": model.placement, "timing": timing}
    arrays = {
        "id": np.array([image["id"] for image in manifest["images"]]),
        "image_sha256": np.array([image["sha256"] for image in manifest["images"]]),
        "run": np.array(json.dumps(facts)),
    }
    for key, name in keys.items():
        arrays |= packed(key, outputs[name])
    return arrays


def result_files(models: list[Path], out: Path) -> list[Path]:
    """Return the .npz file for each model. Where two models have the same name, their folders' names go in front."""
    if out.suffix == ".npz" and len(models) == 1:
        return [out]
    if out.suffix.lower() in (".npz", ".onnx", ".ort") or out.is_file():
        raise Refusal(f"The last argument is where the results go: a folder or, for one model, an .npz. Not {out}.")
    for names in ([each.stem for each in models], [f"{each.resolve().parent.name}-{each.stem}" for each in models]):
        if len({name.casefold() for name in names}) == len(names):
            return [out / f"{name}.npz" for name in names]
    raise Refusal("Two of the models have the same name, and would share one result. Rename one.")


def key_value(text: str) -> tuple[str, str]:
    """Split the `KEY=VALUE` of a flag."""
    key, value = text.split("=", 1)
    return key, value


def main() -> int:
    """Run the command line, and return its exit code: 0, or 2 after an error."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", help="the kit's ONNX model, or others with the same inputs")
    parser.add_argument("out", type=Path, help="the folder for the results or, for one model, the .npz file to write")
    parser.add_argument("--provider", default="cpu", help="cpu, qnn, cuda, openvino, directml, or any by name")
    parser.add_argument("--device", choices=["cpu", "gpu", "npu"], help="the device that the provider must use")
    for flag in ("--provider-options", "--session-options"):
        parser.add_argument(flag, type=key_value, action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--provider-library", help="the provider's library file, if it is a plugin")
    parser.add_argument("--output-name", help="keep only this output")
    parser.add_argument("--threads", type=int, default=cpus, help="CPUs to use; default: all")
    parser.add_argument("--no-latency", action="store_true", help="do not time the models")
    parser.add_argument("--latency-seconds", type=float, default=2.0, help="time to spend on each model; default: 2")
    given = parser.parse_intermixed_args()
    try:
        files = result_files(given.models, given.out)
        # A run that fails must not leave the last run's outputs to be judged in its place.
        for file in filter(Path.exists, files):
            file.replace(file.with_suffix(".previous.npz"))
        files[0].parent.mkdir(parents=True, exist_ok=True)
        for file, arrays in zip(files, run(given), strict=True):
            np.savez(file.with_suffix(".partial.npz"), **arrays)
        for file in files:
            file.with_suffix(".partial.npz").replace(file)
            file.with_suffix(".previous.npz").unlink(missing_ok=True)
        print(f"Wrote {', '.join(map(str, files))}.")
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
