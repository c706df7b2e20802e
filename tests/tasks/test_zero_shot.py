"""Zero-shot against transformers: a tiny CLIP in the shape of Microsoft's recipes, and the real SigLIP."""

import numpy as np
import pytest
from PIL import Image

from olive_image_eval import EvalError, compare, evaluate
from olive_image_eval.store.records_file import read_records
from tests.tasks.worlds import clustered, judge

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

CLASSES = ["blue", "green", "red"]
WORDS = ["<s>", "<unk>", "</s>", "This", "is", "a", "photo", "of", ".", *CLASSES, "grey"]
QUICK = {"no_latency": True, "threads": 1}


def export(module, example, path, outputs):
    torch.onnx.export(module, tuple(example.values()), path, input_names=[*example], output_names=outputs, dynamo=False)
    return path


class Encoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        return self.model.get_image_features(pixel_values=pixels).pooler_output


class Whole(Encoder):
    def forward(self, ids, pixels, mask):
        return self.model(input_ids=ids, pixel_values=pixels, attention_mask=mask).to_tuple()[:4]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A folder with the model, both its exports, and images."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    folder = tmp_path_factory.mktemp("clip")
    torch.manual_seed(0)
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": len(WORDS), "max_position_embeddings": 12, "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.CLIPConfig(
        text_config=small | text, vision_config=small | {"image_size": 8, "patch_size": 4}, projection_dim=8
    )
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(folder / "model")
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)} | {"</s>": 1, "<unk>": 2}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="</s>").save_pretrained(folder / "model")
    transformers.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8).save_pretrained(folder / "model")
    pixels, ids = torch.zeros(1, 3, 8, 8), torch.tensor([[0, 3, 1] + [1] * 9] * 3)
    export(Encoder(model), {"pixel_values": pixels}, folder / "encoder.onnx", ["image_embeds"])
    inputs = {"input_ids": ids, "pixel_values": pixels, "attention_mask": (ids != 1).long()}
    outputs = ["logits_per_image", "logits_per_text", "text_embeds", "image_embeds"]
    export(Whole(model), inputs, folder / "whole.onnx", outputs)
    for at, picture in enumerate(np.random.default_rng(0).integers(256, size=(9, 8, 8, 3), dtype=np.uint8)):
        (folder / "images" / CLASSES[at % 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / "images" / CLASSES[at % 3] / f"{at}.png")
    return folder


def require_answers_of_pipeline(out, data, model, tolerance, rows=slice(None), places=5, processor=None, **asked):
    records = read_records(out)
    names, ours = records.facts.labels.class_names, records.predictions[-1]
    pipeline = transformers.pipeline("zero-shot-image-classification", str(model), image_processor=processor)
    is_siglip = pipeline.model.config.model_type == "siglip"
    for row, image in list(enumerate(records.ids))[rows]:
        theirs = pipeline(str(data / image), candidate_labels=names, **asked)[:places]
        assert [names[label] for label in ours["top_k"][row, : len(theirs)]] == [each["label"] for each in theirs]
        scores = 1 / (1 + np.exp(-ours["scores"][row])) if is_siglip else ours["probabilities"][row]
        assert scores[: len(theirs)] == pytest.approx([each["score"] for each in theirs], rel=tolerance)


@pytest.mark.parametrize(
    ("graph", "labels", "output"),
    [
        ("encoder", None, "image_embeds"),
        ("whole", None, "logits_per_image"),
        ("whole", ["grey", *CLASSES], "image_embeds"),
    ],
)
def test_clip_answers_as_the_pipeline_does(clip, tmp_path, graph, labels, output):
    given = {"preprocess": clip / "model", "labels": labels, "prompt": "a {} photo", **QUICK}
    report = evaluate(clip / f"{graph}.onnx", data=clip / "images", out=tmp_path, **given)
    assert (report.run.task.name, report.run.models[0].output.name) == ("zero-shot", output)
    assert any("text encoder" in each for each in report.warnings) == bool(labels)
    require_answers_of_pipeline(tmp_path, clip / "images", clip / "model", 1e-4, hypothesis_template="a {} photo")


def test_constant_inputs_may_hold_the_texts(clip, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(clip / "model")
    texts = [f"This is a photo of {name}." for name in CLASSES]
    np.savez(tmp_path / "texts.npz", **tokenizer(texts, padding="max_length", max_length=12, return_tensors="np"))
    given = {"preprocess": clip / "model", "constant_inputs": tmp_path / "texts.npz", **QUICK}
    evaluate(clip / "whole.onnx", data=clip / "images", out=tmp_path / "out", **given)
    require_answers_of_pipeline(tmp_path / "out", clip / "images", clip / "model", 1e-4)


def test_texts_are_encoded_once_and_a_baseline_lends_them(clip, tmp_path, monkeypatch):
    model, given = clip / "encoder.onnx", {"data": clip / "images", **QUICK}
    texts = {"preprocess": clip / "model", "text_model": clip / "model"}
    assert evaluate(model, prompt="a {}", **texts, **given).run.models[0].cached == 0
    assert evaluate(model, prompt=["a {}", "of {}"], out=tmp_path, **texts, **given).run.models[0].cached == 0
    monkeypatch.delattr("olive_image_eval.tasks.zero_shot.text_encoder.encode")
    again = compare(tmp_path, model, baseline_model="encoder", **given)
    assert (again.candidates[0].agreement, again.run.models[1].cached) == (1, 9)
    with pytest.raises(EvalError, match="differs in the task"):
        compare(tmp_path, model, baseline_model="encoder", prompt="a {}", **given)


@pytest.mark.parametrize(
    ("saved", "options", "words"),
    [
        (None, {"task": "zero-shot"}, "--text-model"),
        (None, {"prompt": "a dog"}, "no place"),
        (np.ones((6, 5)), {}, "projection"),
        (np.ones(24), {}, "a row for each class"),
        (np.zeros((6, 24)), {}, "zeros"),
        (np.array([{}]), {}, "plain arrays"),
        (np.ones((6, 24)), {"prompt": "a {}"}, "encoded already"),
        (np.ones((6, 24)), {"task": "embedding"}, "no meaning"),
    ],
)
def test_texts_that_cannot_serve_are_refused(bench, saved, options, words):
    truth, vectors = clustered(12)
    if saved is not None:
        np.save(bench.folder / "texts.npy", saved)
        options = {"text_features": bench.folder / "texts.npy", **options}
    with pytest.raises(EvalError, match=words):
        judge(bench, truth, vectors, vectors, **options)


def test_a_file_may_name_its_classes(bench):
    np.savez(bench.folder / "texts.npz", features=np.eye(3), class_names=["red", "green", "blue"])
    data = bench.class_folders([0, 1, 2] * 4, CLASSES)
    model = bench.model("float", np.tile(np.eye(3)[::-1], (4, 1)) + np.arange(12)[:, None] / 50)
    assert bench.compare(model, model, data, text_features=bench.folder / "texts.npz").reference.top1 == 1


@pytest.mark.slow
def test_siglip_answers_as_the_pipeline_does(shared, tmp_path):
    name, data = "google/siglip-base-patch16-224", tmp_path / "images"
    for folder in sorted((shared / "imagenet-sample" / "test").iterdir())[::17]:
        (data / folder.name).mkdir(parents=True)
        for photo in folder.iterdir():
            (data / folder.name / photo.name).symlink_to(photo)
    encoder = Encoder(transformers.AutoModel.from_pretrained(name).eval())
    model = export(encoder, {"pixel_values": torch.zeros(1, 3, 224, 224)}, tmp_path / "siglip.onnx", ["image_embeds"])
    report = evaluate(model, data=data, task="zero-shot", preprocess=name, out=tmp_path / "out", no_latency=True)
    assert (report.samples.evaluated, report.reference.top1 > 0.8) == (30, True)
    # By default the pipeline resizes with torchvision, which rounds some pixels otherwise than Pillow does.
    require_answers_of_pipeline(tmp_path / "out", data, name, 0.1, places=1)
    pillow = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    require_answers_of_pipeline(tmp_path / "out", data, name, 1e-3, rows=slice(5), processor=pillow)
