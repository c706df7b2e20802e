"""One workflow whose passes are cached, so that what is timed is its evaluation. Imports are left out."""

import json
import sys
import tempfile
import time
from pathlib import Path

import datasets  # noqa: F401
import timm  # noqa: F401
import transformers.models.timm_wrapper.modeling_timm_wrapper  # noqa: F401
from olive.workflows import run

from olive_image_eval.plugin import run_workflow


def with_stock_evaluator(workflow, photos, scratch):
    data = {
        "name": "judged",
        "type": "HuggingfaceContainer",
        "user_script": str(Path(__file__).with_name("recipe_script.py")),
        "load_dataset_config": {"data_name": "imagefolder", "data_dir": photos, "split": "train", "cache_dir": scratch},
        "pre_process_data_config": {"type": "recipe_pre_process"},
        "post_process_data_config": {"type": "recipe_post_process"},
        "dataloader_config": {"batch_size": 1},
    }
    data["load_dataset_config"]["drop_labels"] = False
    score = {"name": "accuracy_score", "metric_config": {"task": "multiclass", "num_classes": 1000}}
    metric = {"name": "accuracy", "type": "accuracy", "data_config": "judged", "sub_types": [score]}
    return workflow | {
        "data_configs": [*workflow["data_configs"], data],
        "evaluators": {"gate": {"metrics": [metric]}},
        "evaluate_input_model": True,
        "clean_evaluation_cache": True,
    }


if __name__ == "__main__":
    evaluator, photos = sys.argv[1:]
    workflow = json.loads(Path("workflow.json").read_text())
    workflow["evaluators"]["gate"].update(no_cache=True, no_latency=True)
    metrics = Path("output/metrics.json")
    metrics.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        run(with_stock_evaluator(workflow, photos, scratch)) if evaluator == "stock" else run_workflow(workflow)
        seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "top1": next(iter(json.loads(metrics.read_text()).values()))["value"]}))
