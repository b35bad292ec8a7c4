import re
import shutil
from pathlib import Path

import catbayes
from catbayes.jit import source_digest

PACKAGE = Path(catbayes.__file__).parent
COMPILED = r"^@(entry|helper|hot|inline|intrinsic)\b|^from llvmlite"


def test_the_cache_follows_every_compiled_module_and_no_other(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))

    def changes_the_digest(path):
        before = source_digest(copy)
        path.write_bytes(path.read_bytes() + b"\n# edited\n")
        return source_digest(copy) != before

    compiled = [path for path in copy.rglob("*.py") if re.search(COMPILED, path.read_text("utf-8"), re.M)]
    assert copy / "kernel/equations.py" in compiled
    # The last three hold no compiled function, but their constants and options end up in the machine code.
    for path in [*compiled, copy / "kernel/arrays.py", copy / "sampling/state.py", copy / "jit.py"]:
        assert changes_the_digest(path), path.name
    assert not changes_the_digest(copy / "comparison.py")
