"""Finds the columns of a table that hold the labels, whatever format the table came in."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from olive_image_eval.data.entries import make_entries, whole_number
from olive_image_eval.data.readers.boxes.column import object_columns
from olive_image_eval.data.source import Index, cell_text, column_list, find_column, plain_name
from olive_image_eval.data.splits import RowSplits, is_split_name, is_training
from olive_image_eval.errors import EvalError
from olive_image_eval.options.base import flag

Columns = Mapping[str, Sequence[object]]

_LABEL = re.compile(
    r"(\w+_)?(labels?|class(es)?|cls|category|choice|targets?|synset|wnid|truth|gt|y)(_?(id|idx|index|name))?"
)
_RIVALS_LABEL = re.compile(r"labels?|class(es)?|cls|targets?|(ground_)?truth|gt|(true|gt|real|correct|clean)_\w+")
_PATH = re.compile(r"((image|img)_?)?(file|path|file_?name|file_?path)|image|img|image_?name")
_ROW_NUMBER = re.compile(r"|id|idx|index|row|no|#|image_?id|unnamed:_0|__\w+__")
_BOX = re.compile(
    r"(b?box|roi)?[_.]?([xy]_?(min|max|center|centre|[0-2])?|(min|max|c)_?[xy]|[wh]|left|top|right|bottom)|b?box"
)
_BOOKKEEPING = re.compile(
    r"width|height|size|url|split|k?fold|text|caption|prompt|notes?|comments?"
    r"|annotator|annotation_id|(created|updated)_at|lead_time"  # Label Studio adds these.
)
_NEVER_CLASSES = ("split", "width", "height", "size", "annotator")
_SPLIT_FLAG = re.compile(r"is_?(val(id(ation)?)?|test|train(ing)?)(_(image|img|set))?")
_SPLIT_COLUMNS = ("set", "subset", "dataset", "partition", "fold", "usage", "phase", "stage")
_SYNSET = re.compile(r"n[0-9]{8}")
_NUMERIC = re.compile(r"(-?[0-9]+(\.[0-9]+)?)?")
_YES = {"1", "1,0", "true", "yes", "x", "\N{CHECK MARK}"}
_YES_OR_NO = {*_YES, "0", "0,0", "-1", "false", "no", ""}


def is_label_name(column: str) -> bool:
    """Tell whether a column is named as labels usually are, such as `label`, `class_id` or `target`."""
    return _LABEL.fullmatch(plain_name(column)) is not None


def is_path_name(column: str) -> bool:
    """Tell whether a column is named as file paths usually are, such as `file_name` or `image`."""
    return _PATH.fullmatch(plain_name(column)) is not None


def require_one_column(where: str, candidates: Sequence[str], option: str) -> str:
    """Return the only candidate, or raise an error that asks the user to choose one with `option`."""
    if len(candidates) > 1:
        what = option.removesuffix("_column")
        otherwise = ", or 'none' for no labels" if what == "label" else ", and any column of masks to --mask-column"
        raise EvalError(
            f"Several columns of {where} could hold the {what}s: {column_list(candidates)}. "
            f"Give one to {flag(option)}{otherwise}."
        )
    return candidates[0]


def index_table(
    where: str,
    names: Sequence[str | None],
    columns: Columns,
    wanted: str | None,
    class_names: Mapping[str, Sequence[str]] | None = None,
    *,
    headed: bool = True,
) -> Index:
    """Build the index of a table from the images' names and the other columns.

    `wanted` is the value of `--label-column`. `class_names` holds the classes of each column that the format itself
    marks as labels. `headed` is false if the table has no header, so that its columns are only numbered.
    """
    objects = {name: columns[name] for name in object_columns(columns)}
    chosen = (
        [] if wanted is None else [name for name in _asked_for(where, list(columns), wanted) if name not in objects]
    )
    columns, class_names = {name: cells for name, cells in columns.items() if name not in objects}, class_names or {}
    evident = _likely_label_columns(columns, list(class_names), headed)
    if wanted is None:
        # Beside objects, only a column that is named so labels the whole images.
        chosen = list(filter(is_label_name, evident)) if objects else evident
    if len(chosen) > 1 and (wanted is not None or _are_classes(columns, chosen)):
        index = _one_column_per_class(where, names, columns, chosen, headed)
    elif chosen:
        label = require_one_column(where, chosen, "label_column")
        cells, is_class = columns[label], label in evident and _are_classes(columns, evident)
        if is_class and set(texts := _texts(cells)) - _YES == {""}:
            # The table is only ticked where a class applies, so an empty cell means no.
            cells = [int(text in _YES) for text in texts]
        index = make_entries(where, names, cells, class_names.get(label))
        index.picked_class_column = label if is_class else None
    else:
        index = make_entries(where, names, [None] * len(names))
    index.columns = {name: _by_name(cells, class_names.get(name)) for name, cells in columns.items()} | objects
    return index


def splits_in_columns(columns: Columns) -> RowSplits | None:
    """Return the split of each row, if a column names it or is a flag such as `is_valid`."""
    for name, cells in columns.items():
        plain = plain_name(name)
        if flag := _SPLIT_FLAG.fullmatch(plain):
            yes, no = ("train", "test") if is_training(flag[1]) else ("test" if flag[1] == "test" else "valid", "train")
            known = {**dict.fromkeys(_YES_OR_NO - {""}, no), **dict.fromkeys(_YES, yes)}
            if any(splits := [known.get(text, "") for text in _texts(cells)]):
                return RowSplits(splits, is_flag=True)
        elif plain == "split" or plain in _SPLIT_COLUMNS or _is_about_splits(name, cells):
            splits = [cell_text(cell).lower() for cell in cells]
            values = set(splits) - {""}
            are_splits = all(map(is_split_name, values)) or any(is_split_name(v) and is_training(v) for v in values)
            if values and (are_splits or plain == "split") and (len(values) > 1 or plain in ("split", *_SPLIT_COLUMNS)):
                return RowSplits(splits)
    return None


def _is_about_splits(name: str, cells: Sequence[object]) -> bool:
    """Tell whether a column is a flag such as `is_valid`, or holds nothing but the names of splits."""
    holds_names = bool(cells) and not is_label_name(name) and all(is_split_name(cell_text(cell)) for cell in cells)
    return holds_names or _SPLIT_FLAG.fullmatch(plain_name(name)) is not None


def check_label_column(where: str, columns: Sequence[str], wanted: str | None, typed: Sequence[str]) -> None:
    """Raise any error that the columns' names alone show, so that a long stream is not read to its end first."""
    if wanted is not None:
        _asked_for(where, columns, wanted)
    elif typed:
        require_one_column(
            where, _likely_label_columns({name: [name] for name in columns}, typed, headed=True), "label_column"
        )


