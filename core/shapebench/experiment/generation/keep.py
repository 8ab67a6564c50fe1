"""`generate -o`: the folder that `shapebench.load` opens."""

import re
from collections.abc import Sequence
from pathlib import Path

from shapebench.deploy.generation.layout import GENERATOR
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.generation.rows import write_generator
from shapebench.experiment.rows import RowSpec
from shapebench.files import check_replaceable, replacing_folder
from shapebench.findings.finding import Finding
from shapebench.findings.generation import GeneratorKept, NothingKept
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.results.document import Row
from shapebench.results.wording import label

_PART = re.compile(r"encoder|first|step|(chunk|step)-\d+")


def check_out(out: Path, decoders: Sequence[Decoder]) -> None:
    parts = [path.name for path in out.glob("*") if _PART.fullmatch(path.name)]
    for decoder in decoders:
        check_replaceable(out, GENERATOR, [GENERATOR, *parts], keep=decoder.model.source.path)


def keep(spec: RowSpec, row: Row, out: Path, builder: Builder) -> Finding:
    """What was measured is not lost if this fails."""
    try:
        with replacing_folder(out) as draft:
            layout = write_generator(spec, builder, draft)
    except Error as error:
        return NothingKept(str(out), error.in_one_line())
    agreement = row.quality.agreement if row.quality else None
    encoded = layout.parts[0].tokens if layout.wiring.encoder_tokens else None
    return GeneratorKept(label(row), str(out), layout.cache_size, agreement, encoded)
