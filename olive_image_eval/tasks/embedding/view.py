"""How reports show embeddings: by their cosine with the reference's."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.gate.result import ModelResult, Report
from olive_image_eval.records import Records
from olive_image_eval.tasks.embedding.vectors import cosines
from olive_image_eval.tasks.view import Answer, Cells, Chart, Remark, View


class EmbeddingView(View):
    """Features mean nothing to a reader, so only a candidate has something to show for an image."""

    main_metrics = ("neighbour_accuracy", "neighbour_overlap")
    slice_title = "Neighbour accuracy"
    csv_columns = ("cosine",)
    shows_predictions = False

    def describe(self, records: Records, model: int, rows: NDArray[np.intp]) -> Iterator[Answer | None]:
        for cosine in cosines(records.predictions[0][rows], records.predictions[model][rows]):
            yield Answer(text=f"cosine {cosine:.4f}", can_be_wrong=False) if model else None

    def csv_cells(self, records: Records, model: int) -> Iterator[Cells]:
        own = records.predictions[model]
        for cosine, is_finite in zip(cosines(records.predictions[0], own).tolist(), own["finite"], strict=True):
            yield [round(cosine, 6) if model and is_finite else None]

    def gallery_text(self, report: Report, images: str) -> tuple[str, str]:
        the = "a" if report.candidates[1:] else "the"
        return (
            "Least alike",
            f"On {images} {the} candidate's embedding differs from the reference's. The largest differences come "
            "first.",
        )

    def remarks(self, model: ModelResult) -> Iterator[Remark]:
        if model.cosine:
            yield Remark("Cosine, p1 / min", f"{model.cosine['p1']:z.4f} / {model.cosine['min']:z.4f}")

    def notes(self, reference: ModelResult) -> Iterator[str]:
        if reference.gallery:
            yield (
                f"{reference.gallery:,} of the images form a gallery, in which the nearest neighbours of the other "
                "images are sought."
            )

    def charts(self, report: Report, records: Records | None) -> Iterator[Chart]:
        if records and (models := dict(enumerate(report.candidates, 1))):
            yield Chart(
                "cosines",
                "Cosines",
                "The chart shows the cosine similarity between each image's embedding and the reference's.",
                captions={
                    number: "mean {mean:.4f}, p1 {p1:.4f}, min {min:.4f}".format(**dict(model.cosine))
                    for number, model in models.items()
                },
                values={number: cosines(records.predictions[0], records.predictions[number]) for number in models},
            )
