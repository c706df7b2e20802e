"""Times models against each other, so that whatever else slows the machine slows them alike.

A round loads every model anew and lets the models take short turns. What one model measured in one round is a block.
Blocks are the independent samples of the statistics: runs that follow each other are alike, and a loaded model keeps
its luck with memory and threads until it is loaded again.
"""

import statistics
import time
from collections.abc import Sequence

from olive_image_eval.facts import Timing
from olive_image_eval.options.runtime import LatencyOptions
from olive_image_eval.runners.base import Model, Stopwatch, Tensors

ROUNDS = 6
_TURN_MS = 40
# These two bound the stored timings of a model that takes microseconds.
_MAX_TURN_RUNS = 50
_ENOUGH_BLOCK_RUNS = 500


def time_models(
    models: Sequence[Model], images: Sequence[Sequence[Tensors]], options: LatencyOptions, threads: int
) -> list[Timing | None]:
    """Return each model's timing, or None for one that cannot be timed.

    The first of several models is the reference. `images` holds a few preprocessed images for each model.
    """
    watches = _stopwatches(models, images, options.latency_batch_size, threads)
    order = list(watches)
    blocks: dict[int, list[list[float]]] = {at: [] for at in order}
    startups: dict[int, list[float]] = {at: [] for at in order}
    for number in range(ROUNDS):
        for at in order:
            if number:
                watches[at].restart()
            startups[at].append(watches[at].startup_ms)
        for at, block in _round({at: watches[at] for at in order}, options.latency_seconds / ROUNDS).items():
            blocks[at].append(block)
        order = order[1:] + order[:1]
    timings = {
        at: Timing(
            provider=watch.provider,
            device=watch.device,
            batch_size=watch.batch_size,
            threads=threads,
            startup_ms=statistics.median(startups[at]),
            blocks_ms=blocks[at],
            runtime=models[at].runtime,
        )
        for at, watch in watches.items()
    }
    return [timings.get(at) for at in range(len(models))]


def _stopwatches(
    models: Sequence[Model], images: Sequence[Sequence[Tensors]], batch_size: int, threads: int
) -> dict[int, Stopwatch]:
    """The reference comes last, because it takes the candidates' device and, if they agree on one, their batch size."""
    timed = [at for at in range(1, len(models)) if models[at].can_be_timed]
    watches = {at: models[at].stopwatch(images[at], batch_size, threads) for at in timed}
    if models[0].can_be_timed:
        sizes = {watch.batch_size for watch in watches.values()}
        beside = models[timed[0]] if timed else None
        watches[0] = models[0].stopwatch(images[0], sizes.pop() if len(sizes) == 1 else batch_size, threads, beside)
    return watches


def _round(watches: dict[int, Stopwatch], seconds_per_model: float) -> dict[int, list[float]]:
    runs = {at: max(1, int(_TURN_MS / max(each.run(), _TURN_MS / _MAX_TURN_RUNS))) for at, each in watches.items()}
    blocks: dict[int, list[float]] = {at: [] for at in watches}
    end = time.perf_counter() + seconds_per_model * len(watches)
    while True:
        # The models take turns there and back, so that a drift in the machine's speed cancels.
        for at in (*watches, *reversed(watches)):
            if runs[at] > 1:
                watches[at].run()  # This refills the caches that the others emptied, which only a fast model feels.
            blocks[at] += [watches[at].run() for _ in range(runs[at])]
        if time.perf_counter() >= end or min(map(len, blocks.values())) >= _ENOUGH_BLOCK_RUNS:
            return blocks
