"""Reads the files of --labels, --label-map and --real-labels."""

import ast
import json
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

from olive_image_eval.data.columns import is_label_name
from olive_image_eval.data.entries import MAX_NAMES_LENGTH, Label, whole_number
from olive_image_eval.data.files import is_image_name, read_text, user_path
from olive_image_eval.data.table import Row, read_table
from olive_image_eval.errors import EvalError

_NUMBERED = re.compile(r"([0-9]+)\s*[\s:,;]\s*(\S.*)")
_DEVKIT_ROW = re.compile(r"n[0-9]{8} [0-9]+ \S+")
_PYTHON = re.compile(r"\s*(?:#.*\n\s*)*(?:\w+\s*=\s*)?(?=\{|[\[(]\s*[\"'\n])")
_TARGET = re.compile(r"to|target|output|(model|new|mapped)[\w ]*", re.IGNORECASE)
_MAX_PYTHON_LENGTH = 4 * 2**20


def read_class_names(labels: str | Sequence[str]) -> list[str]:
    """Return the model's class names in output order, from the file or the list that `--labels` gives."""
    if isinstance(labels, str):
        path = user_path(labels)
        text = _read("--labels", path)
        names = _json_names(path, _json(path, text)) if _is_json(path, text) else _text_names(path, text)
    else:
        names = list(labels)
    if not names:
        raise EvalError("--labels names no classes. Give one name for each output of the model.")
    if len(longest := max(names, key=len)) > MAX_NAMES_LENGTH:
        raise EvalError(f"--labels: {longest[:40]!r}... is too long for a class name. Give one name on each line.")
    if lists_images(names):
        raise EvalError(
            f"--labels takes the model's class names, and {names[-1][:80]!r} is an image. Give that list to --data."
        )
    return [name.strip() for name in names]


def lists_images(lines: Collection[str]) -> bool:
    """Tell whether most lines name an image, which means that a list of images was given to the wrong option."""
    return sum(any(map(is_image_name, re.split(r"[\s,;]", line))) for line in lines) > len(lines) / 2


def read_label_map(label_map: str | Mapping[str, Label]) -> dict[str, Label]:
    """Return the mapping of `--label-map`, from each label of the data to a class name or number of the model."""
    if isinstance(label_map, str):
        path = user_path(label_map)
        text = _read("--label-map", path)
        content = _json(path, text) if _is_json(path, text) else _unique(path, _text_pairs(path, text))
        if not content:
            raise EvalError(f"--label-map: {path} maps no labels. Give a label and its class on each line.")
        if not isinstance(content, dict) or not all(type(value) in (int, str) for value in content.values()):
            raise EvalError(f'--label-map: {path} must hold an object such as {{"1": "n02119789", "puppy": 3}}.')
        label_map = content
    return {str(_label(key)): _label(value) for key, value in label_map.items()}


def read_real_labels(file: str) -> list[list[int]]:
    """Read ImageNet-ReaL's file, which lists the right classes of each validation image in the order of their names."""
    path = user_path(file)
    content = _json(path, _read("--real-labels", path))
    if not isinstance(content, list) or not all(
        isinstance(labels, list) and all(type(label) is int and 0 <= label < 1000 for label in labels)
        for labels in content
    ):
        raise EvalError(f"--real-labels: {path} must hold a list of classes, 0 to 999, per image, as real.json does.")
    return content


def _read(option: str, path: Path) -> str:
    try:
        return read_text(path)
    except EvalError as error:
        raise EvalError(f"{option}: {error}") from None


def _label(value: Label) -> Label:
    number = whole_number(str(value))
    return str(value).strip() if number is None else number


def _is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() == ".json" or _PYTHON.match(text) is not None


