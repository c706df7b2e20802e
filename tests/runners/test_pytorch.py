"""PyTorch modules as runners."""

import pytest
import torch

from olive_image_eval import EvalError, evaluate
from tests.scripted import QUICK, make_world


class Green(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(1))

    def forward(self, batch):
        return {"logits": batch[:, 1, 0] * self.gain, "loss": None}


def test_a_module_is_fed_in_its_own_type_and_never_in_training_mode(tmp_path):
    data = make_world(tmp_path, both_right=9, lost=3).data
    assert evaluate(Green().bfloat16().eval(), data=data, **QUICK).reference.top1 == 0.75
    with pytest.raises(EvalError, match="training mode"):
        evaluate(Green(), data=data, **QUICK)