def _asked_for(where: str, columns: Sequence[str], wanted: str) -> list[str]:
    if wanted.lower() == "none":
        return []
    parts = [wanted] if plain_name(wanted) in map(plain_name, columns) else wanted.split(",")
    return list(dict.fromkeys(find_column(where, columns, part, "--label-column") for part in parts))


def _likely_label_columns(columns: Columns, typed: Sequence[str], headed: bool) -> list[str]:
    """Return the likely label column, or the columns of a table that has one for each class.

    Several names that are not such class columns are rivals, among which the user has to choose.
    """
    columns = {name: cells for name, cells in columns.items() if name in typed or not _is_about_splits(name, cells)}
    filled = [name for name, cells in columns.items() if any(map(cell_text, cells))]
    plain = {name: plain_name(name) for name in columns}
    boxed = any(re.fullmatch(r"(\w+_)?x", name) for name in plain.values())
    named = [name for name in columns if is_label_name(name) and not (boxed and _BOX.fullmatch(plain[name]))]
    named = [name for name in named if name in filled] or named[:1]
    if {"label", "labels"} & {plain[name] for name in named} and (not typed or set(typed) & set(named)):
        named = [name for name in named if _RIVALS_LABEL.fullmatch(plain[name]) or plain[name] in ("label", "labels")]
    if typed:
        return [name for name in typed if name in named] or list(typed)

    free = [name for name in columns if not (_ROW_NUMBER.fullmatch(plain[name]) or is_path_name(name))]
    free = [name for name in free if not _BOOKKEEPING.fullmatch(plain[name])]
    # A class may be called `no` or `text`: ticks in its column say so.
    ticked = [name for name in filled if plain[name] not in _NEVER_CLASSES and _has_ticks(columns[name])]
    free = [name for name in columns if name in free or (name in ticked and len(ticked) > 1)]
    flags = [name for name in free if name in filled and _is_yes_or_no(columns[name])]
    if named and not (set(named) <= set(flags) and len(flags) > 2 and _one_hot(columns, flags)):
        return named
    others = [name for name in free if name in filled and name not in flags and not _BOX.fullmatch(plain[name])]
    if len(flags) > 1 and (not others or (headed and (len(flags) > 2 or _one_hot(columns, flags)))):
        # A class that nobody ticked keeps its place. So does one with a stray cell, which is then refused.
        span = free[free.index(flags[0]) : free.index(flags[-1]) + 1]
        return [name for name in free if name in flags or _is_mostly_yes_or_no(columns[name], name in span)]
    left = [name for name in free if name in others or (name in flags and not _BOX.fullmatch(plain[name]))]
    return left if headed else _without_box_columns(columns, left)


