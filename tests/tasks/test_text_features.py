"""SigLIP 2 is given lower-case texts, and other models are given them as they were written."""

import hashlib
import json

import numpy as np
import pytest

from olive_image_eval.options.run import CacheOptions
from olive_image_eval.tasks.zero_shot.text_features import TextModel

transformers = pytest.importorskip("transformers")

WORDS = ["<pad>", "<unk>", "a", "A", "cat", "Cat", "dog", "Dog"]
SMALL = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}


def save_model(folder, kind, vocabulary):
    """Save a tiny model with a tokenizer that keeps capitals, as that of SigLIP 2 does."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    text = SMALL | {"vocab_size": vocabulary, "max_position_embeddings": 2}
    vision = SMALL | {"image_size": 4, "patch_size": 4}
    config = transformers.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder)
    return TextModel(str(folder))


@pytest.mark.parametrize(
    ("kind", "vocabulary", "words"),
    [
        ("siglip", 256_000, ["a", "cat"]),
        ("siglip", 32_000, ["A", "Cat"]),
        ("clip", 49_408, ["A", "Cat"]),
    ],
)
def test_only_siglip_2_has_its_texts_lowered(tmp_path, kind, vocabulary, words):
    model = save_model(tmp_path, kind, vocabulary)
    assert [WORDS[token] for token in model.tokens(["A Cat"], None)["input_ids"][0]] == words
    # Runs that were stored with any other model stay comparable.
    assert model.identity.isalnum() == (words == ["A", "Cat"])


def test_features_that_were_cached_with_capitals_do_not_serve(tmp_path):
    model, options, prompts = save_model(tmp_path, "siglip", 256_000), CacheOptions(), [["A Cat"], ["A Dog"]]
    weights_alone = model.identity.partition("+")[0]
    key = hashlib.sha256(json.dumps([weights_alone, prompts]).encode()).hexdigest()
    np.savez(options.cache_folder() / f"texts-{key[:32]}.npz", vectors=np.eye(2, 4), scale=1, bias=0)
    expected = model.features([["a cat"], ["a dog"]], options).vectors
    np.testing.assert_array_equal(model.features(prompts, options).vectors, expected)
