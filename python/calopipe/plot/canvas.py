"""Figures, and saving them. Nothing here needs a display."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase, SubFigure

from calopipe import writing
from calopipe.errors import UsageError
from calopipe.writing import Output

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")
# M. Okabe's and K. Ito's colours, which colour-blind readers can tell apart; black and yellow are left out.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")


def plain(text: object) -> str:
    """A user's text, which matplotlib will not take for a formula."""
    return str(text).replace("$", r"\$")


def labelled(name: str, unit: str) -> str:
    """An axis label."""
    return plain(f"{name} [{unit}]" if unit else name)


def panels(figure: FigureBase, count: int, columns: int, **options: Any) -> list[Any]:
    """So many axes, in rows."""
    columns = min(columns, count)
    grid = list(np.ravel(figure.subplots(-(-count // columns), columns, squeeze=False, **options)))
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def sheet(count: int, columns: int = 3) -> tuple[Figure, list[Any]]:
    """A figure of so many equal panels."""
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    figure = Figure(figsize=(max(4.4 * columns, 6), 3.4 * -(-count // columns) + 0.4), layout="constrained")
    return figure, panels(figure, count, columns)


def halves(heights: Sequence[float]) -> tuple[Figure, SubFigure, SubFigure]:
    """A wide figure, with an upper and a lower part of these heights in inches."""
    figure = Figure(figsize=(12, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    return figure, figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])


def picture(path: str, program: str, force: bool, formats: Sequence[str] = FORMATS) -> Output:
    """A picture to write, in the format that its name asks for."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in formats:
        raise UsageError(f"{path}: a picture's name must end in one of .{', .'.join(formats)}")
    return Output(Path(path), suffix, program, force)


def save(figure: Figure, output: Output, dpi: float = 110) -> None:
    """Writes the picture, which appears when it is complete."""
    with writing.replacing(output) as part:
        figure.savefig(part, format=output.kind, dpi=dpi)
    print(f"wrote {output}")
