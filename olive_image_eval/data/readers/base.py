"""What a reader is: a module with a function `read(given, options) -> Source`, and a line in `formats.py`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from olive_image_eval.data.source import Source
from olive_image_eval.data.splits import choose_shards
from olive_image_eval.errors import EvalError
from olive_image_eval.options.base import flag
from olive_image_eval.options.data import SourceOptions

TABLE_OPTIONS = ("split", "image_column", "label_column")


@dataclass(frozen=True)
class Given:
    """What `--data` named: files in a folder or, without names, the folder itself."""

    description: str
    folder: Path
    names: Sequence[str] = ()

    @property
    def path(self) -> Path:
        """The folder, or the first file."""
        return self.folder / self.names[0] if self.names else self.folder

    def shards(self, wanted: str | None) -> tuple[str | None, list[Path]]:
        """The split that is meant, and its files."""
        split, names = choose_shards(self.description, self.names, wanted)
        files = [self.folder / name for name in names]
        if self.description == str(self.folder) and files[0].parent != files[-1].parent:
            raise EvalError(
                f"{self.description} has shards in several folders ({names[0]}, {names[-1]}), which may be different "
                "datasets. Give --data one of the folders, or a pattern with * for all."
            )
        return split, files


@dataclass(frozen=True)
class Reader:
    what: str
    """The format, as a message names it."""
    module: str
    """Below `readers`. It is imported when used, and with it the library for the format."""
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """The options of `SourceOptions` that it honours."""
    many: bool = False
    """Several files, from a folder or a pattern, make one dataset."""
    recognises: Callable[[Path], bool] | None = None
    """Whether a file or folder has this format, where no suffix says so."""

    def read(self, given: Given, options: SourceOptions) -> Source:
        allow(options, self.what, *self.options)
        source: Source = import_module(f"{__package__}.{self.module}").read(given, options)
        return source


def allow(options: SourceOptions, what: str, *honoured: str) -> None:
    """Refuses every other option. Two hold for all sources: `--label-column none`, and `--streaming`."""
    everywhere = ("streaming", "label_column") if options.without_labels else ("streaming",)
    for name, field in SourceOptions.model_fields.items():
        if name not in (*honoured, *everywhere) and getattr(options, name) != field.default:
            raise EvalError(f"{flag(name)} does not apply to {what}. Leave it out.")
