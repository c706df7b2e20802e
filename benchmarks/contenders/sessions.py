"""Plain ONNX Runtime sessions, for the contenders that do without this package."""

import onnxruntime

# As for our reference, float32 means float32.
PROVIDERS = {"cpu": ("CPUExecutionProvider", {}), "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"})}


def open_session(model, provider, threads=0):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin on after a run would take the cores from the decoders and from the other session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if provider == "cuda":
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(model, options, [PROVIDERS[provider]], enable_fallback=False)
    if PROVIDERS[provider][0] not in session.get_providers():
        raise SystemExit(f"The provider {provider} did not start.")
    return session
