"""The `shapebench` command. Commands import the core in their bodies, so help is quick."""

import logging
import os
import signal
import sys
import traceback
from typing import Annotated, Any

import typer

from shapebench.errors import EXIT_INTERNAL, Error
from shapebench_cli import logs
from shapebench_cli.commands import (
    backends,
    build,
    cache,
    capacity,
    compare,
    diagnose,
    fix,
    generate,
    inspect,
    profile,
    report,
    run,
    specialize,
    suite,
)
from shapebench_cli.foreign_flags import refuse_foreign_flags
from shapebench_cli.help import GroupedHelp

EXIT_INTERRUPTED = 130
EVERYWHERE = (
    "Any command also takes --log-file FILE, which keeps our log and what the runtimes print, "
    "and --debug, which shows an error's traceback."
)


class InternalError(Error):
    exit_code = EXIT_INTERNAL

    def __init__(self, error: Exception) -> None:
        remedy = "This is a fault in shapebench. Please report it, with what --log-file FILE keeps."
        super().__init__(f"{type(error).__name__}: {error}", remedy)


# Rich's markup would eat the brackets in help, and double the time to start.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.run,
    capacity.capacity,
    generate.generate,
    fix.fix,
    inspect.inspect,
    build.build,
    specialize.specialize,
    profile.profile,
    diagnose.diagnose,
    suite.suite,
    compare.compare,
    report.report,
    backends.backends,
    cache.cache,
):
    app.command(cls=GroupedHelp, epilog=EVERYWHERE)(command)


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"shapebench {version('shapebench')}")
        raise typer.Exit


@app.callback(epilog=EVERYWHERE)
def shapebench(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=show_version)
    ] = False,
) -> None:
    """Which runtime should an ONNX model ship on, do static shapes pay, and are the outputs
    still right?

    Try: shapebench run sample:encoder
    """


def with_tuning_goal(arguments: list[str]) -> list[str]:
    """Typer has no flag whose value may be left out."""
    following = [*arguments[1:], ""]
    return [
        "--tune=latency" if word == "--tune" and after not in ("latency", "memory") else word
        for word, after in zip(arguments, following, strict=False)
    ]


def main() -> None:
    # Otherwise SIGTERM would skip the clean-up, and lose what has been measured.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = len(arguments) < len(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logs.logger.addHandler(logging.NullHandler())
    try:
        arguments, log_file = logs.without_log_file(arguments)
        if log_file:
            logs.log_to(log_file, arguments)
        group: Any = typer.main.get_command(app)
        if arguments and (typed := group.commands.get(arguments[0])):
            own = [flag for parameter in typed.params for flag in parameter.opts]
            refuse_foreign_flags(arguments[1:], own)
        group(with_tuning_goal(arguments), prog_name="shapebench")
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except Exception as error:
        logs.logger.exception("The command ended in an error")
        if debug:
            traceback.print_exc()
        from shapebench_cli.views.console import show_error

        if isinstance(error, OSError):  # A full disk or a closed pipe is no fault of ours.
            error = Error(str(error))
        show_error(shown := error if isinstance(error, Error) else InternalError(error))
        sys.exit(shown.exit_code)
