"""Labels, preprocessing and baselines that do not belong to the model."""

from olive_image_eval import evaluate
from olive_image_eval.store.records_file import read_records
from tests.gate.suite import PREPROCESS, Row, broken, healthy, images, right

IMAGENETTE = [0, 217, 482, 491, 497, 566, 569, 571, 574, 701]
NAMES = list("abcdefghij")
SWAPPED = right(40, range(8)) + images(40, 8, 9) + images(40, 9, 8)
SHIFTED = [row for label in range(10) for row in images(40, label, label if label < 4 else 4 + (label - 3) % 6)]
ORDER = "another order"


def subset(per_class, moved):
    return [row for k, real in enumerate(IMAGENETTE) for row in images(per_class, k, real, real + moved * (k > 0))]


def apart(share):
    """Both are wrong on that share, each in ways of its own."""
    count = round(400 * share)
    wrong = [Row(n % 10, (n + 1 + n // 10 % 4) % 10, (n + 5 + n // 10 % 4) % 10) for n in range(count)]
    return wrong + [Row(n % 10, n % 10, n % 10) for n in range(400 - count)]


LABELS = [n // 40 % 10 for n in range(480)]
DARK = "decode|value_range(0, 245)"
"""It makes the models misread the serial numbers of a tenth of the images."""


def against_baseline(bench, then=PREPROCESS, today=None, gone=False, **options):
    """The candidate answers as the baseline did, and the baseline's model is always right if it is fed rightly."""
    model, data, stored = bench.classifier("float", LABELS), bench.listing(LABELS[:400]), bench.folder / "then"
    evaluate(model, data=data, preprocess=then, out=stored, no_latency=True)
    answers = read_records(stored).predictions[0]["top_k"][:, 0].tolist() + LABELS[400:]
    if gone:
        model.unlink()
    if today:
        data = bench.listing([label for _, label in today], [serial for serial, _ in today])
    return bench.compare(stored, bench.classifier("int8", answers), data, **options)


def listed(serials):
    return [(serial, LABELS[serial]) for serial in serials]


def fed_apart(bench, **options):
    """The reference takes pixels that are twice as large."""
    reference = bench.classifier("float", [LABELS[n // 2] if n % 2 == 0 else 0 for n in range(800)])
    return bench.compare(reference, bench.classifier("int8", LABELS), bench.listing(LABELS[:400]), **options)


PAIRS = [
    broken("a subset numbered from zero", subset(30, 1), "error", ORDER, classes=1000),
    broken("a subset numbered from zero, with few images", subset(4, 0), "error", ORDER, classes=1000, rule="point"),
    broken(
        "a subset numbered from zero, and mapped",
        subset(30, 1),
        "fail",
        "max_drop",
        classes=1000,
        label_map={str(k): v for k, v in enumerate(IMAGENETTE)},
    ),
    broken("two numbers are swapped", SWAPPED, "error", ORDER),
    broken("two folders sort otherwise", SWAPPED, "error", ORDER, folders=NAMES),
    broken("most folders sort otherwise", SHIFTED, "error", ORDER, folders=NAMES),
    broken("swapped numbers beside a list of names", SWAPPED, "error", ORDER, labels=NAMES),
    broken(
        "swapped classes hide their loss",
        right(40, range(8)) + images(40, 8, 9, 0) + images(40, 9, 8, 0),
        "error",
        ORDER,
    ),
    broken(
        "swapped classes under an early stop",
        right(200, range(8)) + SWAPPED[320:],
        "error",
        ORDER,
        early_stop=True,
        max_drop="5%",
    ),
    broken("one class was left out of the numbering", right(40, range(8)) + images(40, 8, 9), "error", ORDER),
    broken("both guess", [Row(n % 10, n // 10 % 10, n // 10 % 10) for n in range(400)], "error", "near chance"),
    broken(
        "both name the largest class",
        images(360, 0) + [r for k in range(1, 5) for r in images(10, k, 0)],
        "error",
        "near chance",
    ),
    broken("both are wrong, and apart, on most images", apart(0.6), "error", "set_up"),
    broken(
        "a handicapped baseline under a relative limit",
        against_baseline,
        "error",
        "set_up",
        then=DARK,
        max_drop="30%",
        min_relative_accuracy="99%",
    ),
    broken(
        "labels in another order beside --label-changes",
        [*SWAPPED, Row(None, 0, 0)],
        "error",
        "set_up",
        label_changes=True,
    ),
    broken("a handicapped baseline", against_baseline, "error", "set_up", then=DARK),
    broken("a handicapped baseline whose model is gone", against_baseline, "error", "set_up", then=DARK, gone=True),
    broken(
        "a wrong declaration of the baseline",
        against_baseline,
        "error",
        "is not what",
        then=DARK,
        reference_preprocess=PREPROCESS,
    ),
    broken("a baseline of other images", against_baseline, "error", "shares only", today=listed(range(40, 440))),
    broken("a reference that is fed as the candidate", fed_apart, "error", "does not work"),
    healthy("one class is always taken for another", right(40, range(9)) + images(40, 9, 8)),
    healthy(
        "two classes are mostly taken for each other",
        right(40, range(8)) + images(28, 8, 9) + images(12, 8) + images(28, 9, 8) + images(12, 9),
    ),
    healthy("a class is mostly taken for an absent one", right(40, range(8)) + images(30, 8, 9) + images(10, 8)),
    healthy(
        "one image a class, and a quarter wrong",
        [Row(n, *[n + 400 * (n % 4 == 0)] * 2) for n in range(400)],
        classes=1000,
    ),
    broken("a wrong order that the user gave", SWAPPED, "error", "labels_in_other_order", folders=NAMES, labels=NAMES),
    broken(
        "a wrong map that the user gave",
        SWAPPED,
        "error",
        "labels_in_other_order",
        label_map={str(k): k for k in range(10)},
    ),
    healthy("an order that the user insists on", SWAPPED, folders=NAMES, labels=NAMES, allow=["labels_in_other_order"]),
    healthy("the true order", SWAPPED, folders=NAMES, labels=[*"abcdefgh", "j", "i"]),
    healthy("a hard task", apart(0.4)),
    healthy("a harder task, with a limit on agreement", apart(0.6), min_agreement="30%"),
    healthy("a baseline", against_baseline),
    healthy("a baseline fed otherwise, at no cost", against_baseline, then=f"{PREPROCESS}|flip_lr"),
    healthy("a baseline that is declared to differ", against_baseline, then=DARK, reference_preprocess=DARK),
    healthy("a baseline with corrected labels", against_baseline, today=[(0, 5), *listed(range(1, 400))]),
    healthy("a baseline that shares nearly all", against_baseline, today=listed(range(10, 410))),
    healthy("a reference with preprocessing of its own", fed_apart, reference_preprocess="decode|value_range(0, 510)"),
]
