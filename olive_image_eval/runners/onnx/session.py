"""Opens an ONNX Runtime session on a target, and proves that the target runs it."""

import contextlib
import os
import platform
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from olive_image_eval import codes
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.facts import CPU, Placement
from olive_image_eval.findings import Finding
from olive_image_eval.runners.onnx.hardware import describe_hardware
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.messages import plain_reason
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.plugins import (
    available_providers,
    device_kind,
    plugin_devices,
    preload_libraries,
    register_plugin,
)
from olive_image_eval.runners.onnx.provider_table import PROVIDERS, QNN, short_name
from olive_image_eval.runners.onnx.providers import Target, find_provider, in_float32, precision_warning
from olive_image_eval.runners.onnx.session_options import build_session_options

_SEE_LOG = "The session option log_severity_level=2 shows ONNX Runtime's own log."
_FALLBACK_FORBIDDEN = "fallback to CPU EP has been explicitly disabled"
_STDOUT_LOCK = threading.Lock()
# By provider and not by session: DirectML and WebGPU hang or crash when two of their sessions work at once.
_PROVIDER_LOCKS: "dict[str, threading.RLock]" = {}


class NotPlacedError(EvalError):
    """The provider takes no node of this model, or leaves nodes to the CPU where that is forbidden."""


@dataclass(frozen=True)
class Session:
    """An open session of ONNX Runtime, and where its nodes were placed."""

    runner: Any
    """The `onnxruntime.InferenceSession`."""
    placement: Placement
    startup_ms: float
    lock: AbstractContextManager[object]
    """It must be held around every run."""
    findings: tuple[Finding, ...] = ()


def open_session(model: ModelFile, target: Target, free_sizes: dict[str, int], threads: int) -> Session:
    """Open the model on the target, and raise unless the target's provider really took nodes of it.

    `free_sizes` fixes the named dimensions, for a provider that compiles the graph for one shape.
    """
    provider = find_provider(target.provider)
    options = build_session_options(target.session_options, threads)
    # Providers log through the process's logger, not the session's.
    ort.set_default_logger_severity(options.log_severity_level)
    target = installed(target)
    if provider.compiles:
        for name, size in free_sizes.items():
            options.add_free_dimension_override_by_name(name, size)
    preload_libraries(target.provider)
    plugin_device, lock = _plugin_device(target), provider_lock(target.provider)
    quiet = _without_stdout() if target.provider == QNN else contextlib.nullcontext()
    with lock, quiet, ort_errors(f"{target.provider} cannot load {model.path}", _load_advice(model, target)):
        start = time.perf_counter()
        if plugin_device:
            options.add_provider_for_devices([plugin_device], target.provider_options)
        providers = None if plugin_device else wheel_providers(target)
        # Left to itself, ONNX Runtime answers a provider's failure, now or in a later run, by moving to the CPU.
        runner = ort.InferenceSession(model.path, options, providers, enable_fallback=False)
        startup_ms = (time.perf_counter() - start) * 1000
    model.require_unchanged()
    placement = _placement(runner, model, target, plugin_device)
    return Session(runner, placement, startup_ms, lock, tuple(_findings(target, placement, plugin_device)))


def installed(target: Target) -> Target:
    """Make the target's provider ready, or raise if it is missing. Return the target with the provider's exact name."""
    provider = find_provider(target.provider)
    register_plugin(provider.name, provider.plugin_module, target.library)
    target = replace(target, provider=find_provider(target.provider).name)
    _require_installed(target)
    return target


def provider_lock(provider: str) -> AbstractContextManager[object]:
    """Return the lock to hold while a session of this provider works. It does nothing if they may overlap."""
    if find_provider(provider).concurrent:
        return contextlib.nullcontext()
    return _PROVIDER_LOCKS.setdefault(provider, threading.RLock())


def wheel_providers(target: Target) -> list[tuple[str, dict[str, str]]]:
    """Return the `providers` of a session: the target's, then any helper with the same device and precision."""
    first, helper = (target.provider, target.provider_options), find_provider(target.provider).helper
    if helper is None:
        return [first]
    place = {key: value for key, value in target.provider_options.items() if key == "device_id"}
    second = Target(helper, target.device, place)
    return [first, (helper, (in_float32(second) if target.float32 else second).provider_options)]


@contextlib.contextmanager
def ort_errors(what: str, cure: str) -> Iterator[None]:
    """Turn an error of ONNX Runtime into an `EvalError` that says `what` failed, why, and the `cure`."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        reason = plain_reason(error)
        if _FALLBACK_FORBIDDEN in reason:
            reason = "the device is absent, or leaves nodes to the CPU, which session.disable_cpu_ep_fallback forbids"
            raise NotPlacedError(f"{what}: {reason}. {cure}") from None
        raise EvalError(f"{what}: {reason.rstrip('. ')}. {cure}") from None


@contextlib.contextmanager
def _without_stdout() -> Iterator[None]:
    """Qualcomm's library writes past the log, straight to standard output, where it would break `--json`."""
    with _STDOUT_LOCK, Path(os.devnull).open("wb") as nowhere:
        stdout = os.dup(1)
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)


