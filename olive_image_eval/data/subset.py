"""`Subset`, a source that holds some of another source's images."""

from collections.abc import Iterator, Sequence

from olive_image_eval.data.source import ImageData, Source
from olive_image_eval.data.targets import Boxes
from olive_image_eval.errors import InvalidImageError


class Subset(Source):
    """The images at some positions of another source, in the order of those positions."""

    def __init__(self, whole: Source, positions: Sequence[int]) -> None:
        super().__init__(whole.description, [whole.entries[position] for position in positions], whole.class_names)
        self.split, self.findings = whole.split, whole.findings
        self.lists_all_labels, self.picked_class_column = whole.lists_all_labels, whole.picked_class_column
        self.masks = None if whole.masks is None else Subset(whole.masks, positions)
        self.has_boxes, self.whole = whole.has_boxes, whole
        """The full source. Labels are matched on it, because a few images may not show that they count from 1."""
        self._positions = positions

    def __len__(self) -> int:
        return len(self.entries)

    def column(self, name: str) -> Sequence[str]:
        values = self.whole.column(name)
        return [values[position] for position in self._positions]

    def boxes(self, position: int) -> Boxes | None:
        are_forgotten = self.whole.has_boxes and not self.has_boxes
        return None if are_forgotten else self.whole.boxes(self._positions[position])

    def read(self, positions: Sequence[int]) -> Iterator[ImageData | InvalidImageError]:
        return self.whole.read([self._positions[position] for position in positions])
