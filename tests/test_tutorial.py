from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_tutorial_runs_converges_and_shows_its_figures():
    notebook = nbformat.read(EXAMPLES / "tutorial.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell('assert cb.compare(fits)["converged"].all()'))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": EXAMPLES}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in own for own in shown) == 2
    assert "people" in shown[0]["text/plain"].lower() and sum("text/html" in own for own in shown) == 3
