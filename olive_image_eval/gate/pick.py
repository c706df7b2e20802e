"""`--pick`: chooses the model to ship among the candidates that passed."""

from collections.abc import Sequence

from olive_image_eval.facts import ModelFacts
from olive_image_eval.gate.latency import is_slower, summarize_latency


def pick(models: Sequence[ModelFacts], by: str) -> ModelFacts:
    """Return the fastest or the smallest model. Among models whose timings cannot be told apart, the smallest wins."""
    if by == "fastest":
        fastest = max(
            models, key=lambda model: summarize_latency(model.timing).images_per_second if model.timing else 0
        )
        models = [model for model in models if not is_slower(model.timing, fastest.timing)]
    return min(models, key=lambda model: model.size_bytes or float("inf"))