def _json(path: Path, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _unique(path, pairs))
    except (ValueError, RecursionError) as error:
        problem = error
    try:
        return _python_literal(path, text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise EvalError(f"{path} is not valid JSON, nor a Python dict or list: {problem}.") from None


def _python_literal(path: Path, text: str) -> Any:
    """Parse a dict or list as Python prints it, into the form that JSON would give. No code is run."""
    start = _PYTHON.match(text)
    if start is None or len(text) > _MAX_PYTHON_LENGTH:
        raise ValueError
    node = ast.parse(text[start.end() :], mode="eval").body
    content = ast.literal_eval(node)
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        content = _unique(path, [(str(ast.literal_eval(key or node)), ast.literal_eval(value)) for key, value in pairs])
    return json.loads(json.dumps(content))


def _unique(path: Path, pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    for key, value in pairs:
        if content[key] != value:
            raise EvalError(f"{path} gives {key!r} twice, as {value!r} and {content[key]!r}. Keep one.")
    return content


def _json_names(path: Path, content: Any) -> list[str]:
    if isinstance(content, dict):
        content = content.get("id2label") or content.get("label_names") or content
    if isinstance(content, dict) and all(whole_number(key) is not None for key in content):
        content = _in_order(path, [(whole_number(key), name) for key, name in content.items()])
    elif isinstance(content, dict) and all(type(index) is int for index in content.values()):
        content = _in_order(path, [(index, name) for name, index in content.items()])
    elif isinstance(content, dict) and all(re.fullmatch(r"n[0-9]{8}", key) for key in content):
        content = [list(pair) for pair in content.items()]
    if isinstance(content, list):
        # imagenet_class_index.json has ["n01440764", "tench"] for each class.
        parts = [name if isinstance(name, list) else [name] for name in content]
        if all(type(part) in (str, int) for name in parts for part in name):
            return [" ".join(map(str, name)) for name in parts]
    raise EvalError(f"--labels: {path} holds no class names. Give a list of names, or an object with id2label.")


def _in_order(path: Path, numbered: Sequence[tuple[int | None, Any]]) -> list[Any]:
    names = dict(numbered)
    missing = next((index for index in range(len(numbered)) if index not in names), None)
    if missing is not None:
        raise EvalError(f"--labels: {path} has no class {missing}. Number the model's outputs from 0, each once.")
    return [names[index] for index in range(len(names))]


def _text_names(path: Path, text: str) -> list[str]:
    # A spreadsheet pads rows with separators, and quotes names that hold a comma. An empty line names no output.
    lines = [line for line in (line.strip().rstrip(",;").strip() for line in text.split("\n")) if line]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    # Traffic signs may be called "30 limit" and "50 limit": only a count from 0 or 1 is a numbering.
    if len(numbered) > len(lines) / 2 and min(int(match[1]) for match in numbered) <= 1:
        for line in dropwhile(lambda line: not _NUMBERED.fullmatch(line), lines):
            if not _NUMBERED.fullmatch(line):
                raise EvalError(f"--labels: {path} numbers its classes, but not {line!r}. Number all or none.")
        return _in_order(path, [(int(match[1]), _unquoted(match[2])) for match in numbered])
    return [_unquoted(line) for line in lines]


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def _text_pairs(path: Path, text: str) -> list[tuple[str, str]]:
    rows, delimiter = read_table(str(path), text, delimiters="\t;, ")
    # A title or a header does no harm: it maps nothing, or a label that the data lacks.
    rows = list(dropwhile(lambda row: sum(map(bool, row.cells)) == 1, rows))
    if not rows:
        return []
    devkit = all(_DEVKIT_ROW.fullmatch(" ".join(row.cells)) for row in rows)
    if devkit and (delimiter in "\t " or sorted(int(row.cells[1]) for row in rows) == list(range(1, 1001))):
        return [(row.cells[1], row.cells[0]) for row in rows]
    # Between spaces, a further word is as likely the rest of a name.
    width = 2 if delimiter == " " and not all(whole_number(row.cell(1)) is not None for row in rows) else rows[0].width
    key, target = _pair_of_columns(path, rows)
    for row in rows:
        if len(row.cells) > width or not (row.cell(key) and row.cell(target)):
            raise EvalError(
                f"--label-map: line {row.line} of {path} does not fit the others. "
                "Write the data's label and the model's class, and quote a name that holds the separator."
            )
    return [(str(_label(row.cell(key))), row.cell(target)) for row in rows]


def _pair_of_columns(path: Path, rows: Sequence[Row]) -> tuple[int, int]:
    """Return the columns of the data's label and the model's class. Without a header, they are the first two."""
    top = rows[0].cells
    filled = [at for at, cell in enumerate(top) if cell]
    key, *others = sorted(filled, key=lambda at: top[at].lower() not in ("from", "source"))
    headed = all(whole_number(cell) is None for cell in top)
    for is_target in (_TARGET.fullmatch, is_label_name):
        if headed and len(named := [at for at in others if is_target(top[at])]) == 1:
            return key, named[0]
    numeric = [at for at in others if all(whole_number(row.cell(at)) is not None for row in rows[1:] or rows)]
    if (
        len(numeric) > 1
        and others[0] in numeric
        and len({tuple(row.cell(at) for row in rows[1:]) for at in numeric}) > 1
    ):
        raise EvalError(
            f"--label-map: columns {numeric[0] + 1} and {numeric[1] + 1} of {path} both hold numbers. "
            "Keep the one with the model's classes, or head it `to`."
        )
    return key, others[0]
