"""The cache's contents."""

import datetime
from collections.abc import Sequence

from shapebench.artifacts.cache import Cache, CacheEntry
from shapebench.backends.registry import format_spec
from shapebench.deploy.manifest import Manifest
from shapebench.errors import Error
from shapebench.files import MB, cache_cap_mb
from shapebench.inputs.signature import by_x
from shapebench_cli.views.console import grid, say


def show_cache(cache: Cache) -> None:
    entries = cache.entries()
    if entries:
        lines = [_line(entry) for entry in reversed(entries)]
        grid(["backend", "first input", "MB", "last used"], lines, numeric={2})
        print()
    say(f"{_amount(entries)} of at most {cache_cap_mb():,.0f}, in {cache.root}")


def show_cleared(removed: Sequence[CacheEntry], left: Sequence[CacheEntry]) -> None:
    say(f"Removed {_amount(removed)}." + f" Another run is using {_amount(left)}." * bool(left))


def _amount(entries: Sequence[CacheEntry]) -> str:
    count = f"{len(entries)} build{'s' * (len(entries) != 1)}"
    return f"{count}, {sum(entry.size for entry in entries) / MB:,.0f} MB"


def _line(entry: CacheEntry) -> list[str]:
    used = datetime.datetime.fromtimestamp(entry.last_used).strftime("%Y-%m-%d %H:%M")
    try:
        manifest = Manifest.read(entry.folder)
    except Error:
        return ["(unfinished)", "", f"{entry.size / MB:.1f}", used]
    first = "".join(f"{spec.name} {by_x(spec.shape or ())}" for spec in manifest.inputs[:1])
    return [format_spec(manifest.backend, manifest.options), first, f"{entry.size / MB:.1f}", used]
