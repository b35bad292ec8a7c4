import re
import subprocess
import sys
from pathlib import Path

import pytest

import catbayes


def test_every_module_in_the_manual_is_there_after_a_plain_import():
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    names = ["datasets.devraj2024", *re.findall(r"`catbayes\.([\w.]+)`", manual)]
    assert {"trials.schedules", "reporting.page.Page", "plots"} <= set(names)
    code = "import catbayes as cb\n" + "\n".join(f"cb.{name}" for name in names)
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["absent", "__main__", "a.b"])
def test_other_names_are_no_attributes(name):
    with pytest.raises(AttributeError, match="has no attribute"):
        getattr(catbayes, name)
