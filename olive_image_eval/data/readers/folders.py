"""Reads a folder of images, on disk or in an archive. It may hold class folders, split folders or a list of labels."""

from collections.abc import Sequence
from itertools import compress

from olive_image_eval.codes import IMAGES_LEFT_OUT, IMAGES_WITHOUT_LABELS
from olive_image_eval.data import codes
from olive_image_eval.data.columns import is_label_name
from olive_image_eval.data.entries import portable_name
from olive_image_eval.data.files import images_at, is_image_name
from olive_image_eval.data.readers.base import DataPath, refuse_other_options
from olive_image_eval.data.readers.lists import in_folder
from olive_image_eval.data.readers.lists.list_file import LIST_SUFFIXES
from olive_image_eval.data.readers.lists.listing import Listing
from olive_image_eval.data.readers.lists.names import (
    is_generic_folder,
    is_images_folder,
    is_masks_folder,
    is_named_for_labels,
    stem,
)
from olive_image_eval.data.readers.lists.split_files import ChosenSplit, choose_from_split_files
from olive_image_eval.data.readers.tree import ArchiveFolder, Folder
from olive_image_eval.data.readers.zip import zip_folder
from olive_image_eval.data.source import Entry, Index, IndexedSource, Source
from olive_image_eval.data.splits import choose_split, is_split_name
from olive_image_eval.errors import EvalError, some
from olive_image_eval.findings import Finding
from olive_image_eval.options.data import SourceOptions

_NOTES = (".txt", ".md", ".json", ".xml", ".yaml", ".yml", "license", "readme", ":zone.identifier")
_MOST_STRAY_IMAGES = 5
"""This many images may lie beside the folder that wraps the data, such as a preview or a logo. They are left out."""


def read(given: DataPath, options: SourceOptions) -> Source:
    """Open a folder on disk."""
    return read_folder(Folder(given.folder), options)


def read_zip(given: DataPath, options: SourceOptions) -> Source:
    """Open the folder that a zip holds, without unpacking it."""
    return read_folder(zip_folder(given.path), options)


def read_single_images(given: DataPath, options: SourceOptions) -> Source:
    """Open image files that were named one by one or by a pattern. They have no labels."""
    index = Index([Entry(portable_name(name), ()) for name in given.names])
    return IndexedSource(given.description, index, images_at(given.names, given.folder))


def read_folder(
    root: Folder, options: SourceOptions, description: str | None = None, chosen: Sequence[str] | None = None
) -> Source:
    """Open one split of a folder. The labels come from a list in it, or else from its class folders.

    When the function descends into a folder that only wraps the data, it passes on the `description` of the whole, and
    the images that were `chosen` if split files have chosen some already.
    """
    splits = _split_folders(root, options.split) if chosen is None else []
    split = choose_split(str(root), splits, options.split) if splits else None
    folder = root / split if split else root
    images, others = _files(folder)
    by_files = ChosenSplit()
    if split is None and chosen is None:
        is_part = description is None and is_images_folder(root.path.absolute().name)
        by_files = choose_from_split_files([root, root.parent()] if is_part else [root], images, options.split)
    if by_files.name:
        chosen, options = list(compress(images, by_files.keep)), options.model_copy(update={"split": by_files.name})
    images, description = list(chosen or images), description or str(root)
    holders = sorted({path.partition("/")[0] for path in images if "/" in path})

    source, doubt = _from_list(root, split, images, holders, options)
    if source is None:
        inside = [path.partition("/")[2] for path in images if "/" in path]
        strays = [path for path in images if "/" not in path]
        if len(holders) == 1 and len(strays) < len(inside) and _is_wrapper(folder, holders[0], inside, strays, options):
            inner = options.model_copy(update={"split": None}) if split else options
            source = read_folder(folder / holders[0], inner, description, inside if chosen else None)
            source.findings += _leave_out_strays(folder, holders[0], strays)
            others = [path for path in others if not path.startswith(f"{holders[0]}/")]
        else:
            refuse_other_options(options, "a folder of images without a list", "split")
            _refuse_masks(folder, holders)
            source = _from_folders(description, folder, images, others)
        source.findings += doubt or _unread_files(source, folder, others, holders, options)
    source.split = split or by_files.name or source.split
    source.findings += by_files.findings
    return source


