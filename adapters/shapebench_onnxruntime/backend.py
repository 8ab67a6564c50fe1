"""The artifact is the graph after ONNX Runtime's fusions, with its weights in a file beside it."""

import importlib.util
import json
import platform
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from shapebench.backend import (
    Backend,
    BuildJob,
    Feature,
    Kernel,
    Notes,
    Probe,
    Resources,
    Session,
    Unsupported,
)
from shapebench_onnxruntime import ep_context, layout, trace
from shapebench_onnxruntime.offload import RECORD, logged, offload_of, tracing
from shapebench_onnxruntime.options import CPU, Options
from shapebench_onnxruntime.origins import origins
from shapebench_onnxruntime.outline import (
    copy_nodes,
    has_external_weights,
    read_nodes,
    repeats_initializers,
    with_feedable_defaults,
)
from shapebench_onnxruntime.probe import probe
from shapebench_onnxruntime.providers import is_static_only, precision
from shapebench_onnxruntime.session import RawSession, is_tensor, session_class
from shapebench_onnxruntime.settings import Settings
from shapebench_onnxruntime.weights import split_weights

_MODEL, _WEIGHTS, _CONTENTS = "model.onnx", "weights.bin", "onnxruntime.json"
_SOURCE_NODES = "source-nodes.pb"
_WARNINGS = 2
_X86 = ("x86_64", "amd64")
_NOT_SHARED = "Each of its graphs holds the weights again, as sharing them needs: pip install onnx"


@dataclass(frozen=True)
class Contents:
    """What an artifact holds."""

    model: str = _MODEL
    """Relative to the artifact, or absolute if the artifact only points at it."""
    optimized: bool = False
    needs_shapebench: bool = False
    version: int = 1
    op_libraries: Sequence[str] = ()
    """Relative or absolute, as the model is."""

    @classmethod
    def read(cls, artifact: Path) -> "Contents":
        return cls(**json.loads((artifact / _CONTENTS).read_text(encoding="utf-8")))

    def write(self, artifact: Path) -> None:
        (artifact / _CONTENTS).write_text(json.dumps(asdict(self)), encoding="utf-8")


