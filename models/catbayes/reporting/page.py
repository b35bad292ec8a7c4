"""A one-file HTML page, with its figures and tables also saved beside it."""

import base64
import io
import warnings
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path
from typing import Any, Literal

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from catbayes.families.registry import known_models
from catbayes.plots import NothingToDraw, mark_simulated, style
from catbayes.reporting.tables import Grid, grids
from catbayes.saving.files import csv_bytes
from catbayes.support.atomic import Location
from catbayes.support.ledger import ledger_of
from catbayes.support.outputs import REPORT

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("catbayes.reporting", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "\\": r"\textbackslash{}",
        "[": "{[}",
        "*": "{*}",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)
SIMULATED = "These data are simulated. Nothing here is a finding about people."
_PLACES = ("opening", "body", "appendix")
_LONG = 50  # characters, beyond which LaTeX wraps a cell
FOLDED_ROWS = 16  # longer tables start closed


def _latex(grid: Grid) -> str:
    head, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in [grid.header, *grid.rows])
    longest = [max(map(len, column)) for column in zip(grid.header, *grid.rows, strict=True)]
    kinds = (
        "r" if right else "l" if size <= _LONG else r"p{0.5\linewidth}"
        for right, size in zip(grid.numeric, longest, strict=True)
    )
    opening = r"\begin{tabular}{" + "".join(kinds) + "}"
    return "\n".join([opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


class Page:
    """Add sections, text, tables and figures in reading order, then `write`. All text is escaped.

    A page replaces only files that catbayes wrote. From its first file until `write`, no other run can write there.
    """

    def __init__(self, title: str, folder: Location, banner: str | None = None) -> None:
        """`banner` is shown above everything, and on every figure: use it to label simulated data."""
        self.title, self.folder, self.banner = title, Path(folder), banner
        self.models = set(known_models())  # whose names stay as they are in a heading
        self.sections: list[dict[str, Any]] = []
        self._ledger, self._hold = ledger_of(folder), ExitStack()
        self._ledger.check([REPORT])  # now, and not after the study's hours of work
        weakref.finalize(self, self._hold.close)

    def _save(self, name: str, content: bytes | memoryview) -> None:
        if not self._ledger.holds:
            self._hold.enter_context(self._ledger.held())
        self._ledger.write(name, content)

    def section(self, title: str, place: Literal["opening", "body", "appendix"] = "body") -> None:
        """An opening is read first, although it can be written only once the rest is known."""
        self.sections.append({"title": title, "place": _PLACES.index(place), "blocks": []})

    @property
    def tables(self) -> list[str]:
        """The names of those that are shown."""
        return [own["name"] for section in self.sections for own in section["blocks"] if own["kind"] == "table"]

    def bring(self, *names: str, kind: Literal["table", "figure"] = "table") -> None:
        """Move those of these tables or figures that are shown, to the end of the present section."""
        for name, section in product(names, self.sections[:-1]):
            for block in [own for own in section["blocks"] if own["kind"] == kind and own["name"] == name]:
                section["blocks"].remove(block)
                self.sections[-1]["blocks"].append(block)

    def _add(self, kind: str, **content: Any) -> None:
        self.sections[-1]["blocks"].append({"kind": kind, **content})

    def heading(self, text: str) -> None:
        self._add("heading", text=text)

    def text(self, text: str, tone: str = "") -> None:
        """A paragraph. The tones "answer" and "warning" make it stand out."""
        self._add("text", text=text, tone=tone)

    def points(self, items: Iterable[str]) -> None:
        self._add("points", entries=list(items))

    def verbatim(self, text: str) -> None:
        self._add("verbatim", text=text)

    def table(self, name: str, table: pd.DataFrame, caption: str, show: bool = True) -> None:
        """Also saved in `tables/` as CSV and, if it is shown, as LaTeX."""
        self._save(f"tables/{name}.csv", csv_bytes(table))
        if show:
            parts = grids(table, self.models)
            self._save(f"tables/{name}.tex", "\n".join(map(_latex, parts)).encode())
            self._add(
                "table", name=name, grids=parts, caption=caption, length=len(table), folded=len(table) > FOLDED_ROWS
            )

    def figure(self, name: str, figure: Figure, caption: str, simulated: bool = False) -> None:
        """Also saved in `figures/` as PNG and PDF."""
        with style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a label in a script that the font lacks
            if simulated or self.banner:
                mark_simulated(figure)
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=130)
            figure.set_layout_engine("none")  # laying out again would double the time
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        self._save(f"figures/{name}.png", png.getbuffer())
        self._save(f"figures/{name}.pdf", pdf.getbuffer())
        picture = base64.b64encode(png.getbuffer()).decode()
        self._add("figure", name=name, picture=picture, caption=caption, width=round(figure.get_figwidth() * 104))

    def draw(self, drawing: Callable[[Any], Figure], subject: Any, caption: str) -> None:
        """A figure under its function's name, unless it does not apply."""
        with suppress(NothingToDraw):
            self.figure(drawing.__name__, drawing(subject), caption)

    def write(self) -> Path:
        sections = sorted(self.sections, key=lambda section: section["place"])
        html = _TEMPLATES.get_template("page.html").render(title=self.title, banner=self.banner, sections=sections)
        with self._hold:
            self._save(REPORT, html.encode())
        return self.folder / REPORT
