"""What identifies an accelerator, read from stand-ins for the driver and for Linux's device folders."""

import ctypes
import platform
import shutil
import subprocess
import sys

import pytest

from olive_image_eval.runners.onnx import hardware
from olive_image_eval.runners.onnx.providers import Target
from tests.providers.running import target

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")

DRIVER = """
#include <stdio.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int index) { *device = 10 + index; return index > 1; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Card %d", device); return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_nvidia_gpu_is_named_by_its_index_with_its_driver_and_libraries(tmp_path, monkeypatch):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", tmp_path / "libcuda.so.1", "-"], input=DRIVER, text=True)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 580.65; echo 580.65\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    for wheel in ("nvidia_cudnn_cu13-9.1", "nvidia_nccl_cu13-2.0"):
        (tmp_path / f"{wheel}.dist-info").mkdir()
    load = ctypes.CDLL
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "CDLL", lambda name: load(tmp_path / name))
        patch.setattr(sys, "path", [str(tmp_path)])
        patch.setenv("PATH", str(tmp_path))
        hardware._nvidia_driver.cache_clear()
        found = hardware.describe_hardware(target(provider="cuda", provider_options={"device_id": 1}), "gpu")
        hardware._nvidia_driver.cache_clear()
    assert found == {"name": "Card 11", "driver": "580.65", "nvidia-cudnn-cu13": "9.1"}


def test_linux_devices_are_named_without_their_slots(tmp_path):
    for node, driver, model, slot in [
        ("drm/renderD128", "amdgpu", "1002:744C", "0000:03:00.0"),
        ("drm/renderD129", "amdgpu", "1002:744C", "0000:04:00.0"),
        ("accel/accel0", "intel_vpu", "8086:7D1D", "0000:00:0b.0"),
    ]:
        (folder := tmp_path / "class" / node / "device").joinpath("driver/module").mkdir(parents=True)
        (folder / "uevent").write_text(f"DRIVER={driver}\nPCI_ID={model}\nPCI_SLOT_NAME={slot}\n")
    (folder / "driver/module/version").write_text("1.0.0\n")
    assert hardware.system_devices("gpu", tmp_path) == {
        "name": "PCI 1002:744C",
        "driver": f"amdgpu {platform.release()}",
    }
    assert hardware.system_devices("npu", tmp_path) == {"name": "PCI 8086:7D1D", "driver": "intel_vpu 1.0.0"}


def test_a_provider_library_counts_by_its_content_and_not_its_path(tmp_path):
    def described(name, content):
        (tmp_path / name).write_bytes(content)
        return hardware.describe_hardware(Target("Mine", None, library=str(tmp_path / name)), "unknown")

    assert described("a.so", b"one") == described("b.so", b"one") != described("a.so", b"two")


def test_the_cpu_needs_no_more_than_the_environment_says():
    assert hardware.describe_hardware(Target(), "cpu") == {}
