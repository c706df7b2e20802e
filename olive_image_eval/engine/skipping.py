"""Applies `--skip-invalid` to the images that cannot be read."""

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import SkippedImage
from olive_image_eval.options.base import parse_share


class SkippedImages:
    """The invalid images of a run so far, which may not exceed the count or share of `--skip-invalid`."""

    def __init__(self, limit: str | None, total: int) -> None:
        self._limit = limit
        self._total = total
        self.images: list[SkippedImage] = []

    def add(self, image_id: str, reason: str, label: int | None = None) -> None:
        """Note an invalid image, and raise if it is one too many."""
        self.images.append(SkippedImage(id=image_id, reason=reason, label=label))
        self.require_tolerable(self._total)

    def require_tolerable(self, total: int) -> None:
        """Raise if too many are invalid among the `total` number of images that were tried."""
        if not self.images:
            return
        last = f"{self.images[-1].id}: {self.images[-1].reason.rstrip('.')}"
        if self._limit is None:
            raise EvalError(f"Cannot use {last}. Mend or remove it, or allow some with --skip-invalid (5, or 1%).")
        count = len(self.images)
        if count > int(self._limit) if self._limit.isdecimal() else count / total > parse_share(self._limit):
            raise EvalError(
                f"At least {count:,} of {total:,} images are invalid, more than --skip-invalid {self._limit} "
                f"allows. The last was {last}."
            )
        if count == total:
            raise EvalError(f"Every image is invalid. The last was {last}.")
