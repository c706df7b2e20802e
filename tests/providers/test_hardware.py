"""Real GPUs and NPUs: `pytest -m cuda` or `pytest -m npu`. Each test skips where its device does not work."""

import pytest

from olive_image_eval.errors import EvalError
from olive_image_eval.options.runtime import RuntimeOptions
from olive_image_eval.runners.onnx.doctor import try_target
from olive_image_eval.runners.onnx.providers import HEAVY_OPERATORS, candidate_target
from olive_image_eval.workflow.targets import TARGETS
from tests.providers.environments import Environment, read_report


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.cuda) for name in ("cuda", "tensorrt")),
        *(pytest.param(name, marks=pytest.mark.npu) for name in ("qnn", "openvino", "vitisai")),
    ],
)
def test_the_demo_is_judged_and_timed_on_the_device(tmp_path, name):
    target = TARGETS[name]
    options = RuntimeOptions(provider=target.provider, device=target.device, **target.evaluator_options)
    try:
        if try_target(candidate_target(options)).simulated:
            pytest.skip(f"needs a real {target.device} for {name}, not the simulator")
    except EvalError:
        pytest.skip(f"{name} has no {target.device} here; `olive-image-eval doctor` says what is missing")
    Environment().run(f"olive-image-eval init demo --target {name} --out", tmp_path)
    Environment().run("olive run --config workflow.json", cwd=tmp_path, expect=(0, 4))
    (candidate,) = read_report(tmp_path)["candidates"]
    placement = candidate["placement"]
    assert (placement["device"], placement["simulated"]) == (target.device, False)
    assert placement["nodes"][target.provider] > 0
    assert not any(heavy in op for op in placement["fallback_ops"] for heavy in HEAVY_OPERATORS)
    assert candidate["agreement"] > 0.95
    assert candidate["latency"]["provider"] == target.provider
