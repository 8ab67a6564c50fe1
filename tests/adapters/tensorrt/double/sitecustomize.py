"""cuda-bindings 12 imports `cuda` as Python starts, which would hide the double."""

import sys

sys.modules.pop("cuda", None)
