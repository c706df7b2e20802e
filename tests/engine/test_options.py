import pytest

from olive_image_eval import EvalError
from olive_image_eval.options.run import CompareOptions


def test_replace_parses_the_new_values_and_leaves_the_others_as_they_are():
    before = CompareOptions.parse({"max_drop": "50%", "max_class_drop": "10%", "max_fallback": "100%"})
    after = before.replace(min_agreement="90%", device="GPU")
    assert (after.min_agreement, after.device, after.max_drop, before.device) == (0.9, "gpu", 0.5, None)
    assert after.max_class_drop == 0.1
    assert after.model_fields_set == before.model_fields_set | {"min_agreement", "device"}


def test_replace_checks_the_options_together_after_all_changes():
    stopping = CompareOptions(early_stop=True)
    assert stopping.replace(num_parts=2, early_stop=False).num_parts == 2
    for changes in ({"num_parts": 2}, {"threads": 0}, {"thread": 1}):
        with pytest.raises(EvalError, match=next(iter(changes)).replace("_", "-")):
            stopping.replace(**changes)
