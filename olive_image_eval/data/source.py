"""`Source`, which every reader returns. It lists all images with their labels, and reads their content on demand."""

import hashlib
import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.targets import Boxes
from olive_image_eval.errors import EvalError, InvalidImageError, suggest
from olive_image_eval.findings import Finding

MAX_IMAGE_BYTES = 256 * 2**20
"""Per file and per record. An uncompressed 60-megapixel TIFF has 180 MB."""

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")

ImageData = bytes | NDArray[np.uint8]
"""An encoded image file or, where the source stores pixels, an RGB array of height x width x 3."""

ReadImages = Callable[[Sequence[int]], Iterator[ImageData | InvalidImageError]]
"""A function that does what `Source.read` does."""


@dataclass(frozen=True, slots=True)
class Entry:
    """The id and the labels of one image."""

    id: str
    """Unique in the source and the same on every machine: a relative path with forward slashes, or a record's key."""
    labels: tuple[int, ...]
    """Indices into `class_names`, or bare class numbers where the source has no names. Empty when unlabelled."""


@dataclass
class Index:
    """What a reader finds out without reading any image. `Source` describes the fields."""

    entries: Sequence[Entry]
    class_names: Sequence[str] | None = None
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)
    lists_all_labels: bool = False
    picked_class_column: str | None = None
    findings: list[Finding] = field(default_factory=list)
    object_classes: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Source(ABC):
    """One split of a dataset."""

    def __init__(self, description: str, entries: Sequence[Entry], class_names: Sequence[str] | None = None) -> None:
        self.description = description
        self.entries = entries
        self.class_names = class_names
        self.split: str | None = None
        self.findings: list[Finding] = []
        self.columns: Mapping[str, Sequence[object]] = {}
        """The cells of a table's columns as they are stored, one for each entry. `column` gives them as text."""
        self.lists_all_labels = False
        """The data says yes or no for every class, so an entry without labels is known to have no class."""
        self.picked_class_column: str | None = None
        """The single column that `--label-column` chose from a table that has a yes/no column for each class."""
        self.has_boxes = False
        """The labels are those of objects, which `boxes` gives. An entry then lists the classes of its objects."""
        self.object_classes: Mapping[str, Sequence[str]] = {}
        """The names of the classes in each of a table's columns of objects, where its format stores them."""
        self.masks: Source | None = None
        """A source whose picture at each position is that image's mask. Its id is empty if the image has none."""
        self.temporary: object = None
        """The temporary folder that holds the images, if there is one. It lasts as long as this reference."""

    def column(self, name: str) -> Sequence[str]:
        """Return a column of the data as text, with a value for each entry. A missing value is empty.

        Values that differ only in letter case are the same value, and all get its most frequent spelling.
        """
        if not self.columns:
            raise EvalError(
                f"There is no column {name!r}, as {self.description} has no columns. List the images in a CSV file "
                "with that column, and give that file to --data."
            )
        found = find_column(self.description, list(self.columns), name, "--slice-by or --group-by")
        texts = [cell_text(cell) for cell in self.columns[found]]
        usual = {text.casefold(): text for text, _ in reversed(Counter(texts).most_common())}
        return [usual[text.casefold()] for text in texts]

    def forget_labels(self) -> None:
        """Make every image an unlabelled one."""
        self.entries = [Entry(entry.id, ()) for entry in self.entries]
        self.class_names = self.picked_class_column = self.masks = None
        self.lists_all_labels = self.has_boxes = False

    def boxes(self, position: int) -> Boxes | None:
        """Read the objects in one image, for a source that has such. None means that the image is unlabelled."""
        return None

    @abstractmethod
    def read(self, positions: Sequence[int]) -> Iterator[ImageData | InvalidImageError]:
        """Yield the content of the image at each position of `entries`, in the order given, without decoding it.

        An unreadable image is yielded as its error, so that it can be skipped. A damaged container raises an error.
        """


class IndexedSource(Source):
    """A source made of an `Index` and a function that reads images. Data loaders pickle both for their workers."""

    def __init__(
        self, description: str, index: Index, read: ReadImages, split: str | None = None, temporary: object = None
    ) -> None:
        super().__init__(description, index.entries, index.class_names)
        self.split, self.columns, self.findings = split, index.columns, index.findings
        self.lists_all_labels, self.picked_class_column = index.lists_all_labels, index.picked_class_column
        self.object_classes, self._read = index.object_classes, read
        self.temporary = temporary

    def read(self, positions: Sequence[int]) -> Iterator[ImageData | InvalidImageError]:
        yield from self._read(positions)  # As a generator, it keeps the source and its temporary folder alive.


def column_list(columns: Sequence[str]) -> str:
    """Join the names of columns into a text that is short enough for a message."""
    return ", ".join(column[:40] for column in columns[:30]) + (" and more" if columns[30:] else "")


def plain_name(column: str) -> str:
    """Return a column's name in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def find_column(where: str, columns: Sequence[str], wanted: str, flag: str) -> str:
    """Return the column that matches the name `wanted`, which the user gave to the option `flag`."""
    alike = [column for column in columns if plain_name(column) == plain_name(wanted)]
    if not alike:
        raise EvalError(
            f"{flag}: {where} has no column {wanted!r}, only: {column_list(columns)}.{suggest(wanted, columns)}"
        )
    return wanted if wanted in alike else alike[0]


def as_displayed(text: str) -> str:
    """Return a text without what nobody can see in it, so that texts that look the same are equal.

    Any run of white space, no-break spaces included, becomes one space. Accents are joined to their letters.
    """
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))).split())


def cell_text(cell: object) -> str:
    """Return a cell as trimmed text that is the same in every format. 3, 3.0 and "3.0" all give "3"."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, list | tuple):
        return "|".join(map(cell_text, cell))
    text = as_displayed(str(cell))
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.partition(".")[0] if text.endswith("0") and re.fullmatch(r"-?[0-9]+\.0+", text) else text


def content_hash(image: ImageData) -> bytes:
    """Return the SHA-256 of an image's content, which identifies it in the cache and across datasets."""
    if isinstance(image, bytes):
        return hashlib.sha256(image).digest()
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()
