"""`shapebench backends`."""

from typing import Annotated

from typer import Argument

from shapebench_cli import options


def backends(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            help="Show these, with their options.",
            autocompletion=options.backend_names,
        ),
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """List the backends, their options, and what each lacks."""
    from shapebench.commands.backends import backends as probe
    from shapebench_cli.views.backends import show_backends

    show_backends(*probe(names or []), with_options=verbose or bool(names))
