"""The settings that are worth trying on each target, cheap and likely ones first."""

from typing import Any

from olive_image_eval.diagnose.graph_needs import GraphNeeds, Passes
from olive_image_eval.workflow.targets import TARGETS

QUANTIZE = "quantize"
PERCENTILE = "percentile"

_CHANGES: dict[str, dict[str, Any]] = {
    "static": {},
    # The mean of the images' extremes ignores outliers much as percentiles do, in no more time or memory than MinMax.
    "averaged ranges": {"extra_options": {"CalibMovingAverage": True}},
    "8-bit weights": {"reduce_range": False},
    "8-bit activations": {"activation_type": "uint8"},
    PERCENTILE: {"calibrate_method": "Percentile"},
    "per tensor": {"per_channel": False, "reduce_range": False},
    "16-bit activations": {"activation_type": "uint16", "reduce_range": False},
}
"""For each named setting, what it changes in the target's static quantization pass."""

_NAMES = {
    **dict.fromkeys(
        ("cpu", "vnni", "arm"), ("static", "dynamic", "averaged ranges", PERCENTILE, "16-bit activations", "float16")
    ),
    "openvino": ("static", "float16", "averaged ranges", "8-bit weights", PERCENTILE, "per tensor"),
    "qnn": ("static", "8-bit activations", "averaged ranges", PERCENTILE),
    "tensorrt": ("static", "float16", "averaged ranges", PERCENTILE),
}


def settings_for(target: str, fixed: Passes, needs: GraphNeeds) -> dict[str, Passes]:
    """Return the passes of each setting to try on a target, by the setting's name.

    `fixed` are the passes that `init` writes for this model, and come first. A target that has no list of settings gets
    only its usual passes.
    """
    own = TARGETS[target].passes
    named = {name: _passes(name, target) for name in _NAMES.get(target, ())}
    named = named or {"float16" if own == TARGETS["cuda"].passes else "static": own}
    named = {name: needs.completed(each) for name, each in named.items() if name != "float16" or not needs.is_float16}
    return dict(sorted(named.items(), key=lambda each: each[1] != fixed))


def _passes(name: str, target: str) -> Passes:
    own = TARGETS[target].passes
    if name == "float16":
        return TARGETS["cuda"].passes
    if name == "dynamic":
        return TARGETS[target].transformer_passes or {}
    settings, changes = own[QUANTIZE], _CHANGES[name]
    extra = {**settings.get("extra_options", {}), **changes.get("extra_options", {})}
    return {**own, QUANTIZE: {**settings, **changes, **({"extra_options": extra} if extra else {})}}
