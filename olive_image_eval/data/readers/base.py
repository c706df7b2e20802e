"""What all readers share: the path that they are given, and the refusal of options that do not apply."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from olive_image_eval.data.splits import choose_shards
from olive_image_eval.errors import EvalError
from olive_image_eval.options.base import flag
from olive_image_eval.options.data import SourceOptions

TABLE_OPTIONS = ("split", "image_column", "label_column", "mask_column")


@dataclass(frozen=True)
class DataPath:
    """The path that `--data` gave. It stands for some files in a folder or, without `names`, for the folder itself."""

    description: str
    folder: Path
    names: Sequence[str] = ()
    is_folder: bool = False
    """The user named the folder, and not files in it."""

    @property
    def path(self) -> Path:
        """The first file or, if there are no files, the folder."""
        return self.folder / self.names[0] if self.names else self.folder

    def shards(self, wanted: str | None) -> tuple[str | None, list[Path]]:
        """Return the split that `wanted` chooses among the files, and the files of that split."""
        split, names = choose_shards(self.description, self.names, wanted)
        files = [self.folder / name for name in names]
        if self.is_folder and files[0].parent != files[-1].parent:
            raise EvalError(
                f"{self.description} has shards in several folders ({names[0]}, {names[-1]}), which may be different "
                "datasets. Give --data one of the folders, or a pattern with * for all."
            )
        return split, files


def refuse_other_options(options: SourceOptions, what: str, *honoured: str) -> None:
    """Refuse any option but the `honoured` ones, `--label-column none`, `--streaming`, `--masks` and `--box-format`.

    Whether `--box-format` applies shows only once the data is open.
    """
    everywhere = ("streaming", "box_format", "masks", *(["label_column"] if options.without_labels else []))
    for name, field in SourceOptions.model_fields.items():
        if name not in (*honoured, *everywhere) and getattr(options, name) != field.default:
            raise EvalError(f"{flag(name)} does not apply to {what}. Leave it out.")
