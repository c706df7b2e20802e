"""Runs an ONNX model on the inputs in this folder, and writes its outputs, timings and placement to an .npz file.

    python run.py MODEL.onnx OUT.npz [--provider NAME]

It needs only NumPy and ONNX Runtime. Judge the result with: olive-image-eval compare FLOAT.onnx OUT.npz --data SRC
"""

# This file is copied into every kit, so it imports nothing of olive_image_eval.

from __future__ import annotations

import argparse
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
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

# ONNX Runtime sends the model's name and hashes to Microsoft, unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

import onnxruntime as ort

KIT = Path(__file__).resolve().parent
CPU = "CPUExecutionProvider"
ROUNDS = 6
MOST_RUNS_IN_A_ROUND = 500


class Refusal(Exception):  # noqa: N818
    """An error that the user can cure. Its message says how."""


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
        for key, value in {**self.session_options, "session.record_ep_graph_assignment_info": "1"}.items():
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
            raise Refusal(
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

    def __init__(self, manifest: dict[str, Any], model: dict[str, Any]) -> None:
        self.images, self._batched = manifest["images"], manifest["batched"]
        self._varying = [each for each in manifest["inputs"] if not each["constant"]]
        self._constants = {
            each["name"]: read_raw(each["constant"], each) for each in manifest["inputs"] if each["constant"]
        }
        if any(each["scale"] for each in self._varying) and model["sha256"] != manifest["model"]["sha256"]:
            raise Refusal(f"The inputs are quantized for {manifest['model']['name']}. Export a kit for this model.")
        self.batch_size = 1

    def fit(self, every_input: list[Any]) -> dict[str, int]:
        """Adopt the model's input names and batch size, and return the size for each of its free dimensions."""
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
        for first, ours in zip(declared, self._varying, strict=True):
            wanted = by_name.get(ours["name"], first)
            if self._batched and wanted.shape and isinstance(wanted.shape[0], int):
                self.batch_size = wanted.shape[0]
            ours["name"], shape = wanted.name, [self.batch_size] * self._batched + ours["shape"]
            pairs = list(zip(wanted.shape, shape, strict=False))
            kind = {"float32": "float", "float64": "double"}.get(ours["dtype"], ours["dtype"])
            if wanted.type != f"tensor({kind})" or any(isinstance(dim, int) and dim != size for dim, size in pairs):
                raise Refusal(
                    f"The model takes {wanted.type} {wanted.shape}, not the kit's {kind} {shape}. Export a kit for it."
                )
            sizes |= {dim: size for dim, size in pairs if isinstance(dim, str)}
        return sizes

    def feed(self, images: list[dict[str, Any]]) -> dict[str, Any]:
        """Return the model's inputs for these images. A batch that is too small is filled with its last image."""
        feed = dict(self._constants)
        for place, wanted in enumerate(self._varying):
            arrays = [
                read_raw(name, wanted, digest)
                for name, digest in (list(each["files"].items())[place] for each in images)
            ]
            arrays += arrays[-1:] * (self.batch_size - len(arrays))
            feed[wanted["name"]] = np.stack(arrays) if self._batched else arrays[0]
        return feed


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


def as_rows(value: Any, known: dict[str, Any], rows: int) -> Any:
    """Convert an output to real numbers with one row for each image. Return None if it has no such rows."""
    if known.get("map_keys"):
        value = np.array([[row[key] for key in known["map_keys"]] for row in value], np.float32)
    described = known.get("described", {})
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiub":
        return None
    if described.get("dtype", "unknown") != "unknown" and described["shape"] is None:
        return None
    if value.shape[:1] != (rows,):
        if rows > 1:
            return None
        value = value[None]
    if (scale := known.get("scale")) and value.dtype.kind in "iu":
        flat = value.reshape(rows, -1).astype(np.float32)
        value = ((flat - np.float32(scale["zero"])) * np.float32(scale["step"])).reshape(value.shape)
    return value


def score(session: Any, inputs: Inputs, model: dict[str, Any], asked: str | None, step: int) -> dict[str, Any]:
    """Run the model on all images, `step` at a time, and return its outputs by name, or only the one `asked` for."""
    known = {each["described"]["name"]: each for each in model["outputs"]}
    parts: dict[str, list[Any]] = {each.name: [] for each in session.get_outputs() if asked in (None, each.name)}
    if not parts:
        raise Refusal(f"--output-name: the model has only {', '.join(each.name for each in session.get_outputs())}.")
    for start in range(0, len(inputs.images), step):
        images = inputs.images[start : start + step]
        for name, value in zip(parts, session.run(list(parts), inputs.feed(images)), strict=True):
            if (rows := as_rows(value, known.get(name, {}), inputs.batch_size)) is not None:
                parts[name].append(rows[: len(images)])
        if sys.stderr.isatty():
            print(f"\r{start + len(images):,} of {len(inputs.images):,} images", end="\r", file=sys.stderr)
    if not any(parts.values()):
        raise Refusal("No output has numbers for each image. Export the model with its scores as an output.")
    return {name: np.concatenate(rows) for name, rows in parts.items() if rows}


def time_round(session: Any, feed: dict[str, Any], seconds: float) -> list[float]:
    """Run the model repeatedly for about `seconds` after one warm-up, and return each run's milliseconds."""
    session.run(None, feed)
    runs: list[float] = []
    end = time.perf_counter() + seconds
    while len(runs) < 2 or (time.perf_counter() < end and len(runs) < MOST_RUNS_IN_A_ROUND):
        start = time.perf_counter_ns()
        session.run(None, feed)
        runs.append((time.perf_counter_ns() - start) / 1e6)
    return runs


def run(given: argparse.Namespace) -> dict[str, Any]:
    """Score and time the model, and return the arrays for the .npz file."""
    if not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"):
        raise Refusal(f"ONNX Runtime {ort.__version__} cannot tell where a model ran. Install version 1.24 or later.")
    if os.environ["ORT_DISABLE_TELEMETRY"].strip().lower() not in ("0", "false", "no", "off"):
        ort.disable_telemetry_events()  # Some Windows builds ignore the variable.
    manifest, content = json.loads((KIT / "manifest.json").read_text(encoding="utf-8")), given.model.read_bytes()
    model = describe_model(given.model, content, manifest["model"])
    target, inputs, startups = ChosenProvider(given), Inputs(manifest, model), []

    def timed_open(free_sizes: dict[str, int]) -> Any:
        start = time.perf_counter()
        session = target.open(given.model, free_sizes, given.threads)
        startups.append((time.perf_counter() - start) * 1000)
        return session

    free_sizes, compiles = inputs.fit(declared_inputs(given.model, target)), target.row.get("compiles", True)
    session = timed_open(free_sizes if compiles else {})  # Such a provider takes no node until the sizes are fixed.
    placement = target.placement(session)
    # Dynamic quantization takes its range from the whole batch, which is then filled with copies of one image.
    outputs = score(
        session, inputs, model, given.output_name, 1 if b"DynamicQuantize" in content else inputs.batch_size
    )
    timing = None
    if not (given.no_latency or target.simulated):
        feed, blocks = inputs.feed(inputs.images[: inputs.batch_size]), []
        for _ in range(ROUNDS):
            # Speed varies between sessions, so each round gets a new one unless the provider is slow to compile.
            session = session if compiles else timed_open({})
            blocks.append(time_round(session, feed, given.latency_seconds / ROUNDS))
        timing = {"provider": target.name, "device": target.device, "batch_size": inputs.batch_size}
        timing |= {"threads": given.threads, "startup_ms": statistics.median(startups), "blocks_ms": blocks}
    arrays = {f"output_{place}" if place else "output": name for place, name in enumerate(outputs)}
    facts = {"format": manifest["format"], "model": model, "feeding": manifest["feeding"], "arrays": arrays}
    facts |= {"batch_size": inputs.batch_size, "placement": placement, "timing": timing}
    where = target.name + (" (simulator)" if target.simulated else "")
    print(
        f"Ran {len(inputs.images):,} images on {where}. Left to the CPU: {dict(placement['fallback_ops']) or 'none'}."
    )
    return {
        "id": np.array([image["id"] for image in inputs.images]),
        "image_sha256": np.array([image["sha256"] for image in inputs.images]),
        "run": np.array(json.dumps(facts)),
        **{key: outputs[name] for key, name in arrays.items()},
    }


def key_value(text: str) -> tuple[str, str]:
    """Split the `KEY=VALUE` of a flag."""
    key, value = text.split("=", 1)
    return key, value


def main() -> int:
    """Run the command line, and return its exit code: 0, or 2 after an error."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the kit's ONNX model, or another with the same inputs")
    parser.add_argument("out", type=Path, help="the .npz file to write")
    parser.add_argument("--provider", default="cpu", help="cpu, qnn, cuda, openvino, directml, or any by name")
    parser.add_argument("--device", choices=["cpu", "gpu", "npu"], help="the device that the provider must use")
    for flag in ("--provider-options", "--session-options"):
        parser.add_argument(flag, type=key_value, action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--provider-library", help="the provider's library file, if it is a plugin")
    parser.add_argument("--output-name", help="keep only this output")
    parser.add_argument("--threads", type=int, default=cpus, help="CPUs to use; default: all")
    parser.add_argument("--no-latency", action="store_true", help="do not time the model")
    parser.add_argument("--latency-seconds", type=float, default=2.0, help="time to spend on timing; default: 2")
    given = parser.parse_args()
    if given.out.suffix != ".npz":
        parser.error(f"the outputs go to an .npz file, not to {given.out}")
    earlier, partial = (given.out.with_suffix(f".{word}.npz") for word in ("previous", "partial"))
    try:
        # A run that fails must not leave the last run's outputs to be judged in its place.
        if given.out.exists():
            given.out.replace(earlier)
        given.out.parent.mkdir(parents=True, exist_ok=True)
        np.savez(partial, **run(given))
        partial.replace(given.out)
        earlier.unlink(missing_ok=True)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
