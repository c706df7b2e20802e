"""The commands about this machine: its providers and its cache."""

import textwrap
from typing import Annotated

import typer

from olive_image_eval.options.run import CacheOptions


def doctor() -> int:
    """Try each provider on a tiny model, and say how to mend those that do not work."""
    from olive_image_eval.runners.onnx.doctor import check_providers, wheel_clash

    clash, checks = wheel_clash(), check_providers()
    for check in checks:
        state = "simulator" if check.simulated else "works" if check.works else "FAILS" if check.installed else "-"
        text = f"{check.detail.rstrip('.')}. {check.cure or ''}"
        print(textwrap.fill(text, 80, initial_indent=f"{check.name:<14}{state:<10} ", subsequent_indent=" " * 25))
    if clash:
        print(f"\nError: {clash}")
    return 2 if clash or not any(check.works for check in checks) else 0


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove all cached predictions.")] = False,
    cache_dir: Annotated[str | None, typer.Option(help=CacheOptions.model_fields["cache_dir"].description)] = None,
) -> int:
    """Show where the prediction cache is, or clear it."""
    from olive_image_eval.engine.cache import cache_size, trim_cache

    folder = CacheOptions(cache_dir=cache_dir).cache_folder()
    if clear:
        trim_cache(folder, 0)
    print(f"{folder}: {cache_size(folder) / 1e6:.1f} MB")
    return 0
