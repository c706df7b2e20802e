"""Run by test_telemetry.py, in a network namespace that has only loopback. Writes which libraries would send data.

    python -m tests.telemetry_probe RESULT.json [--libraries-first] COMMAND...

Each COMMAND is one command line of ours, as a JSON list.
"""

import json
import logging
import os
import sys
from pathlib import Path

assert not Path("/proc/net/route").read_text().splitlines()[1:], "Telemetry may be on, so there must be no network."

looked_up, events, calls = [], [], []
sys.addaudithook(lambda event, arguments: looked_up.append(arguments[0]) if event == "socket.getaddrinfo" else None)
# A disabled logger consults no filter, so this sees just the events that Olive would send. It also drops them.
logging.getLogger("olive.telemetry.library.telemetry_logger").addFilter(lambda record: events.append(record.msg))


def sending():
    """Load the libraries, make Olive report an error, and return the names of those whose telemetry is on."""
    import datasets
    from huggingface_hub.utils import build_hf_headers
    from olive.telemetry.telemetry_extensions import log_error
    from ray._common.usage.usage_lib import usage_stats_enabled

    log_error("ValueError", "patients/trial-7")
    on = {
        "olive": "OliveError" in events,
        "hub": "torch/" in build_hf_headers()["user-agent"],
        "datasets": datasets.config.HF_UPDATE_DOWNLOAD_COUNTS,
        "ray": usage_stats_enabled(),
    }
    return sorted(name for name, is_on in on.items() if is_on)


result = {}
if "--libraries-first" in sys.argv:
    import olive.cli.launcher  # noqa: F401

    result["olive_loads_onnxruntime"] = "onnxruntime" in sys.modules
    import onnxruntime  # noqa: F401

    result["before"] = {"sending": sending(), "olive_events": list(events)}
    events.clear()

# ONNX Runtime cannot be asked whether its switch is off, so the call is observed.
sys.setprofile(lambda frame, event, function: calls.append(function.__name__) if event == "c_call" else None)
import olive_image_eval  # noqa: E402, F401

sys.setprofile(None)

from typer.testing import CliRunner  # noqa: E402

from olive_image_eval.cli.main import app  # noqa: E402

commands = [json.loads(word) for word in sys.argv[2:] if word.startswith("[")]
result["exit_codes"] = [CliRunner().invoke(app, command).exit_code for command in commands]
result["loaded"] = sorted({"olive", "onnxruntime"} & set(sys.modules))
result |= {"sending": sending(), "olive_events": events, "looked_up": looked_up, "ci": os.environ.get("CI")}
result["onnxruntime_was_told"] = "disable_telemetry_events" in calls
Path(sys.argv[1]).write_text(json.dumps(result))
os._exit(0)  # Olive would wait for its dropped events to be delivered.
