"""`shapebench profile`."""

from typer import Context

from shapebench_cli import options


def profile(
    context: Context,
    model: options.Model,
    backend: options.Backends = None,
    dim: options.Dim = None,
    shape: options.Shape = None,
    value: options.Value = None,
    freeze: options.Freeze = None,
    inputs: options.Inputs = None,
    keep: options.Keep = None,
    range: options.Range = None,
    precision: options.Precision = None,
    original: options.Original = True,
    dynamic: options.Dynamic = True,
    quick: options.Quick = False,
    launches: options.Launches = None,
    time: options.Time = None,
    on: options.On = None,
    threads: options.Threads = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Show where each row's time goes, by operator and by node."""
    import shapebench
    from shapebench_cli.views.result import measure_and_show

    measure_and_show(shapebench.run, options.keywords(context) | {"profile": True})
