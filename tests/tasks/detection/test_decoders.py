"""Each family's outputs become the boxes that they stand for, in the original picture."""

import numpy as np
import pytest

from olive_image_eval.facts import Output
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.tasks.detection.decoders import DECODERS
from olive_image_eval.tasks.detection.decoders.nms import suppress_overlaps
from olive_image_eval.tasks.detection.detections import Detections
from tests.tasks.detection.families import BOXES, CLASSES, SCORES, SIZE, outputs_of

# A picture of 192x96 in a letterbox of 96x64.
GEOMETRY = Geometry((96, 192), SIZE, (0.5, 0.5), (8, 0))


def decoded(name, arrays, geometry=GEOMETRY):
    read = DECODERS[name].find([Output(key, each.shape, str(each.dtype)) for key, each in arrays.items()], None)
    return DECODERS[name].detections({each.name: arrays[each.name] for each in read}, geometry)


@pytest.mark.parametrize("name", [name for name, each in DECODERS.items() if not each.is_custom])
def test_each_family_gives_the_same_objects(name):
    found = decoded(name, outputs_of(name))
    best = np.argsort(-found.scores)[: np.count_nonzero(found.scores > 0.01)]
    np.testing.assert_allclose(found.corners[best], (BOXES - [0, 8, 0, 8]) * 2, atol=1e-3)
    np.testing.assert_allclose(found.scores[best], SCORES, atol=1e-3)
    np.testing.assert_array_equal(found.classes[best], CLASSES)


@pytest.mark.parametrize("name", ["yolo", "yolox", "detr", "yolo-end2end"])
def test_a_nan_is_no_answer_even_where_a_threshold_would_hide_it(name):
    arrays = outputs_of(name)
    next(iter(arrays.values()))[-1, -2] = np.nan
    assert decoded(name, arrays) is None


def test_coordinates_from_0_to_1_are_scaled_to_the_input():
    (output,) = outputs_of("yolo").values()
    output[:4] /= [[96], [64], [96], [64]]
    found = decoded("yolo", {"Identity": output}, Geometry(SIZE, SIZE))
    np.testing.assert_allclose(found.corners, BOXES, atol=1e-3)


def test_a_box_with_swapped_corners_is_empty():
    arrays = outputs_of("torchvision") | {"boxes": BOXES[:, [2, 1, 0, 3]]}
    corners = decoded("torchvision", arrays).corners
    assert (corners[:, 0] == corners[:, 2]).all()


def test_only_families_that_clip_do():
    geometry = Geometry((40, 60), SIZE)
    assert decoded("yolo", outputs_of("yolo"), geometry).corners.max(axis=0)[2:].tolist() == [60, 40]
    assert decoded("detr", outputs_of("detr"), geometry).corners[:, 2].max() == pytest.approx(90)


def greedy(found, iou, most):
    def overlap(one, other):
        shared = np.prod((np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0))
        return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)

    kept = []
    for at in np.argsort(-found.scores, kind="stable"):
        rivals = (other for other in kept if found.classes[other] == found.classes[at])
        if len(kept) < most and all(overlap(found.corners[at], found.corners[other]) <= iou for other in rivals):
            kept.append(at)
    return kept


@pytest.mark.parametrize(("count", "iou", "most"), [(0, 0.5, 5), (700, 0.3, 300), (700, 0.5, 60)])
def test_nms_is_greedy_nms(count, iou, most):
    rng = np.random.default_rng(0)
    low = rng.uniform(0, 40, (count, 2))
    corners = np.hstack([low, low + rng.uniform(15, 40, (count, 2))]).astype(np.float32)
    found = Detections(corners, rng.random(count).round(2), rng.integers(0, 4, count))
    assert suppress_overlaps(found, iou, most).tolist() == greedy(found, iou, most)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "processor"), [("detr", "Detr"), ("deformable-detr", "DeformableDetr"), ("rt-detr", "RTDetr")]
)
def test_the_detr_family_equals_transformers(name, processor):
    from types import SimpleNamespace

    import torch
    import transformers

    rng = np.random.default_rng(0)
    arrays = {"logits": rng.normal(0, 2, (30, 7)).astype("f"), "pred_boxes": rng.random((30, 4), "f")}
    outputs = SimpleNamespace(**{key: torch.tensor(each)[None] for key, each in arrays.items()})
    process = getattr(transformers, f"{processor}ImageProcessor")().post_process_object_detection
    (theirs,) = process(outputs, threshold=0, target_sizes=[(128, 288)])
    ours = decoded(name, arrays, Geometry((128, 288), SIZE, (1 / 2, 1 / 3)))
    np.testing.assert_allclose(ours.corners, theirs["boxes"], atol=1e-3)
    np.testing.assert_allclose(ours.scores, theirs["scores"], atol=1e-6)
    np.testing.assert_array_equal(ours.classes, theirs["labels"])
