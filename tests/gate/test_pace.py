import pytest

from olive_image_eval.facts import CPU, DataFacts, Environment, ModelFacts, Placement, RunFacts
from olive_image_eval.gate.pace import pace_advice

ON_CPU = Placement(provider=CPU, device="cpu", nodes={})
CUDA = Placement(provider="CUDAExecutionProvider", device="gpu", nodes={})
TENSORRT = Placement(provider="TensorrtExecutionProvider", device="gpu", nodes={})
QNN = Placement(provider="QNNExecutionProvider", device="npu", nodes={})
SIMULATED = QNN.model_copy(update={"simulated": True})


def advice(placements, seconds, **options):
    """`seconds` are those of reading, decoding, the reference and the candidate, on 16 cores."""
    run = RunFacts.model_construct(
        models=[
            ModelFacts.model_construct(name=name, placement=each) for name, each in zip("ab", placements, strict=True)
        ],
        seconds=dict(zip(("reading", "decoding", "model a", "model b"), seconds, strict=False)),
        environment=Environment.model_construct(cpus=16),
        data=DataFacts.model_construct(),
        options=options,
    )
    return pace_advice(run)


@pytest.mark.parametrize(
    ("placements", "seconds", "said"),
    [
        ((ON_CPU, CUDA), (5, 200, 3000, 10), "--reference-provider cuda"),
        ((ON_CPU, TENSORRT), (5, 200, 3000, 10), "--reference-provider cuda"),
        ((ON_CPU, QNN), (5, 200, 3000, 10), "Inference on the CPU"),
        ((ON_CPU, QNN), (5, 200, 3000, 300), "the NPU"),
        ((ON_CPU, SIMULATED), (5, 200, 3000, 300), "Inference on the CPU"),
        ((ON_CPU, CUDA), (5, 200, 0, 10), "Decoding"),
        ((CUDA, CUDA), (5, 200, 10, 5), "the GPU"),
        ((CUDA, CUDA), (60, 200, 10, 5), "Reading"),
        ((ON_CPU, ON_CPU), (5, 200, 3000, 1500), "more cores"),
    ],
)
def test_the_busiest_part_is_named(placements, seconds, said):
    assert said in advice(placements, seconds)


def test_cores_that_were_left_unused_are_offered_first():
    assert "--threads" in advice((CUDA, CUDA), (5, 200, 10, 5), threads=2)


@pytest.mark.parametrize(("seconds", "options"), [((), {}), ((0.1, 9, 9, 9), {}), ((5, 200, 900, 9), {"ray": "auto"})])
def test_nothing_is_said_of_old_short_or_spread_runs(seconds, options):
    assert advice((ON_CPU, ON_CPU), seconds, **options) is None
