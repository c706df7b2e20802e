"""Stock Olive workflows in the shapes of Microsoft's classification recipes, on small models of the digits."""

import json
from pathlib import Path

IO = {"input_names": ["pixel_values"], "input_shapes": [[1, 3, 8, 8]], "output_names": ["logits"]}
CNN = {"type": "HfModel", "model_path": "cnn", "task": "image-classification", "io_config": IO}
VIT = {**CNN, "type": "hfmodel", "model_path": "vit"}
ONNX = {"type": "OnnxModel", "model_path": "float.onnx"}
TORCH = {
    "type": "PytorchModel",
    "model_script": "user_script.py",
    "model_loader": "load_digits_model",
    "io_config": {"input_names": ["x"], "input_shapes": [[1, 3, 8, 8]], "output_names": ["output"]},
}
PREPROCESSOR = {"image_processor_type": "ViTImageProcessor", "do_normalize": False, "size": {"height": 8, "width": 8}}

CONVERT = {"type": "OnnxConversion", "target_opset": 17}
STATIC = {"type": "OnnxStaticQuantization", "data_config": "photos", "activation_type": "uint8", "precision": "uint8"}
QUANTIZE = {**STATIC, "type": "OnnxQuantization", "calibrate_method": "MinMax", "quant_preprocess": True}
TUNE = {"type": "OrtSessionParamsTuning", "data_config": "photos"}
LABEL = {"type": "AddOliveMetadata", "graph_name": "digits"}
HALVE = {"type": "OnnxFloatToFloat16"}
FUSE = {"type": "OrtTransformersOptimization", "model_type": "vit", "opt_level": 0}
SURGERY = {"type": "GraphSurgeries", "surgeries": [{"surgeon": "MatMulAddToGemm"}]}
FOR_AMD = {"type": "VitisAIAddMetaData", "activation_type": "uint8", "weight_type": "uint8", "quant_type": "static"}
POWERS_OF_TWO = {"data_type": "Int8", "scale_type": "PowerOf2", "calibration_method": "MinMSE"}
QUARK = {
    "type": "QuarkQuantization",
    "data_config": "photos",
    "global_config": {"activation": POWERS_OF_TWO, "weight": POWERS_OF_TWO},
}
WEIGHTS_ONLY = {"type": "OnnxBlockWiseRtnQuantization", "bits": 8, "block_size": 16}
FIX = {"type": "DynamicToFixedShape", "dim_param": ["batch"], "dim_value": [2]}
FOR_INTEL = {"type": "OpenVINOQuantization", "data_config": "photos", "target_device": "cpu"}
INTEL_ONLY = [
    {"type": "OpenVINOConversion", "input_shapes": IO["input_shapes"], "static": True},
    {"type": "OpenVINOIoUpdate", "input_shapes": IO["input_shapes"], "static": True},
    FOR_INTEL,
    {"type": "OpenVINOEncapsulation", "target_device": "cpu"},
]

# The input model, the passes, and the target's device and provider.
SHAPES = {
    "search": (CNN, [CONVERT, QUANTIZE, TUNE, LABEL], None),
    "weights-only": (VIT, [CONVERT, WEIGHTS_ONLY, {"type": "MatMulNBitsToQDQ"}], ("cpu", "CPU")),
    "qnn": (TORCH, [CONVERT, STATIC, LABEL], ("npu", "QNN")),
    "qnn-surgery": (VIT, [CONVERT, SURGERY, {**QUANTIZE, "activation_type": "uint16"}], ("npu", "QNN")),
    "qnn-fixed": (ONNX, [FIX, {"type": "QNNPreprocess"}, STATIC], ("npu", "QNN")),
    "qnn-float": (CNN, [CONVERT], ("npu", "QNN")),
    "qnn-own-file": (ONNX, [], ("npu", "QNN")),
    "qnn-compiled": (CNN, [CONVERT, SURGERY, {"type": "EPContextBinaryGenerator"}], ("npu", "QNN")),
    "qnn-gpu": (CNN, [CONVERT, LABEL], ("gpu", "QNN")),
    "vitisai-nhwc": (CNN, [CONVERT, {"type": "InputNCHWtoNHWC"}, QUANTIZE, FOR_AMD], ("npu", "VitisAI")),
    "vitisai-fused": (VIT, [CONVERT, FUSE, QUANTIZE, FOR_AMD], ("npu", "VitisAI")),
    "vitisai-quark": (CNN, [CONVERT, QUARK], ("npu", "VitisAI")),
    "openvino": ({key: CNN[key] for key in ("type", "model_path", "task")}, INTEL_ONLY, ("cpu", "OpenVINO")),
    "openvino-onnx": (CNN, [CONVERT, FOR_INTEL], ("cpu", "OpenVINO")),
    "directml": (CNN, [CONVERT, HALVE], ("gpu", "Dml")),
    "migraphx": (VIT, [CONVERT, {**FUSE, "float16": True}], ("gpu", "MIGraphX")),
    "tensorrt-rtx": (CNN, [CONVERT, HALVE, TUNE], ("gpu", "NvTensorRTRTX")),
}


def metric(kind, sub_type, priority=-1, goal=None, **settings):
    goals = {"goal": {"type": goal[0], "value": goal[1]}} if goal else {}
    sub_types = [{"name": sub_type, "priority": priority, **goals}]
    return {"name": kind, "type": kind, "data_config": "photos", "sub_types": sub_types, **settings}


def system(device, provider):
    accelerator = {"device": device, "execution_providers": [f"{provider}ExecutionProvider"]}
    return {"type": "LocalSystem", "accelerators": [accelerator]}


def recipe(shape, *, on_cpu=False):
    model, passes, target = SHAPES[shape]
    workflow = {
        "input_model": model,
        "data_configs": [{"name": "photos", "type": "HuggingfaceContainer", "user_script": "their_data.py"}],
        "evaluators": {"stock": {"metrics": [metric("accuracy", "accuracy_score", 1), metric("latency", "avg")]}},
        "passes": {f"step{number}": settings for number, settings in enumerate(passes)},
        "evaluator": "stock",
        "cache_dir": "cache",
        "output_dir": "models/digits",
    }
    if target is None:
        workflow["search_strategy"] = {"execution_order": "joint", "sampler": "sequential"}
    elif not on_cpu:
        workflow |= {"systems": {"pc": system("cpu", "CPU"), "board": system(*target)}, "host": "pc", "target": "board"}
    return json.loads(json.dumps(workflow))


def write_configurations(folder):
    """All that `init` reads of the models."""
    for name, saved_as in (("cnn", "ResNet"), ("vit", "ViT")):
        Path(folder, name).mkdir(parents=True)
        Path(folder, name, "config.json").write_text(
            json.dumps({"architectures": [f"{saved_as}ForImageClassification"]})
        )
        Path(folder, name, "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))
    Path(folder, "user_script.py").write_text("from olive_image_eval.plugin.demo import load_digits_model\n")
