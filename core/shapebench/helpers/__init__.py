"""What the core shares with adapters and plugins. It needs only NumPy."""

from shapebench.helpers.arena import Arena, Buffer, plan_arena
from shapebench.helpers.lifetime import never_free
from shapebench.helpers.protobuf import Field, field_header, read_fields
from shapebench.helpers.windows import SlidingWindow

__all__ = [
    "Arena",
    "Buffer",
    "Field",
    "SlidingWindow",
    "field_header",
    "never_free",
    "plan_arena",
    "read_fields",
]
