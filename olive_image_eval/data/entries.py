"""Turns file names and label cells, as any format stores them, into entries."""

import ast
import contextlib
import math
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from olive_image_eval.data import codes
from olive_image_eval.data.source import Entry, Index, as_displayed
from olive_image_eval.errors import EvalError

_NUMBER = re.compile(r"[-+]?\d{1,18}(\.\d*)?([eE][-+]\d\d)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.000|\s0\d\d)")
_UNCLEAR_NUMBER = re.compile(r"[-+]?\d+[.,\s]\d+")
_OUTSIDE = re.compile(r"/|\.\./|[\w+]+:/")
_BOX = re.compile(r"(?: -?[0-9]+(?:\.[0-9]+)?){4}(?= [^-0-9]|$)")
_MISSING = {"na", "n/a", "#n/a", "nan", "none", "null"}
MAX_LABEL_LENGTH = 100_000
"""Characters in one cell, enough for a one-hot vector of ImageNet-21k."""
MAX_NAMES_LENGTH = 2_000
"""Characters in a cell of names. The longest lemma list of ImageNet has 121."""

Label = int | str


def whole_number(text: str) -> int | None:
    """Return the value of a text such as `7`, `007`, `7.0` or NumPy's `7.0e+00`, or None if it is no whole number.

    `7.000` gives None, because a spreadsheet may mean 7000 by it.
    """
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text) or _THOUSANDS.fullmatch(text):
        return None
    number = Decimal(text)
    return int(number) if number == int(number) else None


def portable_name(name: str) -> str:
    """Return a file name as valid text in Unicode's composed form, so that it is the same on every system.

    macOS stores accents as separate characters, and Linux allows bytes that are not UTF-8.
    """
    return name if name.isascii() else unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def make_entries(
    where: str, names: Sequence[str | None], cells: Sequence[object], class_names: Sequence[str] | None = None
) -> Index:
    """Build an index from each image's file name, if it has one, and the cell that holds its labels.

    If the cells hold words, the classes are those words in sorted order. If they hold numbers, the classes are
    `class_names`, which may be None.
    """
    # Rows share their label tuples, which keeps the index small.
    keys = [tuple(cell) if isinstance(cell, list) else cell for cell in cells]
    try:
        parsed = {key: _parse(key) for key in dict.fromkeys(keys)}
    except (TypeError, ValueError) as error:
        raise EvalError(
            f"{where} has a label that is no class name or number ({error}). Check --label-column."
        ) from None
    multi_hot = _is_multi_hot(where, parsed, typed=class_names is not None)
    if multi_hot:
        class_names = class_names if class_names and len(class_names) == max(map(len, parsed.values())) else None
        parsed = {key: tuple(at for at, flag in enumerate(flags) if flag == 1) for key, flags in parsed.items()}
    else:
        _refuse_boxes(where, parsed)

    found = {label for labels in parsed.values() for label in labels}
    words = {label for label in found if isinstance(label, str)}
    numbers = {label for label in found if isinstance(label, int)} - {-1}
    if numbers and all(word.lower() in _MISSING for word in words):
        words = set()
    if words and all(map(_UNCLEAR_NUMBER.fullmatch, words)):
        raise EvalError(
            f"{where} has the label {min(words)}, which is no whole class number. "
            "Write numbers as plain digits, or check --label-column."
        )
    index: dict[Label, int] = {number: number for number in numbers}
    # Beside no other number than 1, a -1 means no, and does not mark an unlabelled image.
    has_no = numbers == {1} and (-1,) in parsed.values() and class_names is None
    if words or has_no:
        classes: set[Label] = {*words, *numbers, *([-1] if has_no else [])}
        class_names = sorted(set(map(str, classes)))
        position = {name: at for at, name in enumerate(class_names)}
        index = {label: position[str(label)] for label in classes}
    elif numbers and min(numbers) < 0:
        raise EvalError(f"{where} has the label {min(numbers)}. Classes count from 0, and -1 means no label.")
    elif numbers and class_names is not None and max(numbers) >= len(class_names):
        raise EvalError(f"{where} has the label {max(numbers)}, but names only {len(class_names)} classes.")
    indices = {key: tuple(index[label] for label in labels if label in index) for key, labels in parsed.items()}
    entries = [Entry(id_, indices[key]) for id_, key in zip(_ids(names), keys, strict=True)]
    result = Index(entries, class_names, lists_all_labels=multi_hot)
    are_pairs = {len(labels) for labels in parsed.values() if labels} == {2}
    if are_pairs and not multi_hot and all(_is_spaced(key) for key, labels in parsed.items() if labels):
        message = (
            f"Every image of {where} has two numbers, and either would count as a right class. If only one is the "
            "class, give it a column of its own. If both are, join them with |."
        )
        result.findings.append(codes.TWO_NUMBERS_PER_LABEL(message))
    return result


