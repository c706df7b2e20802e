"""Translates Olive's `inference_settings`, from a recipe's metrics or a tuned model, into options of the gate."""

from typing import Any

_EXECUTION_MODES = {0: "sequential", 1: "parallel"}
_OPTIMIZATION_LEVELS = {0: "disable_all", 1: "basic", 2: "extended", 3: "all", 99: "all"}


def named_provider(settings: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Return the first provider that the settings name, and its options.

    Olive takes one provider or a list. The options come in a setting of their own, or paired with the name.
    """
    provider, options = _first(settings.get("execution_provider")), _first(settings.get("provider_options"))
    if isinstance(provider, list | tuple):
        provider, options = provider
    return provider, dict(options or {})


def _first(value: Any) -> Any:
    return next(iter(value), None) if isinstance(value, list) else value


def runtime_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the gate's options for the provider, the session and the threads, but not the provider's name.

    Profiling, logging and I/O binding change no answer, and are left out.
    """
    session = settings.get("session_options") or {}
    attributes = {
        "execution_mode": _EXECUTION_MODES.get(session.get("execution_mode", -1)),
        "graph_optimization_level": _OPTIMIZATION_LEVELS.get(session.get("graph_optimization_level", -1)),
    }
    entries = {name: value for name, value in attributes.items() if value} | (session.get("extra_session_config") or {})
    # As text, the way ONNX Runtime's Python API spells them. A CUDA graph works only with I/O binding.
    of_provider = {
        name: str(value) for name, value in named_provider(settings)[1].items() if name != "enable_cuda_graph"
    }
    options = {
        "provider_options": of_provider,
        "session_options": entries,
        "threads": session.get("intra_op_num_threads"),
    }
    return {name: value for name, value in options.items() if value}
