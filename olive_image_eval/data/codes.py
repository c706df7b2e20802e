"""The codes of the findings that only reading and preprocessing the data can make."""

from olive_image_eval.findings import Code

# Doubts, which stop the verdict because it could be wrong.
TWO_NUMBERS_PER_LABEL = Code(
    "two_numbers_per_label", "error", "Every label cell holds two numbers, and one of them may not be a class."
)
LABELS_NOT_READ = Code("labels_not_read", "error", "The data seems to come with labels that could not be read.")
SPLITS_NOT_READ = Code("splits_not_read", "error", "The data seems to come with splits that could not be read.")
TRAINING_IMAGES = Code("training_images", "error", "Training images are mixed with the held-out images.")
LABELS_MAY_COUNT_FROM_ZERO = Code(
    "labels_may_count_from_zero", "error", "A format whose labels start at 1 holds the label 0."
)
CLASSES_MERGED = Code("classes_merged", "error", "Differently named classes of the data match one class of the model.")
TRANSFORM_NOT_APPLIED = Code("transform_not_applied", "error", "The transform of a `datasets` object is not applied.")
DARK_IMAGES = Code("dark_images", "error", "The pictures use only a few of their 16 bits, and come out nearly black.")

# Statements of which images and labels were read.
SPLIT_CHOSEN = Code("split_chosen", "warning", "Without `--split`, the data's only held-out split was read.")
LABELS_FROM_LIST = Code(
    "labels_from_list", "warning", "The labels of a folder of images were read from a list inside it."
)
LABELS_FROM_FOLDERS = Code(
    "labels_from_folders", "warning", "A list has no labels, so the folders of its images were taken as classes."
)
IMAGES_FOUND_ELSEWHERE = Code(
    "images_found_elsewhere", "warning", "A list's images were found in the only folder near it that holds them."
)
HUB_NOT_REACHED = Code("hub_not_reached", "warning", "The Hub could not be reached, so an earlier download was read.")

# Assumptions about the classes. The gate checks them against the reference's answers, and stops if they are wrong.
CLASS_NAMES_NOT_USED = Code(
    "class_names_not_used", "warning", "The model's configuration does not name as many classes as it has outputs."
)
IMAGENET_NAMES_ASSUMED = Code(
    "imagenet_names_assumed", "warning", "The data's classes were given their places among ImageNet's 1,000 classes."
)
CLASS_ORDER_ASSUMED = Code(
    "class_order_assumed", "warning", "Nothing names the model's classes, so their order was taken from the data."
)
BACKGROUND_CLASS_ASSUMED = Code(
    "background_class_assumed", "warning", "The model has 1,001 outputs, so the first is taken to be the background."
)
