"""What the names of a dataset's files and folders say about their content."""

import posixpath
import re

from olive_image_eval.data.splits import is_split_name, split_in_name

_IMAGES = r"(\w+[_-]|jpeg)?(images|imgs?)([_-]\w+)?"
_GENERIC = re.compile(rf"{_IMAGES}|image|jpe?g|png|photos|pictures|data(set)?", re.IGNORECASE)
_LISTS = re.compile(
    r"(.*[\W_])?(annot\w*|meta(data)?|labels?|lists?|csvs?|imagesets|ground_?truth|gt|manifests?|splits?)",
    re.IGNORECASE,
)
_DERIVED = re.compile(r"(.*[\W_])?(masks?|trimaps?|segmentation\w*|annotations?|thumb(nail)?s?)", re.IGNORECASE)


def is_generic_folder(name: str) -> bool:
    """Tell whether a folder has a name such as `images` or `data`, which is no class."""
    return _GENERIC.fullmatch(name) is not None


def is_images_folder(name: str) -> bool:
    """Tell whether a folder is named as the folder of a dataset's photos is, such as `images` or `JPEGImages`."""
    return re.fullmatch(_IMAGES, name, re.IGNORECASE) is not None


def is_lists_folder(name: str) -> bool:
    """Tell whether a folder has a name such as `annotations` or `meta`, under which datasets keep their lists."""
    return _LISTS.fullmatch(name) is not None


def is_masks_folder(name: str) -> bool:
    """Tell whether a folder's name says that it holds masks or thumbnails, which share the names of the photos."""
    return _DERIVED.fullmatch(name) is not None


def stem(path: str) -> str:
    """Return a file's name without its folder and its suffix."""
    return posixpath.splitext(posixpath.basename(path))[0]


def is_named_for_labels(path: str) -> bool:
    """Tell whether a file has a name such as `labels.csv` or `ground_truth.json`."""
    return re.search(r"label|annot|truth|target|image_?class|(\b|_)gt(\b|_)", stem(path), re.IGNORECASE) is not None


def is_split_table(path: str) -> bool:
    """Tell whether a file is named as one that gives every image its split, such as `train_test_split.txt`."""
    words = re.split(r"[\W_]+", stem(path).lower())
    is_partition = "partition" in words  # As in CelebA's list_eval_partition.txt.
    return is_partition or (not {"split", "splits", "setid"}.isdisjoint(words) and sum(map(is_split_name, words)) != 1)


def split_of(path: str) -> str:
    """Return the one split that a list is named after, as `trainLabels.csv` is, or an empty text."""
    return "" if is_split_table(path) else split_in_name(stem(path))[0]
