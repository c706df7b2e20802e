"""`tune`, with time for its first setting only. It quantizes, so these models are small networks and no tables."""

from olive_image_eval import tune
from tests.diagnose.models import DIGITS, cnn
from tests.gate.suite import broken, healthy

QUICK = {"calibration_split": "train", "calibration_samples": 40, "pick": "smallest", "no_latency": True}


def tuned(**network):
    def run(bench, **options):
        given = {**DIGITS, **QUICK, "budget": "0.001s", "max_drop": "3%", **options}
        report = tune(cnn(bench.folder / "float.onnx", **network), out=bench.out, **given)
        assert (bench.out / "model.onnx").exists() == (report.exit_code == 0) == bool(report.picked)
        return report

    return run


PAIRS = [
    broken("the only trial is ruined", tuned(outlier=1000), "fail", "max_drop"),
    broken("too few images to tune on", tuned(), "inconclusive", "max_drop", max_samples=30),
    broken("no trial is small enough", tuned(), "fail", "max_size_mb", max_size_mb=0.0001),
    broken(
        "tuned on the judged images",
        tuned(),
        "error",
        "none is left",
        calibration_split="test",
        calibration_samples=2000,
    ),
    healthy("the first trial passes", tuned()),
]
