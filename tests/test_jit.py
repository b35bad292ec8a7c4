import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import catbayes
from catbayes.compiled.jit import source_digest

PACKAGE = Path(catbayes.__file__).parent
SWEEPS, EQUATIONS = "catbayes.inference.mcmc.sweeps", "catbayes.families.similarity.equations"


def test_a_cache_follows_all_that_its_machine_code_holds_and_no_more(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "catbayes", ignore=shutil.ignore_patterns("__pycache__"))

    def outdated_by(name):
        before, path = {own: source_digest(own, tmp_path) for own in (SWEEPS, EQUATIONS)}, copy / f"{name}.py"
        path.write_bytes(path.read_bytes() + b"\n# edited\n")
        return {own for own in before if source_digest(own, tmp_path) != before[own]}

    for name in ("jit", "simd", "arithmetic", "vector_math", "pointers"):
        assert outdated_by(f"compiled/{name}") == {SWEEPS, EQUATIONS}, name
    # Some hold no compiled function, but their constants and tuples end up in the machine code.
    for name in ("moves/transport", "moves/acceptance", "state", "proposals/directions", "proposals/surrogates"):
        assert outdated_by(f"inference/mcmc/{name}") == {SWEEPS}, name
    for name in ("arrays", "distances", "evidence", "factorised"):
        assert outdated_by(f"families/similarity/{name}") == {EQUATIONS}, name
    assert EQUATIONS in outdated_by("compiled/links")
    assert not outdated_by("evaluation/comparison")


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
