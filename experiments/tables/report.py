"""Tables as Markdown and CSV, and plots as PNG."""

import csv
import dataclasses
import io
import math
from collections.abc import Mapping, Sequence

from etils import epath

from refinet_jax.errors import import_extra
from refinet_jax.io.paths import write_whole

Cell = str | float | None


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    """That of its files."""
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def markdown(self) -> str:
        def text(cell: Cell) -> str:
            return (
                "-" if cell is None else f"{cell:.{1 if cell >= 10 else 2}f}" if isinstance(cell, float) else str(cell)
            )

        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        return f"## {self.title}\n\n" + "".join(f"| {' | '.join(map(text, line))} |\n" for line in lines)

    def csv(self) -> str:
        file = io.StringIO()
        rounded = ([round(cell, 3) if isinstance(cell, float) else cell for cell in row] for row in self.rows)
        csv.writer(file, lineterminator="\n").writerows([self.columns, *rounded])
        return file.getvalue()


@dataclasses.dataclass(frozen=True)
class Curves:
    """One panel: scores against a setting, with the paper's choice of it marked."""

    x_label: str
    y_label: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[float]]
    paper: float


@dataclasses.dataclass(frozen=True)
class Bars:
    """One panel: ours beside the paper's, row by row."""

    label: str
    rows: Sequence[str]
    series: Mapping[str, Sequence[float]]


@dataclasses.dataclass(frozen=True)
class Plot:
    name: str
    title: str
    panels: Sequence[Curves | Bars]

    def png(self) -> bytes:
        figure = import_extra("matplotlib.figure").Figure((5.5 * len(self.panels), 3.8), layout="constrained")
        figure.suptitle(self.title)
        for axes, panel in zip(figure.subplots(1, len(self.panels), squeeze=False)[0], self.panels, strict=True):
            if isinstance(panel, Curves):
                for name, y in panel.lines.items():
                    axes.plot(panel.x, y, marker="o", label=name)
                axes.axvline(panel.paper, color="grey", linestyle=":", label="the paper's best")
                axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xticks=panel.x)
            else:
                height = 0.8 / len(panel.series)
                for number, (name, values) in enumerate(panel.series.items()):
                    values = [math.nan if value is None else value for value in values]  # nothing was predicted
                    axes.barh(
                        [row - 0.4 + height * (number + 0.5) for row in range(len(values))], values, height, label=name
                    )
                axes.set(xlabel=panel.label, yticks=range(len(panel.rows)), yticklabels=panel.rows)
                axes.invert_yaxis()
            axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=110)
        return file.getvalue()


def write(folder: epath.Path, heading: str, parts: Sequence[Table | Plot]) -> None:
    """`tables.md` with every part, a CSV file for each table and a PNG for each plot."""
    page = [heading + "\n"]
    for part in parts:
        if isinstance(part, Table):
            write_whole(folder / f"{part.name}.csv", part.csv().encode())
            page.append(part.markdown())
        else:
            write_whole(folder / f"{part.name}.png", part.png())
            page.append(f"![{part.title}]({part.name}.png)\n")
    write_whole(folder / "tables.md", "\n".join(page).encode())
