"""Reads Excel workbooks, with openpyxl."""

import io
import warnings
from typing import Any

from olive_image_eval.data.readers.zip import open_zip
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError


def read_sheets(where: str, content: bytes) -> dict[str, list[Row]]:
    """Return the rows of each visible sheet by the sheet's name. A formula gives its stored result."""
    with open_zip(where, content):
        sheets = _values(where, content, formulas=True)
    formulas = [
        (name, line, column)
        for name, rows in sheets.items()
        for line, values in rows.items()
        for column, value in enumerate(values)
        if isinstance(value, str) and value.startswith("=")
    ]
    if formulas:
        sheets = _values(where, content, formulas=False)
        # A workbook that a script wrote has no results yet, and its labels would all seem to be missing.
        if all(line not in sheets[name] or sheets[name][line][column] is None for name, line, column in formulas):
            raise EvalError(f"{where} has formulas without results. Open it in a spreadsheet program, and save it.")
    return {
        name: [row for line, values in rows.items() if (row := Row.of(line, map(_text, values))).cells]
        for name, rows in sheets.items()
    }


def _values(where: str, content: bytes, *, formulas: bool) -> dict[str, dict[int, tuple[Any, ...]]]:
    """Return the rows of each visible sheet by their numbers, without the empty rows."""
    import openpyxl  # It is slow to import, and most lists are text.

    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it could not save again.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=not formulas)
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table.
                    rows = enumerate(sheet.iter_rows(values_only=True), 1)
                    sheets[sheet.title] = {line: row for line, row in rows if any(cell is not None for cell in row)}
    except MemoryError:
        raise
    except Exception as error:  # openpyxl passes on whatever its XML parser and its own lookups raise.
        raise EvalError(f"Cannot read {where} as an Excel workbook ({error!r:.100}). Save it again as .xlsx.") from None
    return sheets


def _text(value: object) -> str:
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
