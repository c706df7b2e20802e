"""Checks the boxes of the data before any model is run, so that a mistake in them costs no inference."""

from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError


def check_true_boxes(images: Images, of_reference: Images, task: str, *, reads_boxes: bool) -> None:
    """Raise an error if the task cannot use the data's boxes, or if those of a chosen image do not fit its picture."""
    source = images.source
    if not source.has_boxes:
        return
    if not reads_boxes:
        raise EvalError(
            f"{source.description} labels objects with boxes, and the task {task} needs other labels. For a detector, "
            "give --task detection. To judge other models on these images without labels, give --label-column none."
        )
    turned = [at for at in images.selection if (boxes := source.boxes(at)) and boxes.is_turned]
    if turned and not all(each.preprocessing.turns_upright for each in (images, of_reference)):
        raise EvalError(
            f"The picture {source.entries[turned[0]].id} has an EXIF orientation, and its boxes lie on the upright "
            "picture, but the preprocessing does not turn it upright. Leave --ignore-exif out, and start an op string "
            "with decode(exif=True)."
        )
