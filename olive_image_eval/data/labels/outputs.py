"""`ModelClasses` holds what is known of the model's classes, and looks class names up among them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from olive_image_eval.data import codes
from olive_image_eval.data.labels import imagenet
from olive_image_eval.data.labels.files import read_class_names
from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.findings import Finding
from olive_image_eval.options.data import LabelOptions

_PLACEHOLDER = re.compile(r"LABEL_[0-9]+")

MatchedBy = Literal["name", "user", "assumption"]


class ModelClasses:
    """The number and the names of the model's classes, from `--labels` or from the model.

    Its class indices are positions in `names`. The offset that leads from those to the outputs is added later.
    """

    def __init__(
        self, options: LabelOptions, count: int | None, model_names: Sequence[str] | None, named_by: str
    ) -> None:
        self.names: list[str] | None = None
        self.origin = "ImageNet's classes"
        """The source of the names, as messages word it."""
        self.matched_by: MatchedBy = "name" if options.labels is None else "user"
        self.findings: list[Finding] = []
        if options.labels is not None:
            self.names, self.origin = read_class_names(options.labels), "--labels"
            if not _fits(len(self.names), count, options.label_offset):
                raise EvalError(
                    f"--labels names {len(self.names)} classes ({some(self.names)}), but the model has {count} "
                    "outputs. Give one name for each output, with no title or header."
                )
        elif model_names and not all(map(_PLACEHOLDER.fullmatch, model_names)):
            if _fits(len(model_names), count, options.label_offset):
                self.names, self.origin = list(model_names), named_by
            else:
                self.findings.append(
                    codes.CLASS_NAMES_NOT_USED(
                        f"The model's configuration names {len(model_names)} classes for {count} outputs, "
                        "so those names were not used."
                    )
                )
        self.count = len(self.names) + max(options.label_offset or 0, 0) if self.names and count is None else count

    @cached_property
    def imagenet_start(self) -> int | None:
        """The position in `names` at which ImageNet's 1,000 classes begin in their usual order, or None."""
        if self.names is None:
            return 0 if self.count in (None, 1000, 1001) else None
        starts = (0, 1) if len(self.names) <= 1001 else ()
        return next((at for at in starts if imagenet.in_canonical_order(self.names[at : at + 1000])), None)

    def matches(self, name: str, meanings: Sequence[int]) -> list[int]:
        """Return the model's classes that a name may mean. `meanings` are the ImageNet classes that it may mean."""
        # Before the model's own names, among which "maillot" would seem to have one meaning.
        if self.imagenet_start is not None and meanings:
            return [self.imagenet_start + index for index in meanings]
        alike = self._by_key.get(imagenet.name_key(name), [])
        exact = [index for index in alike if self.names and self.names[index] == name]
        return exact or alike or sorted({at for index in meanings for at in self._by_imagenet_class.get(index, [])})

    def explain(self, name: str, matches: Sequence[int]) -> str:
        """Return a sentence that says why a name has no match, or has several."""
        if matches:
            return f"The class {name!r} may mean {' or '.join(map(self._describe, matches))}."
        known = self.names or [imagenet.short_name(index) for index in range(imagenet.CLASS_COUNT)]
        return f"The class {name[:130]!r} is not in {self.origin} ({some(known)}).{suggest(name, known)}"

    def readable_names(self) -> list[str] | None:
        """Return the class names to show in reports, or None if the classes have no names."""
        if self.names is None:
            return None if self.imagenet_start is None else [imagenet.short_name(index) for index in range(1000)]
        return [_readable(name) for name in self.names]

    def _describe(self, index: int) -> str:
        if self.imagenet_start is not None and 0 <= index - self.imagenet_start < imagenet.CLASS_COUNT:
            return imagenet.describe(index - self.imagenet_start)
        return f"output {index}"

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, name in enumerate(self.names or ()):
            found[imagenet.name_key(name)].append(index)
        return found

    @cached_property
    def _by_imagenet_class(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for index, name in enumerate(self.names or ()):
            for meaning in imagenet.candidates(name):
                found[meaning].append(index)
        return found


def _fits(names: int, outputs: int | None, offset: int | None) -> bool:
    return outputs in (None, names, names + max(offset or 0, 0)) or (names, outputs) == (1000, 1001)


def _readable(name: str) -> str:
    """Return the first lemma for a synset or a lemma list of ImageNet, and any other name as it is."""
    meanings = imagenet.candidates(name)
    return imagenet.short_name(meanings[0]) if meanings and ("," in name or imagenet.is_synset(name)) else name
