"""Olive's engine, with a record of runs under which a `joint` search tries every point and a finished model wins."""

from typing import Any

from olive.engine.footprint import Footprint
from olive.logging import set_default_logger_severity
from olive.package_config import OlivePackageConfig
from olive.workflows.run.config import RunConfig, RunEngineConfig
from olive.workflows.run.run import run_engine

from olive_image_eval.plugin.olive_internals import OliveRun
from olive_image_eval.workflow.file import Workflow


class _Footprint(Footprint):  # type: ignore[misc]
    def record(self, *arguments: Any, **fields: Any) -> None:
        # Olive 0.13 updates a model that two points share by its field's alias, which pydantic refuses.
        if fields.get("model_id") in self.nodes and "model_config" in fields:
            fields["model_config_data"] = fields.pop("model_config")
        super().record(*arguments, **fields)

    def create_pareto_frontier(self) -> None:
        # Pass by pass, a model on the way would win wherever a later pass costs a byte or a hair of accuracy.
        run = OliveRun.current()
        for model_id, node in self.nodes.items():
            if run and node.metrics and not run.had_every_pass(model_id):
                node.metrics.if_goals_met = False
        super().create_pareto_frontier()


class _EngineConfig(RunEngineConfig):  # type: ignore[misc]
    def create_engine(self, *arguments: Any) -> Any:
        engine = super().create_engine(*arguments)
        engine.footprint = _Footprint()
        return engine


def run_search(workflow: Workflow) -> Any:
    """As `olive.workflows.run`."""
    config = RunConfig.model_validate(workflow)
    config = config.model_copy(update={"engine": _EngineConfig.model_construct(**dict(config.engine))})
    set_default_logger_severity(config.engine.log_severity_level)
    return run_engine(OlivePackageConfig.load_default_config(), config)
