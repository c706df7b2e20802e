"""Matches detections to objects by COCO's rules, for all images, overlaps and object sizes at once."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.evidence import Mask, Numbers
from olive_image_eval.records import Predictions, Targets, varying_fields
from olive_image_eval.tasks.detection.detections import ranks_within

OVERLAPS = np.linspace(0.5, 0.95, 10)
"""The IoUs that a match must reach. mAP is the mean over all of them, and every other figure uses the first."""
SIZES = {"all": (-np.inf, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
"""COCO's ranges of an object's area, in square pixels of the original picture. Both ends belong to a range."""
HIT, FALSE_ALARM, IGNORED = 1, 0, -1
_PAIRS_AT_ONCE = 500_000

Places = NDArray[np.intp]


@dataclass(frozen=True)
class BoxList:
    """The boxes of many images, in the order of the images. Every array has a row for each box."""

    images: Places
    classes: NDArray[np.int32]
    corners: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Mask | Places) -> Self:
        return replace(self, **{each.name: getattr(self, each.name)[rows] for each in fields(self)})


@dataclass(frozen=True)
class Objects(BoxList):
    """The objects that are to be found."""

    areas: NDArray[Any]
    crowd: Mask
    ignored: Mask
    """Crowds and difficult objects. Missing one costs nothing, and any number of detections may match it."""

    @classmethod
    def of(cls, targets: Targets) -> "Objects":
        """Return the true objects of all images."""
        images, *columns, crowd, difficult = _flat(targets, "classes", "corners", "areas", "crowd", "difficult")
        classes, corners, areas = columns
        return cls(images, classes, corners, areas, crowd, crowd | difficult)

    def counted(self, size: str = "all") -> Mask:
        """Return which objects must be found when the objects of one size are judged."""
        return ~self.ignored & has_size(self.areas, size)


@dataclass(frozen=True)
class Found(BoxList):
    """A model's detections. Those of one image are in the order of their scores, the highest first."""

    scores: NDArray[np.float32]

    @classmethod
    def of(cls, predictions: Predictions) -> "Found":
        """Return the detections of all images."""
        return cls(*_flat(predictions, "classes", "corners", "scores"))

    def above(self, threshold: float) -> "Found":
        """Return the detections that an application with this threshold would show."""
        return self[self.scores > np.float32(threshold)]

    def as_objects(self) -> Objects:
        """Return the detections as objects that another model is to find."""
        none = np.zeros(len(self), bool)
        return Objects(self.images, self.classes, self.corners, box_areas(self.corners), none, none)


@dataclass(frozen=True)
class Matches:
    """What became of each detection."""

    found: Found
    objects: Objects
    outcomes: NDArray[np.int8]
    """Sizes x overlaps x detections: `HIT`, `FALSE_ALARM` or `IGNORED`."""
    partners: Places
    """The object that each detection hit, among all sizes and at an IoU of 0.5, or -1."""

    @property
    def false_alarms(self) -> Mask:
        """Which detections match no object at an IoU of 0.5."""
        return np.asarray(self.outcomes[0, 0] == FALSE_ALARM)

    @property
    def object_scores(self) -> Numbers:
        """The score with which each object was found at an IoU of 0.5. It is 0 for one that was not found."""
        hits = self.partners >= 0
        return np.bincount(self.partners[hits], self.found.scores[hits], len(self.objects)).astype(np.float64)


