"""Turns off the usage data that Olive, ONNX Runtime, the Hugging Face libraries, Ray and MLflow would send home.

A user who wants to send it sets the library's variable to the opposite value. docs/ci.md says what each one sends.
"""

import logging
import os
import sys

VARIABLES = {
    "OLIVE_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "1",
}
"""The value of each variable that stops its library from sending. Child processes inherit them."""


def turn_off_telemetry() -> None:
    """Set the variables that the user has not set, and apply them to the libraries that are loaded already.

    It imports none of the libraries, and may be called again after one has loaded.
    """
    for name, value in VARIABLES.items():
        os.environ[name] = os.environ.get(name) or value
    if _is_true("OLIVE_DISABLE_TELEMETRY"):
        # This is all that Olive's `disable_telemetry()` does. Olive itself calls that only after its heartbeat.
        logging.getLogger("olive.telemetry.library.telemetry_logger").disabled = True
    if _is_true("ORT_DISABLE_TELEMETRY") and hasattr(ort := sys.modules.get("onnxruntime"), "disable_telemetry_events"):
        ort.disable_telemetry_events()  # type: ignore[union-attr]
    # These two libraries copy their variable into a setting when they load, and consult the setting from then on.
    if _is_true("HF_HUB_DISABLE_TELEMETRY") and (constants := sys.modules.get("huggingface_hub.constants")):
        constants.HF_HUB_DISABLE_TELEMETRY = True  # type: ignore[attr-defined]
    if not _is_true("HF_UPDATE_DOWNLOAD_COUNTS") and (config := sys.modules.get("datasets.config")):
        config.HF_UPDATE_DOWNLOAD_COUNTS = False  # type: ignore[attr-defined]


def _is_true(variable: str) -> bool:
    return os.environ[variable].strip().lower() not in ("0", "false", "no", "off")
