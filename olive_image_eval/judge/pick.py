"""`--pick`: the one to ship, of the candidates that may."""

from collections.abc import Sequence

from olive_image_eval.facts import ModelFacts
from olive_image_eval.judge.latency import speedup, summarize_latency


def pick(models: Sequence[ModelFacts], by: str) -> ModelFacts:
    """Timing decides only beyond its own noise. Among those that it cannot tell apart, the smallest wins."""
    if by == "fastest":
        fastest = max(
            models, key=lambda model: summarize_latency(model.timing).images_per_second if model.timing else 0
        )
        models = [model for model in models if not _is_slower(model, fastest)]
    return min(models, key=lambda model: model.size_bytes or float("inf"))


def _is_slower(model: ModelFacts, other: ModelFacts) -> bool:
    mine, theirs = model.timing, other.timing
    if mine is None or theirs is None:
        return False
    if mine.elsewhere or theirs.elsewhere:
        return summarize_latency(mine).low_ms / mine.batch_size > summarize_latency(theirs).high_ms / theirs.batch_size
    return speedup(mine, theirs).low > 1
