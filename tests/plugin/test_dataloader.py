import json

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from olive_image_eval import EvalError
from olive_image_eval.plugin import image_dataloader


def numbered(count):
    return [({"x": torch.tensor(index)}, index) for index in range(count)]


def epoch(loader):
    expected = len(loader)
    batches = [inputs["x"].tolist() for inputs, _ in loader]
    assert len(batches) == expected
    return batches


@pytest.mark.parametrize("mode", ["keep", "discard", "rollover"])
def test_last_batch_modes_equal_mxnets(shared, mode):
    golden = json.loads((shared / "formats" / "mxnet" / "expected.json").read_text())["last_batch"][mode]
    loader = image_dataloader(numbered(10), batch_size=4, last_batch=mode)
    assert [epoch(loader) for _ in golden] == golden


def test_round_batch_fills_from_the_start_of_the_part_and_marks_the_padding():
    loader = image_dataloader(numbered(10), batch_size=3, round_batch=True, num_parts=2, part_index=1)
    assert epoch(loader) == epoch(loader) == [[5, 6, 7], [8, 9, 5]]
    assert [(batch.pad, batch[1].tolist()) for batch in loader] == [(0, [5, 6, 7]), (1, [8, 9, -1])]
    assert epoch(image_dataloader(numbered(2), batch_size=5, round_batch=True)) == [[0, 1, 0, 1, 0]]


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(1, 30),
    st.integers(1, 5),
    st.fixed_dictionaries(
        {
            "batch_size": st.integers(1, 12),
            "round_batch": st.booleans(),
            "shuffle": st.booleans(),
            "shuffle_buffer": st.none() | st.integers(1, 9),
            "preprocess_threads": st.integers(1, 3),
            "prefetch_buffer": st.integers(0, 3),
        }
    ),
)
def test_parts_cover_every_image_exactly_once(count, parts, options):
    loaders = [image_dataloader(numbered(count), num_parts=parts, part_index=part, **options) for part in range(parts)]
    labels = [label for loader in loaders for _, labels in loader for label in labels.tolist()]
    assert sorted(label for label in labels if label != -1) == list(range(count))


def test_shuffling_follows_the_seed_and_changes_each_epoch():
    first, again, other = (image_dataloader(numbered(20), 20, shuffle=True, seed=seed) for seed in (1, 1, 2))
    order = epoch(first)
    assert order == epoch(again)
    assert order not in (epoch(first), epoch(other))


def test_mxnets_other_options_are_taken():
    options = {"ctx": "gpu", "device_id": 0, "verbose": True, "shuffle_chunk_size": 1, "shuffle_chunk_seed": 5}
    assert epoch(image_dataloader(numbered(30), 30, **options)) == epoch(
        image_dataloader(numbered(30), 30, shuffle_buffer=8, seed=5)
    )
    with pytest.raises(EvalError, match="round_batch"):
        image_dataloader(numbered(3), round_batch=True, last_batch="discard")


def test_constant_inputs_join_every_batch_unstacked(tmp_path):
    np.savez(tmp_path / "text.npz", input_ids=[[1, 2, 3]])
    loader = image_dataloader(numbered(3), batch_size=2, constant_inputs=tmp_path / "text.npz")
    assert [inputs["input_ids"].tolist() for inputs, _ in loader] == [[[1, 2, 3]]] * 2
    with pytest.raises(EvalError, match="constant_inputs"):
        image_dataloader(numbered(3), constant_inputs=tmp_path / "absent.npz")
