"""The JSON Schema of `report.json`. `python -m olive_image_eval.report.schema docs/report.schema.json` renews it."""

import json
import sys
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from olive_image_eval.gate.result import Report


def render_schema() -> str:
    schema = {"$schema": GenerateJsonSchema.schema_dialect} | Report.model_json_schema(mode="serialization")
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render_schema(), encoding="utf-8", newline="\n")
