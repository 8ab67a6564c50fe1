"""A few kinds of plot, as inline SVG. They know nothing of results."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from shapebench.results.formats.html.markup import tag
from shapebench.results.wording import shortened

WIDTH, HEIGHT, LANE, MARGIN, LABELS = 860, 260, 26, 44, 230
COLOURS, DASHES = 10, 6
LONGEST_LABEL = 32


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float
    log: bool = False

    @staticmethod
    def over(values: Iterable[float], start: float, end: float, zero: bool = True) -> "Scale":
        """Logarithmic where the values span more than a factor of 30."""
        low, high = min(every := list(values)), max(every)
        if low > 0 and high > 30 * low and zero:
            return Scale(low / 1.2, high * 1.2, start, end, log=True)
        room = 0.06 * (high - (0 if zero else low)) or 1
        return Scale(0 if zero else low - room, high + room, start, end)

    def __call__(self, value: float) -> float:
        bend = math.log if self.log else float
        value = min(max(value, self.low), self.high)
        share = (bend(value) - bend(self.low)) / (bend(self.high) - bend(self.low))
        return self.start + share * (self.end - self.start)

    def ticks(self) -> list[float]:
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
            marks = [digit * 10.0**power for power in powers for digit in (1, 3)]
        else:
            unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 4))
            step = next(n * unit for n in (1, 2, 5, 10) if (self.high - self.low) / (n * unit) < 9)
            marks = [n * step for n in range(int(self.low / step), int(self.high / step) + 1)]
        return [mark for mark in marks if self.low <= mark <= self.high]


@dataclass(frozen=True)
class Spread:
    label: str
    centre: float
    low: float | None
    high: float | None
    dots: Sequence[float] = ()
    colour: int = 0


@dataclass(frozen=True)
class Pen:
    colour: int
    dashes: int = 0

    @property
    def classes(self) -> str:
        return f"{_colour(self.colour)} d{self.dashes % DASHES}"


def spreads(lanes: Sequence[Spread], unit: str, mark: float | None = None) -> Element:
    """For each lane its dots, its interval as a band, and its centre. Outliers stop at the edge."""
    ends = [(s.centre, end or s.centre) for s in lanes for end in (s.low, s.high, mark)]
    values = [min(max(end, centre / 3), centre * 3) for centre, end in ends]
    values += [mark] if mark else []
    if dots := [dot for lane in lanes for dot in lane.dots]:
        values += [min(dots), min(max(dots), 3 * max(values))]
    x, bottom = Scale.over(values, LABELS, WIDTH - 12, zero=mark is None), LANE * len(lanes)

    def lane(place: int, spread: Spread) -> Element:
        y, centre = LANE * (place + 0.5), x(spread.centre)
        low, high = x(spread.low or spread.centre), x(spread.high or spread.centre)
        span = f" ({spread.low:.3g} to {spread.high:.3g})" if spread.low and spread.high else ""
        return tag(
            "g",
            tag("title", f"{spread.label}: {spread.centre:.3g}{span}"),
            _label(spread.label, LABELS - 10, y + 4),
            (
                tag("circle", cx=x(d), cy=y + (n * 5 % 13 - 6), r=1.8)
                for n, d in enumerate(spread.dots)
            ),
            tag("rect", x=low, y=y - 9, width=high - low, height=18, class_="band"),
            tag("line", x1=centre, x2=centre, y1=y - 11, y2=y + 11, class_="centre"),
            class_=_colour(spread.colour),
        )

    guide = [tag("line", x1=x(mark), x2=x(mark), y1=0, y2=bottom, class_="mark")] if mark else []
    return _svg(bottom, _x_axis(x, bottom, unit), guide, map(lane, range(len(lanes)), lanes))


def lines(
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_unit: str,
    y_unit: str,
    x_names: Sequence[str] = (),
    pens: Mapping[str, Pen] | None = None,
    dots: Mapping[str, Sequence[tuple[float, float]]] | None = None,
    mark: float | None = None,
) -> Element:
    """With `x_names`, each x is a place among them. Without `pens`, all lines are grey.

    `dots` are by default a line's own points, and `mark` is a level to draw.
    """
    dotted = dots or series
    pen = pens or {name: Pen(COLOURS - 1, number) for number, name in enumerate(series)}
    xs, ys = zip(*(point for n in series for point in (*series[n], *dotted[n])), strict=True)
    ys = (*ys, mark) if mark else ys
    ends = (-0.5, len(x_names) - 0.5) if x_names else _ends(xs)
    x, y = Scale(ends[0], ends[1], MARGIN + 12, WIDTH - 12), Scale.over(ys, HEIGHT, 22)

    def curve(name: str) -> Element:
        path = " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in series[name])
        circles = [
            tag("circle", tag("title", f"{name}: {b:.3g}"), cx=x(a), cy=y(b), r=3.2, class_="point")
            for a, b in dotted[name]
        ]
        return tag(
            "g",
            tag("polyline", points=path),
            circles[: 40 * (len(circles) <= 40)],
            class_=pen[name].classes,
        )

    def key(name: str) -> Element:
        sample = tag("svg", tag("polyline", points="0,5 36,5"), viewBox="0 0 36 10")
        return tag("li", sample, name, class_=pen[name].classes)

    plot = _svg(
        HEIGHT,
        _y_axis(y, y_unit),
        _x_axis(x, HEIGHT, x_unit, x_names),
        (tag("line", x1=x.start, x2=x.end, y1=y(m), y2=y(m), class_="mark") for m in [mark] if m),
        map(curve, series),
    )
    return tag("div", plot, tag("ul", map(key, series), class_="legend pens"))


def stacks(bars: Mapping[str, Mapping[str, float]], unit: str) -> Element:
    """A bar for each label, of parts that have one colour throughout."""
    parts = list(dict.fromkeys(part for bar in bars.values() for part in bar))
    x = Scale(0, max(sum(bar.values()) for bar in bars.values()) * 1.02 or 1, LABELS, WIDTH - 12)

    def bar(place: int, label: str) -> Iterator[Element]:
        yield _label(label, LABELS - 10, LANE * place + 17)
        left = 0.0
        for colour, part in enumerate(parts):
            size = bars[label].get(part, 0)
            box = {"x": x(left), "y": LANE * place + 4, "width": x(size) - x(0), "height": 18}
            yield tag("rect", tag("title", f"{part}: {size:.3g}"), **box, class_=_colour(colour))
            left += size

    bottom = LANE * len(bars)
    plot = _svg(bottom, _x_axis(x, bottom, unit), *map(bar, range(len(bars)), bars))
    return tag("div", plot, _legend(parts))


def boxes(items: Sequence[tuple[str, int, int, float, float]], x_unit: str, y_unit: str) -> Element:
    """Each item is a name, its left and right, and its bottom and top."""
    x = Scale(0, max(item[2] for item in items), MARGIN + 12, WIDTH - 12)
    y = Scale(0, max(item[4] for item in items) * 1.03 or 1, HEIGHT, 22)
    drawn = (
        tag(
            "rect",
            tag("title", name),
            x=x(left),
            y=y(top),
            width=x(right) - x(left),
            height=y(bottom) - y(top),
            class_=f"box {_colour(number)}",
        )
        for number, (name, left, right, bottom, top) in enumerate(items)
    )
    return _svg(HEIGHT, _y_axis(y, y_unit), _x_axis(x, HEIGHT, x_unit), drawn)


def _ends(xs: Sequence[float]) -> tuple[float, float]:
    """From zero, unless that would leave most of the plot empty."""
    low, high = min(xs), max(xs)
    room = 0.05 * (high - low) or 1
    return (low - room, high + room) if low > high / 2 else (min(0, low), high * 1.02 or 1)


def _svg(bottom: float, *parts: Iterable[Element]) -> Element:
    return tag("svg", *parts, viewBox=f"0 0 {WIDTH} {bottom + MARGIN}", role="img")


def _x_axis(x: Scale, bottom: float, unit: str, names: Sequence[str] = ()) -> Iterator[Element]:
    every = math.ceil(len(names) * max(map(len, names), default=0) / 110) or 1
    named = [(float(place), name) for place, name in enumerate(names)][::every]
    for value, text in named or [(tick, f"{tick:g}") for tick in x.ticks()]:
        yield tag("line", x1=x(value), x2=x(value), y1=0, y2=bottom, class_="grid")
        yield tag("text", text, x=x(value), y=bottom + 16, text_anchor="middle")
    caption = unit + ", on a log scale" * x.log
    yield tag("text", caption, x=(x.start + x.end) / 2, y=bottom + 36, text_anchor="middle")


def _y_axis(y: Scale, unit: str) -> Iterator[Element]:
    yield tag("text", unit + ", on a log scale" * y.log, x=0, y=11)
    for tick in y.ticks():
        yield tag("line", x1=MARGIN + 12, x2=WIDTH - 12, y1=y(tick), y2=y(tick), class_="grid")
        yield _label(f"{tick:g}", MARGIN + 4, y(tick) + 4)


def _label(text: str, x: float, y: float) -> Element:
    return tag("text", shortened(text, LONGEST_LABEL), x=x, y=y, text_anchor="end")


def _legend(names: Iterable[str]) -> Element:
    keys = (tag("li", name, class_=_colour(colour)) for colour, name in enumerate(names))
    return tag("ul", keys, class_="legend")


def _colour(number: int) -> str:
    return f"c{number % COLOURS}"
