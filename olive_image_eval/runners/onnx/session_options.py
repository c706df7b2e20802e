"""Turns the user's KEY=VALUE session options into ONNX Runtime's `SessionOptions`."""

from typing import Any

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.runners.onnx.library import ort

_SWITCH = {"0": False, "false": False, "1": True, "true": True}
_LEVELS = ort.GraphOptimizationLevel
# The options that are attributes, with their values. All others are configuration entries, whose keys have a dot.
_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "enable_cpu_mem_arena": _SWITCH,
    "enable_mem_pattern": _SWITCH,
    "enable_mem_reuse": _SWITCH,
    "use_deterministic_compute": _SWITCH,
    "execution_mode": {"sequential": ort.ExecutionMode.ORT_SEQUENTIAL, "parallel": ort.ExecutionMode.ORT_PARALLEL},
    "graph_optimization_level": {
        "disable_all": _LEVELS.ORT_DISABLE_ALL,
        "basic": _LEVELS.ORT_ENABLE_BASIC,
        "extended": _LEVELS.ORT_ENABLE_EXTENDED,
        "all": _LEVELS.ORT_ENABLE_ALL,
    },
    "log_severity_level": {str(level): level for level in range(5)},
}
_FATAL_ONLY = 4
_ENTRIES = {
    "session.record_ep_graph_assignment_info": "1",
    # Threads that spin on after a run would take the CPU from whichever session runs next.
    "session.force_spinning_stop": "1",
}


def build_session_options(given: dict[str, str], threads: int) -> Any:
    """Return `SessionOptions` with our defaults, the number of threads, and the options that the user gave."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    for key, value in (_ENTRIES | given).items():
        if "." in key:
            options.add_session_config_entry(key, value)
        else:
            setattr(options, key, _attribute_value(key, value))
    return options


def _attribute_value(key: str, value: str) -> Any:
    if key.endswith("_num_threads"):
        raise EvalError(f"--session-options: set the threads with --threads, not with {key}.")
    if key not in _ATTRIBUTES:
        raise EvalError(
            f"--session-options: unknown key {key!r}.{suggest(key, _ATTRIBUTES)} Use one of {', '.join(_ATTRIBUTES)}, "
            "or the full key of a configuration entry, such as session.x64quantprecision."
        )
    choices = _ATTRIBUTES[key]
    name = value.lower().removeprefix("ort_").removeprefix("enable_")
    if name not in choices:
        raise EvalError(f"--session-options: {key} cannot be {value!r}. Use one of: {', '.join(choices)}.")
    return choices[name]
