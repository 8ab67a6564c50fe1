"""The stand-alone program that is kept with an artifact."""

MAIN = """

if __name__ == "__main__":
    import sys
    from pathlib import Path

    import numpy

    here = Path(__file__).resolve().parent
    run = load(here / "files")
    with numpy.load(sys.argv[1] if len(sys.argv) > 1 else here / "inputs.npz") as inputs:
        outputs = run(dict(inputs))
    for name, output in zip({names}, outputs):
        if hasattr(output, "dtype"):
            print(name, output.dtype, output.shape, output.ravel()[:4])
        else:
            print(name, str(output)[:200])
"""


def example_program(loader: str, output_names: list[str]) -> str:
    """`loader` is the backend's part. The names go in as a literal, so they stay text."""
    return loader.rstrip() + "\n" + MAIN.format(names=ascii(output_names))
