"""Identifies an accelerator by its name, driver and libraries. Two machines of one kind give the same answer."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from olive_image_eval.runners.onnx.machine import installed_wheels
from olive_image_eval.runners.onnx.provider_table import CUDA, TENSORRT
from olive_image_eval.runners.onnx.providers import Target, find_provider

_WINDOWS = sys.platform == "win32"
# These often come from the system and not from pip, so they are asked: the name, the file and the function.
_CUDNN = ("cudnn", "cudnn64_9.dll" if _WINDOWS else "libcudnn.so.9", "cudnnGetVersion")
_NVINFER = ("tensorrt", "nvinfer_10.dll" if _WINDOWS else "libnvinfer.so.10", "getInferLibVersion")
_ASKED = {CUDA: [_CUDNN], TENSORRT: [_CUDNN, _NVINFER]}
_LINUX_DEVICES = {"gpu": "class/drm/renderD*/device", "npu": "class/accel/accel*/device"}
_WINDOWS_CLASSES = {"gpu": "{4d36e968-e325-11ce-bfc1-08002be10318}", "npu": "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}"}


def describe_hardware(target: Target, device: str, plugin_device: Any = None) -> dict[str, str]:
    """Return `name`, `driver` and each library's version, as far as they can be found for the `device` in use."""
    provider = find_provider(target.provider)
    found = nvidia_gpu(int(target.provider_options.get("device_id", 0))) if provider.nvidia else system_devices(device)
    if plugin_device:
        # A plugin names the very device, where the system lists all of the kind.
        name = plugin_device.ep_metadata.get("FULL_DEVICE_NAME") or plugin_device.device.metadata.get("Description")
        found |= {"name": name or found.get("name", ""), "plugin": plugin_device.ep_metadata.get("version", "")}
    if provider.wheels:
        found |= installed_wheels(provider.wheels)
    for name, file, function in _ASKED.get(provider.name, []):
        with contextlib.suppress(OSError):
            found[name] = str(ctypes.CDLL(file)[function]())
    if provider.nvidia:
        found["NVIDIA_TF32_OVERRIDE"] = os.environ.get("NVIDIA_TF32_OVERRIDE", "")
    if target.library:
        with Path(target.library).open("rb") as library:
            found["provider_library_sha256"] = hashlib.file_digest(library, "sha256").hexdigest()
    return {key: value for key, value in found.items() if value}


def nvidia_gpu(index: int) -> dict[str, str]:
    """Return a GPU's name and driver. CUDA gives the name, since nvidia-smi ignores CUDA_VISIBLE_DEVICES."""
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    with contextlib.suppress(OSError):
        cuda = ctypes.CDLL("nvcuda.dll" if _WINDOWS else "libcuda.so.1")
        if cuda.cuInit(0) == 0 and cuda.cuDeviceGet(ctypes.byref(device), index) == 0:
            cuda.cuDeviceGetName(name, len(name), device)
    return {"name": name.value.decode(), "driver": _nvidia_driver()}


@functools.cache
def _nvidia_driver() -> str:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=30).partition("\n")[0].strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def system_devices(kind: str, sysfs: Path = Path("/sys")) -> dict[str, str]:
    """Return the names and drivers of all the GPUs, or all the NPUs, that the operating system has."""
    if kind not in _LINUX_DEVICES:
        return {}
    devices = sorted(set(_windows_devices(kind) if _WINDOWS else _linux_devices(kind, sysfs)))
    return {"name": "; ".join(name for name, _ in devices), "driver": "; ".join(driver for _, driver in devices)}


def _linux_devices(kind: str, sysfs: Path) -> Iterator[tuple[str, str]]:
    for folder in sysfs.glob(_LINUX_DEVICES[kind]):
        said = dict(re.findall(r"^(\w+)=(.*)", (folder / "uevent").read_text(), re.MULTILINE))
        own = folder / "driver" / "module" / "version"
        # A driver that comes with the kernel has no version of its own.
        version = own.read_text().strip() if own.exists() else platform.release()
        name = f"PCI {said['PCI_ID']}" if "PCI_ID" in said else said.get("OF_COMPATIBLE_0", "unnamed")
        yield name, f"{said.get('DRIVER', '')} {version}"


def _windows_devices(kind: str) -> Iterator[tuple[str, str]]:
    if sys.platform == "win32":
        import winreg

        path = rf"SYSTEM\CurrentControlSet\Control\Class\{_WINDOWS_CLASSES[kind]}"
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as drivers:
            for index in range(winreg.QueryInfoKey(drivers)[0]):
                with contextlib.suppress(OSError), winreg.OpenKey(drivers, winreg.EnumKey(drivers, index)) as key:
                    bus, name, version = (
                        winreg.QueryValueEx(key, value)[0]
                        for value in ("MatchingDeviceId", "DriverDesc", "DriverVersion")
                    )
                    # Remote desktops add virtual adapters.
                    if bus.lower().startswith(("pci", "acpi")):
                        yield name, version
    yield from ()
