from olive_image_eval.workflow.pytorch.pretrained import load_encoder


def load_model(path):
    return load_encoder(path)