def _files(folder: Folder) -> tuple[list[str], list[str]]:
    """Return the paths of the images, in the order of the entries, and the paths of the other files."""
    images: list[str] = []
    others: list[str] = []
    for path in folder.walk():
        (images if is_image_name(path) else others).append(path)
    if not images:
        example = f" It holds other files, such as {others[0]}." if others else ""
        raise EvalError(f"{folder} holds no images (.jpg, .png, .webp and the like).{example} Check --data.")
    # Folder by folder, as torchvision orders them: the slash must sort before every letter.
    images.sort(key=lambda path: portable_name(path).replace("/", "\0"))
    return images, others


def _from_list(
    root: Folder, split: str | None, images: Sequence[str], holders: Sequence[str], options: SourceOptions
) -> tuple[Source | None, list[Finding]]:
    """Return the source that a list in the folder gives. If no list can be used, return findings that say why."""
    folder = root / split if split else root
    classes = len(holders) > 1 and not any(map(is_generic_folder, holders))
    asked = bool(options.image_column or options.mask_column) or not (
        options.label_column is None or options.without_labels
    )
    paths = in_folder.candidates(root, split, images, options.split)
    metadata = any(map(in_folder.is_metadata, paths))
    if not paths or not (metadata or asked or not (classes or options.without_labels)):
        return None, []
    try:
        listing = in_folder.find_listing(root, paths, folder, images, options)
        if listing is None:
            return None, []
        if classes and not asked and not any(map(is_label_name, listing.columns())):
            return _with_columns(root, folder, images, listing), []
        source = listing.source(options.label_column)
    except EvalError as error:
        # Class folders and a flat folder stand without the list, unless it was plainly meant.
        if asked or (metadata and not classes) or (holders and not classes):
            raise
        message = f"No list in {root} could be used. {error} To judge without labels, give --label-column none."
        return None, [] if options.without_labels else [codes.LABELS_NOT_READ(message)]
    labelled = any(entry.labels for entry in source.entries)
    if not (metadata or labelled):
        return None, []
    if labelled and not (metadata and (asked or any(map(is_label_name, source.columns)))):
        message = f"The labels were read from {listing.where}. --label-column none leaves them out."
        source.findings.insert(0, codes.LABELS_FROM_LIST(message))
    source.description = str(root)
    return source, []


def _with_columns(root: Folder, folder: Folder, images: Sequence[str], listing: Listing) -> Source:
    """Return a source whose labels come from class folders, with the further columns of a list."""
    rows = {path: row for row, path in enumerate(in_folder.path_within(listing, folder))}
    images = [path for path in images if listing.split is None or portable_name(path) in rows]
    source = _from_folders(str(root), folder, images, [])
    source.columns = {
        name: [cells[rows[entry.id]] if entry.id in rows else "" for entry in source.entries]
        for name, cells in listing.columns().items()
    }
    source.split = listing.split
    return source


def _from_folders(description: str, folder: Folder, images: Sequence[str], others: Sequence[str]) -> Source:
    # Empty folders stay among the classes, or those after them would shift.
    classes = sorted(folder.children()[0], key=portable_name) if any("/" in path for path in images) else []
    outputs = _output_folders(others) - {path.partition("/")[0] for path in images}
    classes = [name for name in classes if name not in outputs]
    labels = {name: (index,) for index, name in enumerate(classes)}
    entries = [Entry(portable_name(path), labels.get(path.partition("/")[0], ())) for path in images]
    index = Index(entries, [portable_name(name) for name in classes] or None)
    loose = [entry.id for entry in entries if not entry.labels]
    if classes and loose:
        index.findings.append(
            IMAGES_WITHOUT_LABELS(
                f"Images beside the class folders of {folder} have no label: {len(loose)}, such as {loose[0]}."
            )
        )
    return IndexedSource(description, index, images_at([folder.locate(path) for path in images], folder.path))


