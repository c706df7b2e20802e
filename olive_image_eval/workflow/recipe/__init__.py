"""`init --from`: an existing Olive workflow, with our data and our gate."""

from olive_image_eval.workflow.recipe.convert import convert_recipe

__all__ = ["convert_recipe"]
