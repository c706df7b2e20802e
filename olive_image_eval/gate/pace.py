"""What held the scoring up, and what would make it faster."""

from olive_image_eval.facts import CPU, ModelFacts, RunFacts

_SECONDS_WORTH_SAVING = 2.0
_FLOAT32_BESIDE = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
    "DmlExecutionProvider": "directml",
    "MIGraphXExecutionProvider": "migraphx",
}
"""For a candidate's provider, one of the same install that runs a reference on that GPU in true float32."""


def pace_advice(run: RunFacts) -> str | None:
    """Return a sentence on what limited the speed, or None for a run that was short or spread over several machines.

    Reading, the cores and the accelerator work at the same time, so the busiest of the three sets the pace.
    """
    if not run.seconds or "ray" in run.options or run.data.num_parts > 1:
        return None

    def of(model: ModelFacts) -> float:
        return run.seconds.get(f"model {model.name}", 0)

    on_device = [model for model in run.models if _is_accelerated(model)]
    on_cores = [model for model in run.models if not _is_accelerated(model)]
    threads = run.options.get("threads") or run.environment.cpus
    reading, decoding = run.seconds.get("reading", 0), run.seconds.get("decoding", 0)
    cores, device = (decoding + sum(map(of, on_cores))) / threads, sum(map(of, on_device))
    if max(reading, cores, device) < _SECONDS_WORTH_SAVING:
        return None
    if reading >= max(cores, device):
        return "Reading the images was the slowest step. A copy of the data on a fast local disk would help."
    if device >= cores:
        where = max(on_device, key=of).placement.device.upper()
        return (
            f"Inference on the {where} was the slowest step. Only a faster {where}, or more of them with --num-parts, "
            "would help much."
        )
    more = "more cores" if threads >= run.environment.cpus else "a higher --threads"
    if decoding >= sum(map(of, on_cores)):
        return f"Decoding the images was the slowest step, so {more} would help."
    reference = run.models[0]
    if reference is max(on_cores, key=of) and reference.placement.provider == CPU:
        for candidate in on_device:
            if provider := _FLOAT32_BESIDE.get(candidate.placement.provider):
                return (
                    f"Running the reference on the CPU was the slowest step. --reference-provider {provider} moves it "
                    "to the GPU."
                )
    return f"Inference on the CPU was the slowest step, so {more} would help."


def _is_accelerated(model: ModelFacts) -> bool:
    return model.placement.device in ("gpu", "npu") and not model.placement.simulated
