"""The options that say where the models run, and how they are timed."""

from os import PathLike
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from olive_image_eval.options.base import Options, PathText


def _values_as_text(options: object) -> object:
    """ONNX Runtime takes only text, where JSON and Python would write 0 or true."""
    if not isinstance(options, dict):
        return options
    return {
        key: str(int(value) if isinstance(value, bool) else value)
        if isinstance(value, int | float | PathLike)
        else value
        for key, value in options.items()
    }


def _device(name: str | None) -> str | None:
    if name is not None and name.lower() not in ("cpu", "gpu", "npu"):
        raise ValueError(f"{name!r} is not a device: write cpu, gpu or npu")
    return name and name.lower()


Settings = Annotated[dict[str, str], BeforeValidator(_values_as_text)]
Device = Annotated[str | None, AfterValidator(_device)]


class RuntimeOptions(Options):
    """The providers, devices and batches that the models run with."""

    provider: str = Field(
        "cpu",
        description="Run the candidates on this ONNX Runtime execution provider: cpu, cuda, qnn, or any other by its "
        "name.",
    )
    provider_options: Settings = Field(
        {}, description="Pass an option to the candidates' provider, as KEY=VALUE. Repeatable."
    )
    provider_library: PathText | None = Field(
        None, description="Load the candidates' provider from this library file, if the provider is a plugin."
    )
    device: Device = Field(None, description="Require the provider to use this kind of device: cpu, gpu or npu.")
    session_options: Settings = Field(
        {}, description="Set an ONNX Runtime session option for the candidates, as KEY=VALUE. Repeatable."
    )
    reference_provider: str = Field("cpu", description="Run the reference on this execution provider.")
    reference_provider_options: Settings = Field(
        {}, description="Pass an option to the reference's provider, as KEY=VALUE. Repeatable."
    )
    batch_size: int | None = Field(
        None,
        ge=1,
        description="Score this many images in each inference. Default: chosen from the device and the image size.",
    )
    threads: int | None = Field(None, ge=1, description="Use this many CPUs. Default: all that the process may use.")
    output_name: str | None = Field(
        None, description="Judge the model's output of this name. It is needed only if several outputs could be meant."
    )


class LatencyOptions(Options):
    """Whether and how the models are timed."""

    no_latency: bool = Field(False, description="Do not time the models.")
    latency_batch_size: int = Field(
        1, ge=1, description="Put this many images in each inference while timing the models."
    )
    latency_seconds: float = Field(2.0, gt=0, description="Spend this many seconds on timing each model.")
