"""`--help` with its flags in groups. Typer's own groups need Rich, which is slow to import."""

from typing import Any

from typer.core import TyperCommand

GROUPS = {
    "Common options": (
        "out backend dim shape on threads time quick format json html markdown verbose"
    ),
    "What to generate": "prompt_tokens prompt prompts new_tokens",
    "Inputs": "inputs workload requests feed_back value freeze keep range seed",
    "Rewriting": "unroll portable cache_size chunk opset fold_limit strict verify",
    "The bundle": "fallback max_clones max_size pad pad_value pad_side accept_drift",
    "Rows": "original dynamic build tune tune_time",
    "Measuring": "launches concurrency warm_up",
    "Real arrivals": "rate max_batch batch_wait",
    "Lower precision": "precision variant min_cosine min_agreement check save_model",
    "Limits": "max_latency max_memory max_arena",
    "Failing a build": "baseline threshold drift fail_on",
    "Checking outputs": "reference tolerance save_inputs save_outputs",
    "Running a suite": "resume scheduler each_host",
    "Other options": "label op_library limit timeout help",
}
"""Parameters by name, in the order in which they are shown. The last group takes any other."""


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    arguments.append(record)
                else:
                    options[parameter.name] = record
        groups = {
            title: [options.pop(name) for name in names.split() if name in options]
            for title, names in GROUPS.items()
        }
        groups["Other options"][:0] = options.values()
        for title, records in {"Arguments": arguments, **groups}.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
