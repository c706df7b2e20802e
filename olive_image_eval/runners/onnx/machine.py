"""Describes the machine and the libraries that a run uses."""

import platform
import re
import sys
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from olive_image_eval.facts import Environment
from olive_image_eval.installs import MAIN, SLIM
from olive_image_eval.runners.onnx.saturation import int8_saturates

# Those by which ONNX Runtime chooses its kernels, and so its rounding.
_FEATURES = re.compile(r"SSE41|AVX2?|FMA3|F16C|AVX512(F|BW|VNNI|BF16|FP16)|ASIMD(HP|DP)?|SVE")
_DECIDING_WHEELS = r"onnxruntime.*|onnx|numpy|pillow|opencv-.*|simplejpeg|olive-ai|olive-image-eval(-slim)?"


def usable_cpus() -> int:
    """Return the number of CPUs that this process may use, within its affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())


def describe_environment() -> Environment:
    """Return the platform, the CPU, and the versions of the libraries that can change an answer."""
    return Environment(
        platform=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=_cpu_name(),
        cpu_features=_cpu_features(),
        cpus=usable_cpus(),
        versions={"python": platform.python_version(), **installed_wheels()},
    )


def installed_wheels(pattern: str = _DECIDING_WHEELS) -> dict[str, str]:
    """Return the version of each installed wheel whose name matches. Folder names tell it faster than metadata."""
    versions: dict[str, str] = {}
    for entry in sys.path:
        for folder in sorted(Path(entry).glob("*.dist-info")):
            name, _, version = folder.stem.partition("-")
            name = name.lower().replace("_", "-")
            if re.fullmatch(pattern, name):
                # Both distributions hold the same code, so their runs may share parts and baselines.
                versions.setdefault(MAIN if name == SLIM else name, version)
    return versions


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _cpu_features() -> list[str]:
    features = [name for name, present in __cpu_features__.items() if present and _FEATURES.fullmatch(name)]
    # NumPy knows VNNI only as part of AVX-512, which recent laptops lack.
    return [*features, "VNNI"] if "AVX2" in features and not int8_saturates() else features
