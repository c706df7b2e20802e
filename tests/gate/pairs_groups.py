"""Images that belong together, such as the frames of a clip, are one piece of evidence."""

import numpy as np
from PIL import Image

from tests.gate.suite import Row, broken, healthy, right


def clips(count, frames, misread=()):
    """Clip n shows the class n, which both models take for the next if the clip is `misread`."""
    answers = [(clip + (clip in misread)) % 10 for clip in range(count)]
    return [
        Row(clip % 10, answer, answer, {"clip": clip}) for clip, answer in enumerate(answers) for _ in range(frames)
    ]


def filmed(scenes, frames):
    """Scenes in three colours, whose frames differ by sensor noise. The models name the strongest colour."""

    def run(bench, **options):
        random = np.random.default_rng(0)
        for number in range(scenes):
            scene = random.integers(10, 120, (32, 32, 3)) + 100 * np.eye(3, dtype=int)[number % 3]
            (folder := bench.folder / "frames" / str(number % 3)).mkdir(parents=True, exist_ok=True)
            for frame in range(frames):
                pixels = np.uint8(scene + random.integers(-1, 2, scene.shape))
                Image.fromarray(pixels).save(folder / f"clip{number}_{frame}.png")

        def colour(batch):
            return batch.mean(axis=(2, 3))

        return bench.compare(colour, colour, bench.folder / "frames", **{"group_by": None} | options)

    return run


SWAPPED_CLIPS = clips(8, 30) + [
    Row(label, 17 - label, 17 - label, {"clip": label}) for label in (8, 9) for _ in range(30)
]

PAIRS = [
    broken("ten clips of 30 frames", clips(10, 30), "inconclusive", "max_drop", group_by="clip"),
    broken(
        "one clip",
        [Row(n % 10, n % 10, n % 10, {"clip": 0}) for n in range(400)],
        "inconclusive",
        "max_drop",
        group_by="clip",
    ),
    broken(
        "ten clips, stopped early",
        clips(10, 100),
        "inconclusive",
        "max_drop",
        group_by="clip",
        early_stop=True,
        max_drop="5%",
    ),
    broken("two misread clips are no other order", SWAPPED_CLIPS, "inconclusive", "max_drop", group_by="clip"),
    broken("ten scenes with sensor noise", filmed(10, 30), "inconclusive", "max_drop"),
    broken("ten scenes, named by their files", filmed(10, 30), "inconclusive", "max_drop", group_pattern=r"(clip\d+)_"),
    broken("three folders", filmed(300, 1), "inconclusive", "max_drop", group_by="folder"),
    broken("a pattern that names no group", filmed(3, 1), "error", "does not match", group_pattern=r"(take\d+)"),
    broken("an image without a group", right(3, clip="a") + right(1, clip=""), "error", "no value", group_by="clip"),
    healthy("600 pairs of images", clips(600, 2), group_by="clip"),
    healthy("300 clips, stopped early", clips(300, 4), group_by="clip", early_stop=True, max_drop="5%"),
    healthy("300 different scenes", filmed(300, 1)),
    healthy("frames that are declared independent", filmed(10, 30), group_by="none"),
]
