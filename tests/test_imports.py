import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import catbayes
from catbayes.inference.convergence import Convergence


def test_every_module_in_the_manual_is_there_after_a_plain_import():
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    names = ["datasets.devraj2024", *re.findall(r"`catbayes\.([\w.]+)`", manual)]
    assert {"trials.schedules", "reporting.page.Page", "plots"} <= set(names)
    code = "import catbayes as cb\n" + "\n".join(f"cb.{name}" for name in names)
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["absent", "__main__", "a.b"])
def test_other_names_are_no_attributes(name):
    with pytest.raises(AttributeError, match="attribute"):
        getattr(catbayes, name)


def public_names():
    return [name for name in catbayes.__all__ if callable(getattr(catbayes, name))]


def test_the_public_functions_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("catbayes.inference.mcmc.stopping._JUDGED", 100)
    monkeypatch.setattr("catbayes.inference.mcmc.stopping.summarise_convergence", lambda _: Convergence(1, 999, 999))
    runner, parser, begun = doctest.DocTestRunner(), doctest.DocTestParser(), {}
    runner.run(opening := parser.get_doctest(catbayes.__doc__, begun, "catbayes", None, 0), clear_globs=False)
    for name in sorted(set(public_names()) - {"InputError", "Analysis"}):
        test = parser.get_doctest(getattr(catbayes, name).__doc__, opening.globs, name, None, 0)
        assert test.examples, f"{name} has no example"
        runner.run(test)
    assert runner.failures == 0 < runner.tries


def test_the_manual_names_every_public_function():
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in public_names() if not re.search(rf"[`.=]{name}\b", manual)] == []
