"""Resolves the options to targets. A target is a provider and a device, with the settings of both."""

import contextlib
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import CPU
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.library import ort
from olive_image_eval.runners.onnx.plugins import available_providers, register_plugin
from olive_image_eval.runners.onnx.provider_table import PROVIDERS, QNN, Provider, short_name, table_row

_SWITCH = {"1": "True", "true": "True", "0": "False", "false": "False"}


@dataclass(frozen=True)
class Target:
    """Where a model is asked to run."""

    provider: str = CPU
    device: str | None = "cpu"
    """It is None for a provider outside the table, when no device was asked for."""
    provider_options: dict[str, str] = field(default_factory=dict)
    session_options: dict[str, str] = field(default_factory=dict)
    library: str | None = None
    """The provider's plugin library, where the user named one."""
    float32: bool = False
    """The target is a reference's, and should compute in float32."""


def find_provider(name: str) -> Provider:
    """Return the provider's row of the table, or a cautious row for one that the table lacks."""
    if row := table_row(name):
        return row
    known = {short_name(each): each for each in ort.get_all_providers() + available_providers()}
    source = "Install an ONNX Runtime wheel that has it, or name its plugin library with --provider-library."
    return Provider(known.get(short_name(name), name), source=source, compiles=True)


def candidate_target(options: RuntimeOptions) -> Target:
    """Return the target that the options give to the candidates."""
    provider = find_provider(options.provider)
    target = _target(provider, options.device, options.provider_options)
    library = options.provider_library and str(Path(options.provider_library).expanduser().absolute())
    return replace(target, session_options=target.session_options | options.session_options, library=library)


def reference_target(options: RuntimeOptions) -> Target:
    """Return the reference's target: in float32, and with the candidates' `device_id` if that means the same."""
    provider, candidate = find_provider(options.reference_provider), candidate_target(options)
    same = candidate.provider == provider.name
    given = options.reference_provider_options
    if "device_id" in candidate.provider_options and (
        same or (provider.nvidia and find_provider(candidate.provider).nvidia)
    ):
        given = {"device_id": candidate.provider_options["device_id"], **given}
    target = _target(provider, None, given)
    settings = merged_options(provider.float_options.get(target.device or "", {}), target.provider_options)
    return replace(target, provider_options=settings, library=candidate.library if same else None, float32=True)


def in_float32(target: Target) -> Target:
    """Return the same provider and device for a reference, without the options that lower the precision."""
    float_options = find_provider(target.provider).float_options.get(target.device or "", {})
    return replace(target, provider_options=merged_options(target.provider_options, float_options), float32=True)


def precision_warning(provider: str, device: str | None) -> str | None:
    """Return a clause that says in which shorter type the device computes a reference, or None if in float32."""
    shorter = find_provider(provider).float_as.get(device or "")
    return shorter and f"{provider} computes the reference's float32 layers in {shorter} on the {device}"


def merged_options(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    """Merge provider options, of which the second win. The settings in OpenVINO's `load_config` merge one by one."""
    merged = first | second
    if "load_config" in first and "load_config" in second:
        old, new = _openvino_config(first["load_config"]), _openvino_config(second["load_config"])
        merged["load_config"] = json.dumps({name: old.get(name, {}) | new.get(name, {}) for name in old | new})
    return merged


def _openvino_config(text: str) -> dict[str, dict[str, object]]:
    try:
        return {device: dict(settings) for device, settings in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        raise EvalError(f'load_config must be JSON such as {{"GPU": {{"NUM_STREAMS": "1"}}}}, not {text!r}.') from None


def _target(provider: Provider, device: str | None, options: dict[str, str]) -> Target:
    chosen = _device_in_options(provider, options)
    if device and chosen and device != chosen:
        raise EvalError(
            f"--device is {device}, but the options of {provider.name} choose the {chosen}. Drop one of the two "
            "settings."
        )
    device = device or chosen or next(iter(provider.devices), None)
    if provider.devices and device not in provider.devices:
        able = ", ".join(short_name(each.name) for each in PROVIDERS if device in each.devices)
        raise EvalError(f"{provider.name} does not run on the {device}. Drop --device, or set --provider to: {able}.")
    if provider.device_option and device and not chosen:
        options = {provider.device_option: provider.devices[device], **options}
    spelled = {
        key: _SWITCH.get(value.lower(), value) if re.fullmatch(provider.switches, key) else value
        for key, value in options.items()
    }
    return Target(provider.name, device, spelled, dict(provider.session_options.get(device or "", {})))


def _device_in_options(provider: Provider, options: dict[str, str]) -> str | None:
    value = options.get(provider.device_option or "")
    if provider.name == QNN and "backend_path" in options:
        value = re.sub(r".*Qnn(\w+)\.\w+", r"\1", options["backend_path"])
    if value is None:
        return None
    for device, name in provider.devices.items():
        if re.fullmatch(rf"{name}(\.\d+)?", value, re.IGNORECASE):
            return device
    # Such as OpenVINO's AUTO, which may settle on the CPU without a word.
    raise EvalError(
        f"{value!r} does not name one device of {provider.name}, so nothing would prove where the model ran. "
        f"Set {provider.device_option} to one of: {', '.join(provider.devices.values())}."
    )


def register_plugin_providers() -> None:
    """Make the installed plugin providers known to ONNX Runtime. A broken one is reported when it is asked for."""
    for provider in PROVIDERS:
        with contextlib.suppress(EvalError):
            register_plugin(provider.name, provider.plugin_module)
