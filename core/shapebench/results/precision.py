"""The frontier that `--precision auto` found."""

from collections.abc import Iterator

from shapebench.errors import listing
from shapebench.results.document import PrecisionMix, PrecisionSearch, Quality
from shapebench.results.wording import Listing, checked, counted, shortened

MOST_NAMED = 12


def frontier(search: PrecisionSearch, verbose: bool) -> Listing:
    def line(place: int, mix: PrecisionMix) -> dict[str, str]:
        speed = mix.speeds.get(mix.backend or "")
        verdict = "chosen" if place == search.fastest and search.chosen else "holds"
        return {
            "layers\nin fp32": str(len(mix.fp32_layers)),
            "work\nin int8": f"{mix.int8_work:.0%}",
            "fastest on": shortened(mix.backend or "none", 15),
            "speed": f"{speed:.2f}x" if speed else "-",
            **(_losses(mix.quality) if mix.quality else {}),
            "": verdict if mix.holds else "misses" if mix.quality else "-",
        }

    lines = [line(place, mix) for place, mix in enumerate(search.mixes)]
    headers = [*sorted(lines, key=len)[-1]]
    return Listing(
        f"Mixes of int8 and fp32, judged on {counted(search.judged_samples, 'unseen sample')}",
        headers,
        [[cells.get(header, "-") for header in headers] for cells in lines],
        [place for place, header in enumerate(headers[:-1]) if header != "fastest on"],
        list(_notes(search, verbose)),
    )


def fp32_layers(search: PrecisionSearch, most: int = MOST_NAMED) -> str:
    """Of the fastest mix that holds."""
    names = search.mixes[search.fastest or 0].fp32_layers
    return (
        f"These layers stay in fp32: {listing(names, most)}."
        if names
        else "Every layer that can be converted is in int8."
    )


def _losses(quality: Quality) -> dict[str, str]:
    cells = {}
    if quality.cosine is not None:
        margin = f"{quality.cosine_margin or 0:.4f}".removeprefix("0")
        cells["cosine"] = f"{quality.cosine:.4f} ±{margin}"
    if quality.agreement is not None:
        share = f"{quality.agreement:.1%} ±{100 * (quality.agreement_margin or 0):.1f}"
        cells["same top\nclass"] = "unverified" if quality.doubt else share
    if quality.check_passed is not None:
        cells["your\ncheck"] = checked(quality).partition(" ")[0]
    return cells


def _notes(search: PrecisionSearch, verbose: bool) -> Iterator[str]:
    yield f"Speeds are over {search.baseline}, in short trials."
    yield "A figure must hold at the low end of its margin."
    if lost := [
        str(len(m.fp32_layers)) for m in search.mixes if m.quality and m.quality.lost_channels
    ]:
        yield f"With {listing(lost)} layers in fp32, some channels of an output are lost."
    if search.untried or any(layer.loss is None for layer in search.layers):
        yield "The time ran out before all was tried. --time allows more."
    for mix in search.mixes if verbose else ():
        speeds = (f"{name} {speed:.2f}x" for name, speed in mix.speeds.items() if speed)
        yield f"With {counted(len(mix.fp32_layers), 'layer')} in fp32: {listing(speeds)}."
    if (
        verbose
        and search.chosen
        and len(search.mixes[search.fastest or 0].fp32_layers) > MOST_NAMED
    ):
        yield fp32_layers(search, len(search.layers))
