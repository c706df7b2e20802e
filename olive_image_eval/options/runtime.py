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

    provider: str = Field("cpu", description="Execution provider of the candidates: cpu, cuda, qnn, or any by name.")
    provider_options: Settings = Field({}, description="Options of that provider, as KEY=VALUE.")
    provider_library: PathText | None = Field(None, description="The library file of that provider, if it is a plugin.")
    device: Device = Field(None, description="The device that the provider must use: cpu, gpu or npu.")
    session_options: Settings = Field({}, description="ONNX Runtime session options of the candidates, as KEY=VALUE.")
    reference_provider: str = Field("cpu", description="Execution provider of the reference.")
    reference_provider_options: Settings = Field({}, description="Options of that provider, as KEY=VALUE.")
    batch_size: int | None = Field(None, ge=1, description="Images per inference while scoring.")
    threads: int | None = Field(None, ge=1, description="CPUs to use. Default: all that the process may use.")
    output_name: str | None = Field(None, description="The output with the class scores, where several could be.")


class LatencyOptions(Options):
    """Whether and how the models are timed."""

    no_latency: bool = Field(False, description="Do not time the models.")
    latency_batch_size: int = Field(1, ge=1, description="Images per inference while timing.")
    latency_seconds: float = Field(2.0, gt=0, description="Time to spend on timing each model.")
