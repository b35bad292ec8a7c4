"""The layout shows the design: imports point one way, and only families/ knows any model."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import catbayes
from catbayes.families.registry import BUILT_IN

PACKAGE = Path(catbayes.__file__).parent
# Each may import only those before it. docs/code.md says what they hold.
LAYERS = """errors support trials compiled families specification running parallel saving inference evaluation
verdict claims plots datasets capacity reporting workflows cli __main__""".split()  # noqa: SIM905
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}
ROOT = "__init__"


def imported(tree):
    """Wherever the statement stands: in a function, or for type checkers alone. ROOT has every public name."""
    names = [own.name for node in ast.walk(tree) if isinstance(node, ast.Import) for own in node.names]
    names += [
        f"{node.module}.{own.name}" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for own in node.names
    ]
    assert not any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))
    ours = [name.partition(".")[2] for name in names if name.partition(".")[0] == "catbayes"]
    return {name if name in TREES else name.rpartition(".")[0] or ROOT for name in ours}


IMPORTS = {name: imported(tree) - {name} for name, tree in TREES.items()}


def test_no_import_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(TREES) > 100


def test_no_import_points_upwards():
    def level(name):
        return LAYERS.index("cli" if name == ROOT else name.partition(".")[0])

    assert [(name, own) for name, others in IMPORTS.items() for own in others if level(own) > level(name)] == []


def test_only_the_registry_imports_a_built_in_model():
    common = {"base", "parameters", "design", "registry", "defined", "helpers"}
    for name, others in IMPORTS.items():
        own = {other.split(".")[1] for other in others if other.startswith("families.")} - common
        assert name == "families.registry" or own <= set(name.split(".")[1:2]), name


def test_nothing_outside_the_families_names_a_model_or_a_parameter():
    """Docstrings may give examples. The demo and the capacity study are users of the models."""
    everyday = {"lapse", "bias", "feature", "pair", "side", "weight", "offset", "noise", "criterion", "background"}
    known = {*BUILT_IN, *(name for family in BUILT_IN.values() for name in family.parameters)} - everyday
    found = []
    for name, tree in TREES.items():
        if not name.startswith(("families", "datasets", "capacity")):
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            for node in set(ast.walk(tree)) - docstrings:
                text = getattr(node, "value", None) if isinstance(node, ast.Constant) else getattr(node, "attr", None)
                text = text if isinstance(text, str) else ""
                if re.sub(r"_(mean|sd|slope|z)$", "", text) in known or re.search("exemplar|prototype", text):
                    found.append((name, text))
    assert found == []
