from olive_image_eval.workflow.pytorch.pretrained import load_with_head


def load_model(path):
    return load_with_head(path, outputs=["logits", "pred_boxes"])
