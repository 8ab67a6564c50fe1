"""A machine as LLVM knows it, which lets one machine build for another."""

import json
import shutil
from dataclasses import asdict, dataclass
from typing import Self

from shapebench.backend import Unsupported
from shapebench_tvm import host


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    missing: list[str]
    """Instruction sets. A hypervisor may hide some that this model of CPU has."""

    @classmethod
    def of(cls, text: str | None = None) -> Self:
        """As it was described, or else this one."""
        if text:
            return cls(**json.loads(text))
        from tvm.target import codegen

        triple, cpu = codegen.llvm_get_system_triple(), codegen.llvm_get_system_cpu()
        return cls(str(triple), str(cpu), sorted(host.missing_instruction_sets()))

    def described(self) -> str:
        return json.dumps(asdict(self))

    def linker(self) -> str | None:
        """The program here that links a library for it."""
        if self._platform == Machine.of()._platform:
            return host.c_compiler()
        if found := shutil.which(f"{self._platform}-gcc"):
            return found
        raise Unsupported(f"linking for that host needs {self._platform}-gcc here. Install it")

    @property
    def _platform(self) -> str:
        """The triple without its vendor or version, as cross compilers are named."""
        first, *rest = self.triple.rstrip("0123456789.").split("-")
        return "-".join([first, *rest[-2:]])