class OnnxRuntime(Backend[Options]):
    api_version = 1
    features = frozenset(Feature)
    containers = True
    fused_operators = frozenset({"*"})

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.ahead_of_time = options.aot
        self.fork_safe = options.names_provider(CPU)
        self.precision = precision(options)
        if is_static_only(options):
            self.features -= {Feature.DYNAMIC_SHAPES}

    def probe(self) -> Probe:
        return probe(self.options)

    def build(self, job: BuildJob, out: Path) -> Notes:
        if self.options.aot:
            return self._build_ahead(job, out)
        offload = None
        if not self.options.names_provider(CPU):
            with tempfile.TemporaryDirectory(dir=out) as scratch:  # Only to see what it takes.
                offload = self._build_ahead(job, Path(scratch)).offload
        if job.resources.bundled:  # It is to be kept.
            _copy_model(job.model, out)
            Contents(op_libraries=_copy_libraries(job.op_libraries, out)).write(out)
        else:
            libraries = [str(path.absolute()) for path in job.op_libraries]
            Contents(str(job.model.absolute()), op_libraries=libraries).write(out)
        return Notes(tied_to_cpu=False, offload=offload)

    def _build_ahead(self, job: BuildJob, out: Path) -> Notes:
        contents = Contents(op_libraries=_copy_libraries(job.op_libraries, out))
        if self.options.names_provider(CPU):
            return self._build_fused(job, contents, out)
        with tempfile.TemporaryDirectory() as said:
            return self._build_for_provider(job, contents, out, Path(said))

    def _build_for_provider(
        self, job: BuildJob, contents: Contents, out: Path, said: Path
    ) -> Notes:
        settings = self._settings(contents, out, job.resources)
        settings = replace(
            settings,
            provider=(
                provider := ep_context.saving(tracing(settings.provider, said), out / _MODEL)
            ),
        )
        settings.config.update(RECORD | ep_context.saving_to(out / _MODEL, _WEIGHTS))
        settings.attributes["log_severity_level"] = _WARNINGS
        with logged() as log:
            session = settings.open(job.model)
        if "Unrecognized soc_model" in log[0]:  # It would go on, for some other chip.
            raise Unsupported(f"it knows no chip '{self.options.soc}'. Write one as soc=SM8650")
        if ep_context.was_saved(out / _MODEL):
            replace(contents, needs_shapebench=provider.plugin is not None).write(out)
            chip = {"soc": soc} if (soc := provider.settings.get("soc_model")) else {}
            notes = Notes(tied_to_cpu=provider.runs_on_cpu, facts={"artifact": "EPContext", **chip})
        else:
            notes = self._build_fused(job, contents, out)
        nodes = read_nodes(out / _MODEL) if Contents.read(out).optimized else []
        # The untouched model is the baseline, however little of it the provider takes.
        fallback = self.options.cpu_fallback if self.options.aot else True
        offload = offload_of(session, nodes, said, allowed=fallback is not False)
        if offload is None and not fallback:  # Older runtimes can only refuse, and not tell.
            settings = self._settings(contents, out, job.resources)
            settings.config["session.disable_cpu_ep_fallback"] = "1"
            try:
                settings.open(job.model)
            except (RuntimeError, Unsupported) as error:
                which = "onnxruntime 1.24 would name them; cpu_fallback=true allows that"
                raise Unsupported(f"the provider leaves nodes to the CPU: {which}") from error
        if offload and not offload.partitions and not fallback:
            why = "".join(f" ({reason})" for reason in offload.reasons[:1])
            raise Unsupported(f"the provider takes no node{why}; cpu_fallback=true allows that")
        return replace(notes, offload=offload)

    def _build_fused(self, job: BuildJob, contents: Contents, out: Path) -> Notes:
        settings = self._settings(contents, out, job.resources)
        packed = job.resources.shares_weights and self.options.prepack
        session = self._save_fused(job.model, settings, out, packed)
        if session is None:
            _copy_model(job.model, out)
            replace(contents, needs_shapebench=settings.provider.plugin is not None).write(out)
            remark = f"{settings.provider.name} cannot save its work, so it compiles at each load."
            return Notes(remarks=(remark,), tied_to_cpu=False)
        can_split = importlib.util.find_spec("onnx") is not None
        if job.resources.bundled and can_split:
            on_x86 = self.options.names_provider(CPU) and platform.machine().lower() in _X86
            split_weights(out / _MODEL, out / _WEIGHTS, share_tied=packed and on_x86)
        layout.record_block_size(out, out / _MODEL)
        takes_arrays = all(map(is_tensor, session.get_inputs()))
        plain = takes_arrays and session_class(session) is not RawSession
        needs_us = not plain or settings.provider.plugin is not None
        replace(contents, optimized=True, needs_shapebench=needs_us).write(out)
        remarks = (_NOT_SHARED,) * (job.resources.bundled and not can_split)
        # Only the highest level lays weights out for this CPU's vectors.
        return Notes(remarks=remarks, tied_to_cpu=self.options.optimize == "all")

    def _settings(self, contents: Contents, artifact: Path, resources: Resources) -> Settings:
        libraries = [artifact.absolute() / name for name in contents.op_libraries]
        return Settings.of(self.options, resources, libraries, optimized=contents.optimized)

    def _save_fused(self, model: Path, settings: Settings, out: Path, packed: bool = False) -> Any:
        """Return the session that fused the graph, or None if the provider cannot save it."""
        settings.attributes["optimized_model_filepath"] = str(out / _MODEL)
        # Without a name of its own, the saved model would point at the source's weights.
        settings.config["session.optimized_model_external_initializers_file_name"] = _WEIGHTS
        if packed:
            settings.config["session.save_external_prepacked_constant_initializers"] = "1"
        else:
            settings.config["session.disable_prepacking"] = "1"  # This session never runs.
        try:
            session = settings.open(model)
        except RuntimeError as error:
            if "contains compiled nodes" in str(error):
                return None
            raise
        # Up to 1.28 at least, it writes those of subgraphs twice, and then cannot load the file.
        if repeats_initializers(out / _MODEL):
            return None
        copy_nodes(model, out / _SOURCE_NODES)  # For profiles, as the source will be gone.
        return session

    def load(self, artifact: Path, resources: Resources) -> Session:
        contents = Contents.read(artifact)
        settings = self._settings(contents, artifact, resources)
        model = artifact / contents.model
        if contents.optimized:
            layout.check_block_size(artifact, model)
        source = with_feedable_defaults(model) if self.options.is_reference else model
        session = settings.open(source)
        notes = Notes(
            precision=self.precision,
            threads=session.get_session_options().intra_op_num_threads + resources.concurrency - 1,
            facts={"provider": settings.provider.name, "pinning": "off"},
            remarks=tuple(settings.remarks),
        )
        return session_class(session)(session, notes)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        def without(*fusions: str) -> Mapping[str, object]:
            return {"disable": (*self.options.disable, *fusions)}

        return (
            without("SkipLayerNorm"),
            {"arena": False},
            {"memory_pattern": False},
            without("SkipLayerNorm", "MatMulAdd"),
            {"optimize": "extended"},
            {"prepack": False},
            without("MatMulAdd"),
            {"spinning": False},
            without("BiasGelu"),
            {"optimize": "basic"},
        )

    def profile(
        self, artifact: Path, resources: Resources, feeds: Mapping[str, Any], calls: int
    ) -> Sequence[Kernel]:
        contents = Contents.read(artifact)
        settings = self._settings(contents, artifact, resources)
        with tempfile.TemporaryDirectory() as scratch:
            fused = artifact if contents.optimized else Path(scratch)
            if not contents.optimized:
                fusing = self._settings(contents, artifact, resources)
                self._save_fused(artifact / contents.model, fusing, fused)
            settings.attributes["enable_profiling"] = True
            settings.attributes["profile_file_prefix"] = str(Path(scratch, "trace"))
            session = settings.open(artifact / contents.model)
            run = session_class(session)(session, Notes()).run
            for _ in range(trace.WARM_UP_CALLS + calls):
                run(feeds)
            events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
            known = (fused / _SOURCE_NODES).exists()
            return trace.kernels(
                events, origins(fused / _SOURCE_NODES, fused / _MODEL) if known else {}
            )

    def example(self, artifact: Path, resources: Resources) -> str | None:
        contents = Contents.read(artifact)
        if contents.needs_shapebench:
            return None
        settings = self._settings(contents, artifact, resources)
        guard = layout.example_guard(artifact, artifact / contents.model)
        return settings.example(contents.model) + guard


def _copy_libraries(libraries: Sequence[Path], out: Path) -> list[str]:
    """Each keeps its name, in a folder of its own."""
    names = [f"library-{number}/{path.name}" for number, path in enumerate(libraries)]
    for name, path in zip(names, libraries, strict=True):
        (out / name).parent.mkdir()
        shutil.copy(path, out / name)
    return names


def _copy_model(source: Path, out: Path) -> None:
    (out / _WEIGHTS).unlink(missing_ok=True)  # onnx would append to it.
    if not (importlib.util.find_spec("onnx") or has_external_weights(source)):
        shutil.copyfile(source, out / _MODEL)
        return
    try:
        import onnx
    except ImportError:
        raise Unsupported("copying its external weights needs onnx: pip install onnx") from None
    onnx.save(onnx.load(source), out / _MODEL, save_as_external_data=True, location=_WEIGHTS)