def _load_advice(model: ModelFile, target: Target) -> str:
    if model.compiled_for is not None:
        return (
            f"It is compiled for {model.compiled_for or 'one provider'}: run it on that provider, and its own device."
        )
    if target.provider == CPU:
        return "Export it again, with operators and an opset that this ONNX Runtime has."
    return f"{find_provider(target.provider).needs} {_SEE_LOG}".strip()


def _require_installed(target: Target) -> None:
    available = available_providers()
    if target.provider in available:
        return
    names = [short_name(name) for name in available]
    known = {*names, *(short_name(name) for name in ort.get_all_providers())}
    if short_name(target.provider) in ("gpu", "npu"):
        able = [short_name(each.name) for each in PROVIDERS if short_name(target.provider) in each.devices]
        raise EvalError(f"{target.provider!r} is a device, not a provider. Set --provider to: {', '.join(able)}.")
    hint = "" if short_name(target.provider) in known else suggest(short_name(target.provider), known)
    raise EvalError(
        f"The provider {target.provider} is not available (this machine has: {', '.join(names)}).{hint} "
        f"{find_provider(target.provider).cure}"
    )


def _plugin_device(target: Target) -> Any:
    """Return the device through which a plugin provider is reached, or None for a provider that is built in."""
    offered = plugin_devices(target.provider)
    provider = find_provider(target.provider)
    if not offered:
        if target.device and not provider.devices:
            raise EvalError(f"{target.provider} does not say which device it uses. Drop --device.")
        return None
    matching = [each for each in offered if target.device in (None, device_kind(each)) and _is_chosen(each, target)]
    # QNN chooses its device by an option, and loads no node where that device is absent.
    if matching or target.provider == QNN:
        return (matching or offered)[0]
    kinds = ", ".join(sorted({each.ep_metadata.get("ov_device", device_kind(each)) for each in offered}))
    wanted = target.provider_options.get("device_type", target.device)
    raise EvalError(f"{target.provider} finds no {wanted} on this machine, only: {kinds}. {provider.needs}")


def _is_chosen(plugin_device: Any, target: Target) -> bool:
    """A plugin ignores the options that choose among devices of a kind, so the choice is made here."""
    asked = target.provider_options
    if "." in asked.get("device_type", ""):
        offered = plugin_device.ep_metadata.get("ov_device", "")
        return asked["device_type"].upper() in (offered, f"{offered}.0")
    return "device_id" not in asked or asked["device_id"] == plugin_device.ep_options.get(
        "device_id", asked["device_id"]
    )


def _placement(runner: Any, model: ModelFile, target: Target, plugin_device: Any) -> Placement:
    provider = find_provider(target.provider)
    if target.provider not in runner.get_providers():
        where = f" on the {target.device}" if target.device else ""
        raise EvalError(f"{target.provider} is installed, but did not start{where}. {provider.needs} {_SEE_LOG}")
    assigned = [
        (part.ep_name, node.op_type)
        for part in runner.get_provider_graph_assignment_info()
        for node in part.get_nodes()
    ]
    nodes = Counter(name for name, _ in assigned)
    if target.provider != CPU and not nodes[target.provider]:
        raise NotPlacedError(
            f"{target.provider} took no node of {model.path}, which would have run on the CPU. {_why_no_node(model)} "
            f"{provider.needs} {_SEE_LOG}"
        )
    device = target.device or (device_kind(plugin_device) if plugin_device else "unknown")
    # Qualcomm's package picks its libraries by this same answer, and those for x86 only simulate, even beside an NPU.
    simulated = (target.provider, device) == (QNN, "npu") and platform.machine().lower() in ("x86_64", "amd64")
    return Placement(
        provider=target.provider,
        device=device,
        simulated=simulated,
        nodes=dict(nodes),
        fallback_ops=dict(Counter(op for name, op in assigned if name == CPU != target.provider)),
        provider_options=target.provider_options,
        session_options=target.session_options,
        hardware=describe_hardware(target, "cpu" if simulated else device, plugin_device),
    )


def _findings(target: Target, placement: Placement, plugin_device: Any) -> Iterator[Finding]:
    if target.float32 and (shorter := precision_warning(target.provider, target.device)):
        yield codes.REFERENCE_NOT_FLOAT32(
            f"{shorter}, so the reference may itself have lost accuracy. Drop --reference-provider to keep float32."
        )
    if placement.simulated and plugin_device and device_kind(plugin_device) == "npu":
        yield (
            codes.NPU_SIMULATED(
                "This machine's NPU was simulated, not used: under this Python, Qualcomm's package loads its "
                "libraries for x86. Use x64 Python 3.12 or later."
            )
        )


def _why_no_node(model: ModelFile) -> str:
    if any(each.shape is None or None in each.shape for each in model.inputs):
        return "An input has a dynamic axis without a name. Give it a fixed size with Olive's DynamicToFixedShape pass."
    return "Either the device is absent, or the model is not in a form that it runs (see `init --target`)."
