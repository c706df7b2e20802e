"""Filters on Olive's loggers. One keeps secrets out of the log, and one notices runs that bypass the launcher."""

import logging
import re

from olive_image_eval.plugin.error_handling import guard_unlaunched_run
from olive_image_eval.plugin.olive_internals import OliveRun, is_launched


def add_log_filters() -> None:
    """Add both filters. Adding them again changes nothing."""
    logging.getLogger("olive.common.utils").addFilter(_remove_environment)
    logging.getLogger("olive.engine.engine").addFilter(_guard_engine)


def _remove_environment(record: logging.LogRecord) -> bool:
    """When a subprocess fails, Olive logs a line with all environment variables, and those hold CI's tokens."""
    record.msg, record.args = re.sub(r"\nEnv: .*", "", record.getMessage()), ()
    return True


def _guard_engine(record: logging.LogRecord) -> bool:
    """The log is the only thing of ours that every run of Olive's engine reaches, even one whose first pass crashes.

    By default the engine logs before its first pass. At any log level, it logs its history before it writes a model.
    """
    if not is_launched() and (run := OliveRun.current()):
        guard_unlaunched_run(run)
    return True