def _output_folders(others: Sequence[str]) -> set[str]:
    """Return the subfolders that hold a report of ours, as after `--data . --out report`."""
    return {path.partition("/")[0] for path in others if path.endswith("/report.json")}


def _split_folders(root: Folder, wanted: str | None) -> list[str]:
    subfolders = root.children()[0]
    named = [name for name in subfolders if is_split_name(name) or name == wanted]
    # One such name among others, with pictures right inside, is a class: bus, car, train.
    if len(named) == 1 < len(subfolders) and named != [wanted] and not (root / named[0]).children()[0]:
        rivals = (name for name in subfolders if name != named[0])
        if any(is_image_name(path) for name in rivals for path in (root / name).walk()):
            return []
    return named


def _is_wrapper(
    folder: Folder, name: str, inside: Sequence[str], strays: Sequence[str], options: SourceOptions
) -> bool:
    """Tell whether the only subfolder with images merely wraps the data, as opposed to being a class.

    That shows in its name, in a list inside it, or in its being the top folder of an archive. `inside` are the images
    in it, and `strays` those beside it.
    """
    is_top = isinstance(folder, ArchiveFolder) and folder.path == folder.archive.path and not strays
    if is_top or (isinstance(folder, ArchiveFolder) and all("/" in path for path in inside)):
        return True
    is_no_class = is_generic_folder(name) or (options.split is not None and is_split_name(name))
    return is_no_class or _from_list(folder / name, None, inside, [], options) != (None, [])


def _leave_out_strays(folder: Folder, wrapper: str, strays: Sequence[str]) -> list[Finding]:
    if len(strays) > _MOST_STRAY_IMAGES:
        raise EvalError(
            f"{folder} holds images in {wrapper} and {len(strays)} beside it, such as {strays[0]}. Move those images "
            f"into {wrapper} or out of the data, or give --data the folder {wrapper}."
        )
    message = f"Images beside the folder {wrapper} in {folder} were left out: {some(strays, str)}."
    return [IMAGES_LEFT_OUT(message)] if strays else []


def _refuse_masks(folder: Folder, holders: Sequence[str]) -> None:
    """Refuse to take a folder of photos and a folder of their masks for two classes."""
    photos = list(filter(is_generic_folder, holders))
    if photos and (masks := [name for name in holders if is_masks_folder(name) and name not in photos]):
        raise EvalError(
            f"{folder} holds images in {photos[0]} and in {masks[0]}, which look like photos and masks, not like "
            "classes. Give --data the folder of the photos, or their list with that folder as --image-root. For a "
            "segmenter, give the folder of the masks to --masks."
        )


def _unread_files(
    source: Source, folder: Folder, others: Sequence[str], holders: Sequence[str], options: SourceOptions
) -> list[Finding]:
    """Return a finding about the files that are no images. It is a doubt if one may hold the missing labels."""
    outputs = _output_folders(others) - set(holders)
    others = [portable_name(path) for path in others if path.partition("/")[0] not in outputs]
    unread = [path for path in others if not path.lower().endswith(_NOTES)]
    tables = [path for path in unread if path.lower().endswith((*LIST_SUFFIXES, ".xls", ".ods", ".mat"))]
    labels = [path for path in tables if is_named_for_labels(path) and stem(path) != "to-label"]
    if labels and not options.without_labels and not any(entry.labels for entry in source.entries):
        message = (
            f"The images of {folder} have no labels, because {labels[0]} could not be read or names none of them. "
            "Give --data a list of their paths and labels or, to judge without labels, give --label-column none."
        )
        return [codes.LABELS_NOT_READ(message)]
    if not unread:
        return []
    lists = [path for path in unread if path.lower().endswith(LIST_SUFFIXES)]
    cure = f" If {lists[0]} holds the labels, give that file to --data." if lists else ""
    message = f"Files in {folder} without an image extension were left out: {len(unread)}, such as {unread[0]}.{cure}"
    return [IMAGES_LEFT_OUT(message)]
