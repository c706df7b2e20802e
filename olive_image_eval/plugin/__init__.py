"""The Olive plugin. Importing it registers the data components, the evaluator and a surgeon with Olive.

When `olive run` imports it for a workflow that has our evaluator, the launcher takes the run over.
"""

import olive  # noqa: F401  It comes first, so that a slim install is told of the extra that brings all the rest.

from olive_image_eval.plugin.components import image_dataset, image_post_process, image_pre_process
from olive_image_eval.plugin.dataloader import image_dataloader
from olive_image_eval.plugin.evaluator import ImageClassificationEvaluator
from olive_image_eval.plugin.launcher import NotPassedError, run_workflow
from olive_image_eval.plugin.log_filters import add_log_filters
from olive_image_eval.plugin.olive_command import take_over_olive_run
from olive_image_eval.plugin.provider_setup import prepare_providers
from olive_image_eval.plugin.surgeons import NameNodes

__all__ = [
    "ImageClassificationEvaluator",
    "NameNodes",
    "NotPassedError",
    "image_dataloader",
    "image_dataset",
    "image_post_process",
    "image_pre_process",
    "run_workflow",
]

add_log_filters()
prepare_providers()
take_over_olive_run()  # It comes last, since it may not return.
