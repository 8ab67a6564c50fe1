"""`shapebench cache`."""

from typing import Annotated, Literal

from typer import Argument, Option


def cache(
    action: Annotated[Literal["show", "clear"], Argument(metavar="[show|clear]")] = "show",
    clear: Annotated[bool, Option("--clear", hidden=True)] = False,
) -> None:
    """Show or clear the cached builds.

    SHAPEBENCH_CACHE moves them, and SHAPEBENCH_CACHE_MB caps their size.
    """
    from shapebench.artifacts.cache import Cache
    from shapebench_cli.views.cache import show_cache, show_cleared

    with Cache() as store:
        if clear or action == "clear":
            show_cleared(store.clear(), store.entries())
        else:
            show_cache(store)
