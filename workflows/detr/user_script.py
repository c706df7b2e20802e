import olive_image_eval.plugin  # noqa: F401
