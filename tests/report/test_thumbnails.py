import io
from collections import Counter
from dataclasses import replace

import numpy as np
from PIL import Image

from olive_image_eval.engine import thumbnails
from olive_image_eval.engine.thumbnails import ThumbnailChooser, with_few_thumbnails
from olive_image_eval.report.gallery import gallery
from olive_image_eval.tasks import task_of
from tests.report.runs import build, judged

PICTURE = np.zeros((8, 8, 3), np.uint8)


def pictured(records):
    chooser = ThumbnailChooser(task_of(records.facts))
    for start in range(0, len(records.ids), 64):
        some = records.rows(slice(start, start + 64))
        chooser.offer(some, [PICTURE] * len(some.ids))
    return with_few_thumbnails(replace(records, thumbnails=chooser.by_id()))


def test_a_ruined_candidate_leaves_room_for_the_worst_class_of_another():
    records = build([(1000, 0), (0, 0)], images=2000, classes=200)
    # The class comes last, when every place is taken, and the reference is less sure of it than of any other.
    late = slice(1500, 1585)
    records.labels[late] = records.predictions[0]["top_k"][late, :1] = records.predictions[1]["top_k"][late, :1] = 7
    records.predictions[0]["probabilities"][late, 0] = 0.1
    for rows in (late, slice(1000, 1300)):
        records.predictions[2]["top_k"][rows, 0] = records.labels[rows, 0] + 1
    records = pictured(records)
    cards = gallery(*judged(records)).cards
    assert len(records.thumbnails) == 120
    assert all(card.jpeg_base64 for card in cards)
    assert Counter(tuple(card.lost) for card in cards) == {(False, True, False): 60, (False, False, True): 60}
    assert sum(card.main_class == 7 for card in cards[:10]) >= 4


def test_every_changed_image_without_a_label_gets_a_large_picture_up_to_the_bound(monkeypatch):
    records = build([(100, 0), (0, 50)], labelled=False)
    records.facts.limits = {"label_changes": True}
    kept = pictured(records).thumbnails
    assert set(kept) == {*records.ids[:100], *records.ids[400:450]}
    assert {Image.open(io.BytesIO(jpeg)).size for jpeg in kept.values()} == {(384, 384)}
    monkeypatch.setattr(thumbnails, "MOST_TO_LABEL", 10)
    assert len(pictured(records).thumbnails) == 10


def test_a_single_model_has_pictures_only_without_labels():
    assert not pictured(build([], images=30)).thumbnails
    assert len(pictured(build([], images=30, labelled=False)).thumbnails) == 30
