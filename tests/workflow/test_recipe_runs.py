"""Converted recipes, run through Olive to a verdict."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from typer.testing import CliRunner

from olive_image_eval.api.output import read_report
from olive_image_eval.cli.main import app
from olive_image_eval.data.open import open_source
from olive_image_eval.options.data import SourceOptions
from olive_image_eval.plugin.demo import load_digits_model
from olive_image_eval.workflow.inputs import DEMO_PREPROCESSING
from tests.workflow.recipes import PREPROCESSOR, recipe, write_configurations

DATA = ["--data", "sklearn:digits", "--split", "test", "--calibration-split", "train", "--max-samples", "300"]
ON_CPU = ["search", "weights-only", "vitisai-nhwc", "vitisai-fused", "directml", "tensorrt-rtx", "qnn-gpu"]
ON_SIMULATOR = ["qnn", "qnn-surgery", "qnn-fixed", "qnn-float", "qnn-own-file", "qnn-compiled"]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = {**SIZES, "image_size": 8, "patch_size": 4}

pytestmark = pytest.mark.slow


def trained(network, scores=None):
    digits = open_source("sklearn:digits", SourceOptions(split="train"))
    images = torch.from_numpy(np.stack(list(digits.read(range(len(digits.entries)))))).permute(0, 3, 1, 2) / 255
    labels = torch.tensor([entry.labels[0] for entry in digits.entries])
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    scores = scores or (lambda batch: network(batch).logits)
    threads = torch.get_num_threads()
    # On a busy machine, threads that wait for each other make such small steps ten times slower.
    torch.set_num_threads(1)
    for batch in torch.randint(len(images), (300, 32)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores(images[batch]), labels[batch]).backward()
        optimizer.step()
    torch.set_num_threads(threads)
    return network.eval()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_configurations(folder)
    torch.manual_seed(0)
    cnn = transformers.ResNetConfig(embedding_size=32, hidden_sizes=[32], depths=[1], layer_type="basic", num_labels=10)
    vit = transformers.ViTConfig(**VISION, num_labels=10)
    trained(transformers.ResNetForImageClassification(cnn)).save_pretrained(folder / "cnn")
    trained(transformers.ViTForImageClassification(vit)).save_pretrained(folder / "vit")
    free_batch = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
    torch.onnx.export(load_digits_model(), torch.zeros(1, 3, 8, 8), folder / "float.onnx", **free_batch)
    return folder


@pytest.fixture(autouse=True)
def _project(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(models, "theirs")


def judged(theirs, *flags):
    Path("theirs/recipe.json").write_text(json.dumps(theirs))
    is_hf = theirs["input_model"]["type"].lower() == "hfmodel"
    preprocess = [] if is_hf else ["--preprocess", f"{DEMO_PREPROCESSING}|resize(8)"]
    for words in (
        ["init", "--from", "theirs/recipe.json", *DATA, *preprocess, *flags, "--max-drop", "8%", "--out", "ours"],
        ["run", "--config", "ours/workflow.json"],
    ):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output[-1500:]
    return read_report(Path("ours/models/digits/report"))


def save_clip(folder):
    """Tiny, and taught to match each digit with its prompt."""
    torch.manual_seed(0)
    prompts = [f"This is a photo of {digit}." for digit in range(10)]
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.train_from_iterator(prompts, tokenizers.trainers.WordLevelTrainer(special_tokens=["?", "_", "|"]))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_", model_max_length=12)
    text = {**SIZES, "vocab_size": 20, "max_position_embeddings": 12, "bos_token_id": 0}
    text["eos_token_id"] = words.token_to_id(".")
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=16)
    network, tokens = transformers.CLIPModel(config), torch.tensor(tokenizer(prompts).input_ids)
    trained(network, lambda images: network(tokens, images).logits_per_image).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    Path(folder, "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))


def test_a_clip_graph_with_its_texts():
    save_clip("theirs/clip")
    io_config = {
        "input_names": ["input_ids", "pixel_values", "attention_mask"],
        "input_shapes": [[10, 12], [1, 3, 8, 8], [10, 12]],
        "input_types": ["int64", "float32", "int64"],
        "output_names": ["logits_per_image", "logits_per_text", "text_embeds", "image_embeds"],
    }
    model = {"type": "HfModel", "model_path": "clip", "task": "zero-shot-image-classification", "io_config": io_config}
    theirs = recipe("qnn", on_cpu=True) | {"input_model": model | {"load_kwargs": {"attn_implementation": "eager"}}}
    theirs["passes"]["step1"] |= {"activation_type": "uint16", "op_types_to_quantize": ["MatMul", "Conv"]}
    Path("classes.txt").write_text("\n".join("0123456789"))
    report = judged(theirs, "--labels", "classes.txt")
    assert (report.run.task.name, report.verdict, report.reference.top1 > 0.5) == ("zero-shot", "pass", True)


@pytest.mark.parametrize("shape", ON_CPU)
def test_on_the_cpu(shape):
    report = judged(recipe(shape, on_cpu=True))
    assert (report.verdict, report.reference.top1 > 0.7) == ("pass", True)


@pytest.mark.skipif(not find_spec("onnxruntime_qnn"), reason="needs the qnn extra")
@pytest.mark.parametrize("shape", ON_SIMULATOR)
def test_on_the_qnn_simulator(shape):
    report = judged(recipe(shape))
    providers = [model.placement.provider for model in report.run.models]
    assert (report.verdict, providers) == ("pass", ["CPUExecutionProvider", "QNNExecutionProvider"])


@pytest.mark.skipif(not find_spec("nncf"), reason="needs nncf, openvino and onnxruntime-openvino")
def test_on_openvinos_cpu_device():
    """Not the encapsulated shape: onnxruntime-openvino 1.24 for Linux cannot read OpenVINO's own format."""
    report = judged(recipe("openvino-onnx"))
    assert (report.verdict, report.candidates[0].placement.provider) == ("pass", "OpenVINOExecutionProvider")


@pytest.mark.skipif(not find_spec("quark"), reason="needs amd-quark")
def test_quark_on_the_cpu():
    report = judged(recipe("vitisai-quark", on_cpu=True))
    assert (report.verdict, report.run.models[1].quantized) == ("pass", True)