def match(found: Found, objects: Objects, *, fully: bool = False) -> Matches:
    """Match the detections at an IoU of 0.5 or, with `fully`, at every overlap and for every size.

    Each detection in turn, the highest score first, takes the free object of its class that it overlaps most. It takes
    an ignored object only where there is no other. Detections compete only within an image and a class, so each round
    handles the next detection of every image and class together.
    """
    sizes, overlaps = (list(SIZES), OVERLAPS) if fully else (["all"], OVERLAPS[:1])
    areas, counted = box_areas(found.corners), np.array([objects.counted(size) for size in sizes])
    unmatched = np.array([np.where(has_size(areas, size), FALSE_ALARM, IGNORED) for size in sizes], np.int8)
    outcomes, partners = np.repeat(unmatched[:, None], len(overlaps), axis=1), np.full(len(found), -1)
    is_taken = np.zeros((len(sizes), len(overlaps), len(objects)), bool)
    for detections, candidates, ious in _rounds(found, objects):
        count, starts = len(ious), np.flatnonzero(np.diff(detections, prepend=-1))
        preference = (np.arange(count) + count * counted[:, None, candidates]).astype(np.int32)
        is_open = (ious >= overlaps[:, None]) & ~is_taken[:, :, candidates]
        best = np.maximum.reduceat(np.where(is_open, preference, -1), starts, axis=2)
        size, overlap, _ = np.nonzero(best >= 0)
        is_hit, pair = np.divmod(best[best >= 0], count)
        outcomes[size, overlap, detections[pair]] = np.where(is_hit, HIT, IGNORED)
        is_taken[size, overlap, candidates[pair]] = ~objects.ignored[candidates[pair]]
        plain = pair[(size == 0) & (overlap == 0) & (is_hit == 1)]
        partners[detections[plain]] = candidates[plain]
    return Matches(found, objects, outcomes, partners)


def box_areas(corners: NDArray[Any]) -> Numbers:
    """Return the area of each box."""
    return np.asarray((corners[:, 2:].astype(np.float64) - corners[:, :2]).prod(axis=1))


def has_size(areas: NDArray[Any], size: str) -> Mask:
    """Return which areas lie in one of the `SIZES`."""
    return np.asarray((areas >= SIZES[size][0]) & (areas <= SIZES[size][1]))


def iou(boxes: NDArray[Any], others: NDArray[Any], crowd: Mask | bool = False) -> Numbers:
    """Return the IoU of each pair of boxes. Where the other box is a crowd, it is the share of the box inside it."""
    sides = np.minimum(boxes[:, 2:], others[:, 2:]).astype(np.float64) - np.maximum(boxes[:, :2], others[:, :2])
    shared, own = sides.clip(0).prod(axis=1), box_areas(boxes)
    union = np.where(crowd, own, own + box_areas(others) - shared)
    return np.asarray(np.divide(shared, union, out=np.zeros(len(shared)), where=shared > 0))


def _rounds(found: Found, objects: Objects) -> Iterator[tuple[Places, Places, Numbers]]:
    """Yield the close pairs of a detection and an object, by round. A detection's best object comes last."""
    width = 1 + int(max(found.classes.max(initial=0), objects.classes.max(initial=0)))
    cells, of_objects = (each.images * width + each.classes for each in (found, objects))
    by_cell = np.argsort(of_objects, kind="stable")
    first, end = (np.searchsorted(of_objects[by_cell], cells, side) for side in ("left", "right"))
    counts, close = end - first, []
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    for some in np.split(np.arange(len(found)), cuts):
        detections = np.repeat(some, counts[some])
        candidates = by_cell[np.repeat(end[some] - counts[some].cumsum(), counts[some]) + np.arange(len(detections))]
        ious = iou(found.corners[detections], objects.corners[candidates], objects.crowd[candidates])
        close.append([each[ious >= OVERLAPS[0]] for each in (detections, candidates, ious)])
    detections, candidates, ious = map(np.concatenate, zip(*close, strict=True))
    competing, of_pair = np.unique(detections, return_inverse=True)
    rounds = ranks_within(cells[competing])[of_pair]
    order = np.lexsort((candidates, ious, detections, rounds))
    for start, stop in pairwise([0, *np.bincount(rounds).cumsum()]):
        yield detections[order[start:stop]], candidates[order[start:stop]], ious[order[start:stop]]


def _flat(records: NDArray[Any], *names: str) -> list[NDArray[Any]]:
    """Return the image of each box, and then some fields of all images' records, each joined into one array."""
    images = np.repeat(np.arange(len(records)), np.fromiter(map(len, records[names[0]]), np.intp))
    empty = {name: np.zeros(0, item) for name, item in varying_fields(records.dtype).items()}
    return [images, *(np.concatenate([empty[name], *records[name]]) for name in names)]
