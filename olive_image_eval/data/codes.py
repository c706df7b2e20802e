"""The codes of the findings that only reading and preprocessing the data can make."""

from olive_image_eval.findings import Code

TWO_NUMBERS_PER_LABEL = Code(
    "two_numbers_per_label", "warning", "Every label cell holds two numbers, and either counts as a right class."
)
LABELS_FROM_LIST = Code(
    "labels_from_list", "warning", "The labels of a folder of images were read from a list inside it."
)
LIST_NOT_USED = Code(
    "list_not_used", "warning", "A file in the folder of images looks like a list of labels, but could not be used."
)
IMAGES_FOUND_ELSEWHERE = Code(
    "images_found_elsewhere",
    "warning",
    "The images that a list names were found in another folder than the list's own.",
)
TRAINING_ROWS = Code(
    "training_rows", "warning", "A list marks its validation rows, and its training rows are judged too."
)
LABELS_MAY_COUNT_FROM_ZERO = Code(
    "labels_may_count_from_zero", "warning", "A format whose labels start at 1 holds the label 0."
)
TRANSFORM_NOT_APPLIED = Code("transform_not_applied", "warning", "The transform of a `datasets` object is not applied.")
HUB_NOT_REACHED = Code("hub_not_reached", "warning", "The Hub could not be reached, so an earlier download was read.")
CLASS_NAMES_NOT_USED = Code(
    "class_names_not_used",
    "warning",
    "The model's configuration names another number of classes than the model has outputs.",
)
IMAGENET_NAMES_ASSUMED = Code(
    "imagenet_names_assumed", "warning", "The data's classes were given their places among ImageNet's 1,000 classes."
)
CLASSES_MERGED = Code("classes_merged", "warning", "Several classes of the data are one class of the model.")
CLASS_ORDER_ASSUMED = Code(
    "class_order_assumed", "warning", "Nothing names the model's classes, so their order was taken from the data."
)
BACKGROUND_CLASS_ASSUMED = Code(
    "background_class_assumed",
    "warning",
    "The model has 1,001 outputs, so the first is taken to be a background class.",
)
DARK_IMAGES = Code("dark_images", "warning", "The pictures use only a few of their 16 bits, and come out nearly black.")
