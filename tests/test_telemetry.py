"""No library sends usage data. Each test runs fresh processes, with none of the switches set and without a network."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from olive_image_eval import export
from olive_image_eval.telemetry import VARIABLES
from tests.runners.onnx import exported
from tests.scripted import PREPROCESS, make_world

NO_NETWORK = ["unshare", "--map-root-user", "--net"]


@pytest.fixture
def python(tmp_path):
    """Return a function that runs Python without a network, with an empty home and only the given variables."""
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("REQUIRE_NAMESPACES") else pytest.skip)("needs unshare")
    bare = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1])}

    def run(*words, **variables):
        command = [*NO_NETWORK, sys.executable, *words]
        done = subprocess.run(command, env=bare | variables, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def onnxruntime_queued_events(tmp_path):
    """ONNX Runtime creates this queue as it loads, unless its telemetry is off."""
    return any((tmp_path / "home").rglob("onnxruntime.db"))


@pytest.mark.heavy
def test_our_commands_load_every_library_with_its_telemetry_off(python, tmp_path):
    pytest.importorskip("ray")
    make_world(tmp_path, both_right=24)
    judged = ["--data", "data", "--preprocess", PREPROCESS, "--no-latency"]
    gate = {"type": "ImageClassificationEvaluator", "user_script": "user_script.py", "data": "data"}
    workflow = {
        "input_model": {"type": "ONNXModel", "model_path": "float.onnx"},
        "passes": {"half": {"type": "OnnxFloatToFloat16", "keep_io_types": True}},
        "evaluators": {"gate": gate | {"preprocess": PREPROCESS, "no_latency": True, "max_drop": "50%"}},
        "evaluator": "gate",
        "output_dir": "output",
    }
    (tmp_path / "workflow.json").write_text(json.dumps(workflow))
    (tmp_path / "user_script.py").write_text("import olive_image_eval.plugin\n")
    commands = ["evaluate", "float.onnx", *judged], ["run", "--config", "workflow.json"]
    python("-m", "tests.telemetry_probe", "result.json", *map(json.dumps, commands))
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["exit_codes"], result["loaded"]) == ([0, 0], ["olive", "onnxruntime"])
    assert (result["sending"], result["olive_events"], result["looked_up"], result["ci"]) == ([], [], [], None)
    assert not onnxruntime_queued_events(tmp_path)


@pytest.mark.heavy
def test_libraries_that_were_loaded_before_us_are_turned_off_too(python, tmp_path):
    pytest.importorskip("ray")
    python("-m", "tests.telemetry_probe", "result.json", "--libraries-first")
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["before"] == {
        "sending": ["datasets", "hub", "olive", "ray"],
        "olive_events": ["OliveHeartbeat", "OliveError"],
    }
    assert (result["sending"], result["olive_events"], result["onnxruntime_was_told"]) == ([], [], True)
    # Otherwise ONNX Runtime's start-up event would go out under plain `olive run`, which docs/ci.md would have to say.
    assert not result["olive_loads_onnxruntime"]


@pytest.mark.parametrize(("variables", "queued"), [({}, False), ({"ORT_DISABLE_TELEMETRY": "0"}, True)])
def test_the_kit_sends_nothing_unless_asked_to(python, tmp_path, variables, queued):
    world = make_world(tmp_path, both_right=2)
    export(world.candidate, data=world.data, out=tmp_path / "kit", preprocess=PREPROCESS)
    python("kit/run.py", world.candidate, "int8.npz", "--no-latency", **variables)
    assert onnxruntime_queued_events(tmp_path) == queued


@pytest.mark.heavy
def test_litert_opens_no_socket_and_queues_nothing(python, tmp_path):
    from tests.runners.litert.models import classifier

    classifier(tmp_path / "m.tflite", "int8")
    exported.colours(tmp_path)
    script = (
        "import sys; events = []; sys.addaudithook(lambda event, _: events.append(event));"
        f"import olive_image_eval as api; api.evaluate('m.tflite', data='data', preprocess={exported.SIGNED!r},"
        "no_cache=True, latency_seconds=0.001);"
        "print([each for each in events if each in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto')]);"
        "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'ai_edge_litert' in line})"
    )
    network_calls, libraries = python("-c", script).splitlines()
    assert (network_calls, [each for each in (tmp_path / "home").rglob("*") if each.is_file()]) == ("[]", [])
    # An audit hook cannot see native code, which would have to import one of these functions by name.
    calls = re.compile(rb"\0(socket|connect|sendto|getaddrinfo|gethostbyname|curl_easy_perform)\0")
    assert {bool(calls.search(Path(each).read_bytes())) for each in libraries.split()} == {False}


def test_the_users_own_values_are_kept_and_an_empty_one_counts_as_unset(python):
    script = (
        "import json, logging, os, olive_image_eval;"
        "print(json.dumps([dict(os.environ), logging.getLogger('olive.telemetry.library.telemetry_logger').disabled]))"
    )
    opposite = {name: str(1 - int(value)) for name, value in VARIABLES.items()}
    for given, expected, is_off in (opposite, opposite, False), (dict.fromkeys(VARIABLES, ""), VARIABLES, True):
        environment, olive_is_off = json.loads(python("-c", script, **given))
        assert ({name: environment[name] for name in VARIABLES}, olive_is_off) == (expected, is_off)
