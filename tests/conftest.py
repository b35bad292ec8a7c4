import os
import runpy
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("CATBAYES_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """Other laboratories' data and reference values. Where the folder exists, nothing may skip."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data: set CATBAYES_SHARED (see data/README.md)")
    return SHARED


@pytest.fixture(scope="session")
def example():
    """The names that one of the manual's example files defines."""
    return cache(lambda name: runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py")))
