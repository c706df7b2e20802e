"""How reports show a binary model: as a classifier, with its threshold and its ROC curve."""

from collections.abc import Iterator

from olive_image_eval.gate.result import Report
from olive_image_eval.records import Records
from olive_image_eval.tasks.classification.view import ClassificationView
from olive_image_eval.tasks.thresholds import ThresholdView, threshold_of
from olive_image_eval.tasks.view import Chart
from olive_image_eval.text import percent


class BinaryView(ThresholdView, ClassificationView):
    """Adds the ROC curves to a classifier's page."""

    def charts(self, report: Report, records: Records | None) -> Iterator[Chart]:
        models = {number: model for number, model in enumerate(report.models()) if model.roc}
        recalls = {number: {each.label: each.recall for each in model.classes} for number, model in models.items()}
        if models:
            yield Chart(
                "roc",
                "ROC curves",
                f"Over all thresholds, with {self.class_name(1)!r} as the positive class. A dot marks where the "
                f"threshold of {threshold_of(self.run):g} puts a model: curves that coincide can still have their dots "
                "far apart.",
                captions={number: f"AUC {percent(model.auc)}" for number, model in models.items()},
                axes="True against false positive rate",
                curves={
                    number: [tuple(dict(point).values()) for point in model.roc] for number, model in models.items()
                },
                dots={number: (1 - recall[0], recall[1]) for number, recall in recalls.items() if len(recall) == 2},
            )
