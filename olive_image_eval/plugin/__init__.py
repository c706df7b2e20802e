"""Importing this package registers the components and the evaluator with Olive."""

import atexit

import olive  # noqa: F401  First, so that a slim install is told of the extra that brings all the rest.

from olive_image_eval.plugin.components import image_dataset, image_post_process, image_pre_process
from olive_image_eval.plugin.dataloader import image_dataloader
from olive_image_eval.plugin.evaluator import ImageClassificationEvaluator
from olive_image_eval.plugin.failing import leave_nothing_stale
from olive_image_eval.plugin.provider_setup import prepare_providers

__all__ = [
    "ImageClassificationEvaluator",
    "image_dataloader",
    "image_dataset",
    "image_post_process",
    "image_pre_process",
]

prepare_providers()
atexit.register(leave_nothing_stale)
