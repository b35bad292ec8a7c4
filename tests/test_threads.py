"""A fit gives the same draws on any number of threads, and after a kill at any point."""

import numpy as np
import pytest
import xarray as xr

import catbayes as cb
from catbayes.inference.mcmc import crew
from catbayes.saving import checkpoints
from catbayes.support import progress, threads
from catbayes.support.threads import Threads
from designs import small_design, small_study

BRIEF = {"draws": 50, "max_iterations": 1, "learning": False}


def within_people():
    trials = small_study(people=6)
    return trials.assign(condition=np.where(trials["trial"] % 2 == 0, "a", "b"))


@pytest.mark.parametrize("options", [{}, {"correlated": True}])
def test_threads_change_no_draw(options, monkeypatch):
    monkeypatch.setattr(crew, "_WORTH_SHARING", 0)
    monkeypatch.setattr(threads, "_FREE", 0)  # so that a busy machine keeps all three
    used, hand = set(), crew.Crew.__getitem__
    monkeypatch.setattr(crew.Crew, "__getitem__", lambda self, number: used.add(number) or hand(self, number))
    one, three = (cb.fit(within_people(), "exemplar", cores=n, **BRIEF, **options) for n in (1, 3))
    assert used == {0, 1, 2}
    for group in ("posterior", "scores", "diagnostics"):
        xr.testing.assert_identical(one[group].to_dataset(), three[group].to_dataset())


def test_an_error_in_any_thread_reaches_the_caller():
    def work(_, item):
        return 1 / (item - 40)

    assert Threads(3, 3).map(work, range(40)) == [1 / (item - 40) for item in range(40)]
    with pytest.raises(ZeroDivisionError):
        Threads(3, 3).map(work, range(80))


@pytest.mark.parametrize(("cores_got", "then"), [(1.2, 1), (2.1, 2), (3.9, 4)])
def test_threads_give_way_to_other_work(cores_got, then, monkeypatch):
    wall, cpu = iter([0, 1]), iter([0, cores_got])
    clock = {"perf_counter": wall.__next__, "process_time": cpu.__next__, "monotonic": lambda: 0}
    monkeypatch.setattr(threads, "time", type("Clock", (), clock))
    with (team := Threads(4, 4)).watched():
        pass
    assert team.size == then


class Killed(Exception):
    pass


def run_with_kills(run, monkeypatch, every):
    """Save at every chance, and die after every few saves. Gives the result, and the number of deaths."""
    saves, save = [], checkpoints.Checkpoint.save_if_due

    def save_and_die(self, *arguments):
        self._due = 0
        saves.append(save(self, *arguments))
        if len(saves) % every == 0:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoint, "save_if_due", save_and_die)
        while True:
            try:
                return run(), len(saves) // every
            except Killed:
                pass


def many_features():
    rng, design = np.random.default_rng(0), small_design(3, 20)
    design = design.assign(**{f"x{m}": rng.integers(2, size=len(design)) for m in range(4, 10)})
    design.attrs = {}
    return cb.simulate(design, "exemplar", set={"sensitivity": 5}, seed=0)


@pytest.mark.parametrize("study", [within_people, pytest.param(many_features, marks=pytest.mark.slow)])
def test_a_fit_goes_on_after_a_kill_with_the_same_draws(study, tmp_path, monkeypatch, capsys):
    trials = study()
    fits, deaths = run_with_kills(lambda: cb.fit_all(trials, tmp_path, "exemplar", cores=1, **BRIEF), monkeypatch, 2)
    assert deaths >= 5 and capsys.readouterr().err.count("exemplar: going on from iteration") == deaths
    quiet = cb.fit(trials, "exemplar", **BRIEF)
    for group in ("posterior", "scores", "prior"):
        xr.testing.assert_identical(fits["exemplar"][group].to_dataset(), quiet[group].to_dataset())
    assert not list(tmp_path.rglob("*.unfinished"))


def test_a_mixture_of_strategies_goes_on_too(tmp_path, monkeypatch):
    def run(out):
        return cb.strategies(small_study(), out, ["guessing", "prototype"], cores=1, **BRIEF)

    found, deaths = run_with_kills(lambda: run(tmp_path), monkeypatch, 7)
    assert deaths >= 2 and found.posterior.identical(run(None).posterior)


def test_only_this_users_checkpoint_of_this_fit_is_read(tmp_path, monkeypatch):
    ours = checkpoints.Checkpoint(tmp_path / "file", "these inputs")
    ours.save_if_due({"draws": np.arange(9.0)}, [])
    assert ours.load([])["draws"].sum() == 36
    assert checkpoints.Checkpoint(ours.path, "other inputs").load([]) is None
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "_key", lambda: b"another user's")
        assert ours.load([]) is None
    ours.path.write_bytes(ours.path.read_bytes()[:-1])
    assert ours.load([]) is None


def test_a_log_gets_lines_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    cb.fit(small_study(), "exemplar", **BRIEF)
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].startswith("exemplar: warming up")
    assert any(line.startswith("exemplar: sampling") and line.endswith("left") for line in lines)
    cb.fit(small_study(), "exemplar", progress=False, **BRIEF)
    assert not capsys.readouterr().err
