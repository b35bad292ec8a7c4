import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import catbayes
from catbayes.compiled.jit import source_digest

PACKAGE = Path(catbayes.__file__).parent
COMPILED = r"^@(entry|helper|hot|inline|intrinsic)\b|^from llvmlite"


def test_the_cache_follows_every_compiled_module_and_no_other(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))

    def changes_the_digest(path):
        before = source_digest(copy)
        path.write_bytes(path.read_bytes() + b"\n# edited\n")
        return source_digest(copy) != before

    compiled = [path for path in copy.rglob("*.py") if re.search(COMPILED, path.read_text("utf-8"), re.M)]
    assert copy / "families/similarity/equations.py" in compiled
    # The last three hold no compiled function, but their constants and options end up in the machine code.
    for path in [
        *compiled,
        copy / "families/similarity/arrays.py",
        copy / "inference/mcmc/state.py",
        copy / "compiled/jit.py",
    ]:
        assert changes_the_digest(path), path.name
    assert not changes_the_digest(copy / "evaluation/comparison.py")


@pytest.mark.skipif(os.name != "posix", reason="needs HOME")
def test_a_read_only_home_moves_the_caches_to_a_private_folder(tmp_path):
    (tmp_path / "file").touch()  # nobody, not even root, can write below a file
    (tmp_path / "script.py").write_text(
        "from catbayes.compiled.jit import entry\nimport catbayes.specification.pymc_model\n"
        "@entry\ndef one():\n    return 1\none()\n"
    )
    moved = ("XDG_", "NUMBA_CACHE", "PYTENSOR")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(moved)}
    environment |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, check=True)
    spare = tmp_path / f"catbayes-{os.getuid()}"
    assert list(spare.rglob("*.nbi")) and (spare / "pytensor").is_dir()
    assert spare.stat().st_mode & 0o777 == 0o700