def _without_box_columns(columns: Columns, candidates: list[str]) -> list[str]:
    """In a table without a header, prefer a column of synsets, or the one column of words beside a box's numbers."""
    texts = {name: set(map(cell_text, columns[name])) - {""} for name in candidates}
    synsets = [name for name in candidates if all(map(_SYNSET.fullmatch, texts[name]))]
    words = [name for name in candidates if not all(map(_NUMERIC.fullmatch, texts[name]))]
    return synsets or (words if len(words) == 1 and len(candidates) == 5 else candidates)


def _texts(cells: Sequence[object]) -> list[str]:
    return list(map(_flag_text, cells))


def _flag_text(cell: object) -> str:
    text = cell_text(cell).lower()
    number = None if text in _YES_OR_NO else whole_number(text)
    return text if number is None else str(number)


def _is_yes_or_no(cells: Sequence[object]) -> bool:
    return all(_flag_text(cell) in _YES_OR_NO for cell in cells)


def _has_ticks(cells: Sequence[object]) -> bool:
    """Tell whether a column holds only yes and no, and at least one yes. Two rows could as well be row numbers."""
    return len(cells) > 2 and _is_yes_or_no(cells) and not _YES.isdisjoint(_texts(cells))


def _is_mostly_yes_or_no(cells: Sequence[object], among_flags: bool) -> bool:
    """Tell whether over 80% of the filled cells say yes or no. An empty column counts if it is `among_flags`."""
    filled = [text for text in _texts(cells) if text]
    return sum(text in _YES_OR_NO for text in filled) > 0.8 * len(filled) if filled else among_flags


def _are_classes(columns: Columns, names: Sequence[str]) -> bool:
    """Tell whether these are one column for each class, as opposed to rival columns of binary labels."""
    if len(names) < 2 or not all(_is_mostly_yes_or_no(columns[name], among_flags=True) for name in names):
        return False
    flags = [name for name in names if _is_yes_or_no(columns[name])]
    return len(flags) > 1 and (not any(map(is_label_name, names)) or (len(names) > 2 and _one_hot(columns, names)))


def _one_hot(columns: Columns, names: Sequence[str]) -> bool:
    """Tell whether every row says yes in exactly one of these columns."""
    ticks = Counter(row for name in names for row, text in enumerate(_texts(columns[name])) if text in _YES)
    return len(ticks) == ticks.total() == len(columns[names[0]])


def _one_column_per_class(
    where: str, names: Sequence[str | None], columns: Columns, classes: Sequence[str], headed: bool
) -> Index:
    # Roboflow adds a column for the images that nobody labelled.
    classes = [name for name in classes if plain_name(name) not in ("unlabeled", "unlabelled")]
    ticked: list[list[int]] = [[] for _ in names]
    for number, name in enumerate(classes):
        texts = _texts(columns[name])
        # Beside 1, a -1 is a no. Beside 0 and 1, it is a doubt that no rule can settle.
        stray = set(texts) - _YES_OR_NO or ({"-1"} if {"-1", "0"} <= set(texts) else set())
        if stray:
            raise EvalError(
                f"{where} has a column for each class, and {name!r} holds {min(stray)[:40]!r}. Write 1 or 0 there. If "
                "that column is not a class, give --label-column the classes' columns, joined by commas."
            )
        for labels, text in zip(ticked, texts, strict=True):
            if text in _YES:
                labels.append(number)
    index = make_entries(where, names, ticked, classes)
    index.class_names = classes if headed else None
    index.lists_all_labels = True
    return index


def _by_name(cells: Sequence[object], names: Sequence[str] | None) -> Sequence[object]:
    """Return a column of class numbers with each number replaced by its name."""
    if names is None:
        return cells
    known: dict[object, str] = dict(enumerate(names))
    return [list(map(known.get, cell)) if isinstance(cell, list) else known.get(cell, "") for cell in cells]
