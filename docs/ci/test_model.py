from olive_image_eval import compare


def test_int8_keeps_its_accuracy():
    options = {"data": "images", "preprocess": "imagenet", "max_drop": "1%", "out": "output/report"}
    report = compare("models/float.onnx", ["models/int8.onnx"], **options)
    assert report.verdict == "pass", report.summary