def _is_multi_hot(where: str, parsed: Mapping[object, tuple[Label, ...]], *, typed: bool) -> bool:
    """Tell whether each cell says 1 for yes, and 0 or -1 for no, for every class. Class numbers never repeat."""
    vectors = [labels for labels in parsed.values() if labels and labels != (-1,)]
    values = {value for labels in vectors for value in labels}
    if not vectors or not (values <= {0, 1} or values == {-1, 1}):
        return False
    repeats = any(len(set(labels)) < len(labels) for labels in vectors)
    lengths = set(map(len, vectors))
    if repeats and len(lengths) > 1:
        raise EvalError(
            f"The one-hot labels of {where} have {min(lengths)} to {max(lengths)} numbers. Give every image one number "
            "for each class."
        )
    return repeats or (lengths == {2} and not typed)


def _refuse_boxes(where: str, parsed: Mapping[object, tuple[Label, ...]]) -> None:
    filled = {key: labels for key, labels in parsed.items() if labels}
    if filled and all(_is_spaced(key) and len(labels) % 5 == 0 for key, labels in filled.items()):
        raise EvalError(
            f"The labels of {where}, such as {next(iter(filled))!r:.60}, look like a class and the four numbers of a "
            "box. Give the class a column of its own or, if all are classes, join them with |."
        )


def _is_spaced(cell: object) -> bool:
    """Tell whether a cell holds numbers with only spaces between them. Those need not all be classes."""
    return isinstance(cell, str) and re.fullmatch(r"[0-9\s.-]*", cell) is not None


def _parse(cell: object) -> tuple[Label, ...]:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ()
    if isinstance(cell, tuple):
        return tuple(label for item in cell for label in _parse(item))
    if isinstance(cell, int | float) and cell % 1 == 0:
        return (int(cell),)
    if not isinstance(cell, str):
        raise ValueError(repr(cell)[:60])
    text = cell.strip()
    if len(text) > MAX_LABEL_LENGTH:
        raise ValueError(f"{text[:20]!r}... has {len(text):,} characters, past the limit of {MAX_LABEL_LENGTH:,}")
    # Commas separate numbers only in brackets: a bare "3,0" or "1,000" may be one number.
    parts = re.split(r"[\s,]+", text[1:-1]) if text[:1] + text[-1:] == "[]" else re.split(r"[\s|;]+", text)
    numbers = [whole_number(part) for part in parts if part]
    if None not in numbers and not _THOUSANDS.fullmatch(text):
        return tuple(number for number in numbers if number is not None)
    if len(text) > MAX_NAMES_LENGTH:
        raise ValueError(f"{text[:20]!r}... has {len(text):,} characters, past the limit of {MAX_NAMES_LENGTH:,}")
    return tuple(dict.fromkeys(filter(None, (as_displayed(portable_name(name)) for name in _names(text)))))


def _names(text: str) -> list[str]:
    """Return the class names in a cell such as `cat|dog`, `['cat', 'dog']` or ImageNet's `n01440764 85 1 499 272`."""
    if text.startswith(("['", '["')):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [str(name) for name in ast.literal_eval(text)]
    *boxed, rest = _BOX.split(text)
    if boxed and not rest and not any(_UNCLEAR_NUMBER.match(name) or whole_number(name) is not None for name in boxed):
        return boxed
    if re.fullmatch(r"[\[{].*[0-9][,:].*[\]}]|[-0-9. ]+ [-0-9.]+ [-0-9.]+", text):
        raise ValueError(repr(text)[:60])
    return text.split() if re.fullmatch(r"(n[0-9]{8}\s*)+", text) else text.split("|")


def _ids(names: Sequence[str | None]) -> Iterator[str]:
    """Yield each image's file name as its id, or else its row number. A repeated name gets `#2`, `#3` and so on."""
    paths = [_tidy(name) if name else None for name in names]
    # A folder above the data differs from machine to machine.
    outside = [path for path in paths if path and _OUTSIDE.match(path)]
    shared = _shared_folder(min(outside), max(outside)) if outside else ""
    seen: Counter[str] = Counter()
    for row, path in enumerate(paths):
        id_ = name = path.removeprefix(shared) if path else str(row)
        while seen[id_]:
            seen[name] += 1
            id_ = f"{name}#{seen[name]}"
        seen[id_] = 1
        yield id_


def _tidy(name: str) -> str:
    # `datasets` names a file in an archive zip://inner/path::address/of/archive.
    inner = name.partition("::")[0].removeprefix("zip://")
    tidy = posixpath.normpath(portable_name(inner.replace("\\", "/")))
    return name if tidy == name else tidy


def _shared_folder(first: str, last: str) -> str:
    folder = first[: first.rfind("/") + 1]
    while not last.startswith(folder):
        folder = folder[: folder.rfind("/", 0, -1) + 1]
    return folder
