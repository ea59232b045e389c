"""Draws one failure rate against another, as SVG that works inline and as a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from markupsafe import Markup

from memadapters.evaluation.report.page import render

_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 50, 520, 400
_CHARACTER_WIDTH, _LINE_HEIGHT = 6.6, 13
# Okabe and Ito's palette, which stays distinct under colour blindness.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#8C6D31")


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    """Drawn beside the point, where there is room."""
    tooltip: str = ""
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Series:
    """Several points are joined as a curve. Coordinates run from 0 to 1."""

    name: str
    points: Sequence[Point]


class _Label(NamedTuple):
    x: float
    y: float
    text: str
    colour: str

    def overlaps(self, other: "_Label") -> bool:
        left, right = sorted((self, other))
        return (
            abs(self.y - other.y) < _LINE_HEIGHT and right.x < left.x + len(left.text) * _CHARACTER_WIDTH + 4
        )


def tradeoff_plot(series: Sequence[Series], *, title: str, x_label: str, y_label: str) -> Markup:
    drawn = [(item, colour) for item, colour in zip(series, cycle(_COLOURS)) if item.points]
    # Single points often coincide, so each later one on a spot is a wider ring.
    spots = [(round(item.points[0].x, 2), round(item.points[0].y, 2), len(item.points)) for item, _ in drawn]
    radii = [5 + 3 * spots[:at].count(spot) for at, spot in enumerate(spots)]
    return Markup(
        render(
            "report/plot.svg",
            drawn=drawn,
            radii=radii,
            labels=_place_labels(drawn),
            title=title,
            x_label=x_label,
            y_label=y_label,
            x=_x,
            y=_y,
        )
    )


def _place_labels(drawn: list[tuple[Series, str]]) -> list[_Label]:
    """Points with intervals matter most, so they choose first."""
    points = [(point, colour) for item, colour in drawn for point in item.points if point.label]
    placed: list[_Label] = []
    for point, colour in sorted(points, key=lambda pair: pair[0].x_range is None):
        for rise in (8, -17):
            label = _Label(_x(point.x) + 8, _y(point.y) - rise, point.label, colour)
            if label.y < _y(0) and not any(map(label.overlaps, placed)):
                placed.append(label)
                break
    return placed


def _x(share: float) -> float:
    return round(_LEFT + share * _WIDTH, 1)


def _y(share: float) -> float:
    return round(_TOP + (1 - share) * _HEIGHT, 1)
