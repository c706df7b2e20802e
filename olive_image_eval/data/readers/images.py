"""Image files that were named one by one or by a pattern. They have no labels."""

from olive_image_eval.data.entries import portable
from olive_image_eval.data.files import FileSource
from olive_image_eval.data.readers.base import Given
from olive_image_eval.data.source import Entry, Index, Source
from olive_image_eval.options.data import SourceOptions


def read(given: Given, options: SourceOptions) -> Source:
    index = Index([Entry(portable(name), ()) for name in given.names])
    return FileSource(given.description, index, given.names, given.folder)
