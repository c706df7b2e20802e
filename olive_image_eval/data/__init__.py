"""From what `--data` names to images and labels.

`open.py` picks one of the `readers/`, which gives a `Source`. `labels/` maps its labels to the model's outputs, and
`selection.py` chooses the images. Readers share `table.py` (text to rows), `columns.py` (which column holds the labels)
and `entries.py` (cells to labels).
"""
