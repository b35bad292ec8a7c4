"""A one-file HTML page, with its figures and tables also saved beside it."""

import base64
import io
import warnings
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from catbayes.plots import style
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
FOLDED_ROWS = 16  # longer tables start closed


def _cells(column: pd.Series) -> list[str]:
    """One number of decimals per column, chosen by its size."""
    if pd.api.types.is_bool_dtype(column):
        return ["" if pd.isna(value) else "yes" if value else "no" for value in column]
    if not pd.api.types.is_float_dtype(column):
        return ["" if pd.isna(value) else str(value) for value in column]
    sizes = column[np.isfinite(column) & (column != 0)].abs()
    typical = sizes.median() if len(sizes) else 1.0
    whole = (sizes % 1 == 0).all()
    decimals = 3 if "hat" in str(column.name) else 0 if whole else int(np.clip(2 - np.floor(np.log10(typical)), 1, 4))
    return [
        ""
        if pd.isna(value)
        else f"{value:.2g}"
        if 0 < abs(value) < 1e-4 and typical < 1e-2
        else f"{value:z,.{decimals}f}"
        for value in column
    ]


def _latex(header: list[str], rows: list[tuple[str, ...]], numeric: list[bool]) -> str:
    head, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in [header, *rows])
    opening = r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
    return "\n".join([opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


class Page:
    """Add sections, text, tables and figures in reading order, then `write`. All text is escaped.

    A page replaces only files that catbayes wrote. From its first file until `write`, no other run can write there.
    """

    def __init__(self, title: str, folder: Location, banner: str | None = None) -> None:
        """`banner` is shown above everything, and on every figure: use it to label simulated data."""
        self.title, self.folder, self.banner = title, Path(folder), banner
        self.sections: list[dict[str, Any]] = []
        self._ledger, self._hold = ledger_of(folder), ExitStack()
        self._ledger.check([REPORT])  # now, and not after the study's hours of work
        weakref.finalize(self, self._hold.close)

    def _save(self, name: str, content: bytes | memoryview) -> None:
        if not self._ledger.holds:
            self._hold.enter_context(self._ledger.held())
        self._ledger.write(name, content)

    def section(self, title: str) -> None:
        self.sections.append({"title": title, "blocks": []})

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
            header, numeric = [str(column) for column in table], [kind.kind in "fiu" for kind in table.dtypes]
            rows = list(zip(*(_cells(column) for _, column in table.items()), strict=True))
            self._save(f"tables/{name}.tex", _latex(header, rows, numeric).encode())
            folded = len(rows) > FOLDED_ROWS
            self._add("table", name=name, header=header, rows=rows, numeric=numeric, caption=caption, folded=folded)

    def figure(self, name: str, figure: Figure, caption: str, simulated: bool = False) -> None:
        """Also saved in `figures/` as PNG and PDF."""
        with style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a label in a script that the font lacks
            if simulated or self.banner:
                figure.supxlabel("Simulated data", x=0.99, ha="right", fontsize=8, color="#A33000")
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=130)
            figure.set_layout_engine("none")  # laying out again would double the time
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        self._save(f"figures/{name}.png", png.getbuffer())
        self._save(f"figures/{name}.pdf", pdf.getbuffer())
        picture = base64.b64encode(png.getbuffer()).decode()
        self._add("figure", name=name, picture=picture, caption=caption, width=round(figure.get_figwidth() * 104))

    def write(self) -> Path:
        html = _TEMPLATES.get_template("page.html").render(title=self.title, banner=self.banner, sections=self.sections)
        with self._hold:
            self._save(REPORT, html.encode())
        return self.folder / REPORT
