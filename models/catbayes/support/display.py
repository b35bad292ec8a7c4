"""How a result appears in a notebook, and at a prompt."""

from html import escape
from typing import Any


class Displayed:
    """It shows its sentences, and then its tables under the names of their attributes."""

    shown_tables: tuple[str, ...] = ()

    def sentences(self) -> list[str]:
        return []

    def _tables(self) -> dict[str, Any]:
        return {f".{name}": table for name in self.shown_tables if len(table := getattr(self, name))}

    def __repr__(self) -> str:
        return "\n\n".join([*self.sentences(), *(f"{name}\n{own.round(3)}" for name, own in self._tables().items())])

    def _repr_html_(self) -> str:
        tables = (
            f"<p><code>{name}</code></p>{own.round(3).to_html(max_rows=30)}" for name, own in self._tables().items()
        )
        return "".join([*(f"<p>{escape(text)}</p>" for text in self.sentences()), *tables])


def remarks(simulated: object, converged: bool) -> list[str]:
    return ["These data are simulated."] * bool(simulated) + ["Not every fit converged."] * (not converged)
