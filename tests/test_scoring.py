import re
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import catbayes
from catbayes.inference.psis import score
from designs import posterior_links, random_trials, small_fit, small_study, values_from_links
from oracle import Oracle

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


def arviz_loo(log_likelihood, relative_ess):
    """From (chains, draws, observations)."""
    tree = az.from_dict({"posterior": {"x": log_likelihood[..., 0]}, "log_likelihood": {"y": log_likelihood}})
    return az.loo(tree, pointwise=True, reff=relative_ess)


@pytest.mark.parametrize(("draws", "relative_ess"), [(25, 1.0), (250, 0.1), (1000, 0.37), (1000, 1.4)])
def test_psis_matches_arviz_from_light_tails_to_heavy(draws, relative_ess):
    logs = -np.random.default_rng(0).exponential(np.geomspace(1e-3, 3, 30), (4, draws, 30))
    found, expected = score(np.exp(logs).reshape(-1, 30).T, relative_ess), arviz_loo(logs, relative_ess)
    assert found.pareto_k.max() > 1
    assert_allclose(found.elpd_loo, expected.elpd_i, rtol=0, atol=1e-6)
    assert_allclose(found.pareto_k, expected.pareto_k, rtol=0, atol=1e-6)


def test_a_fits_scores_match_arviz_and_the_waic_formula():
    fit = small_fit()
    scores, logs = fit["scores"], catbayes.log_likelihood(fit)["log_likelihood"]["response"].values
    first = (small_study()["trial"] == 1).to_numpy()
    expected = arviz_loo(logs, scores.attrs["relative_ess"])
    assert_allclose(scores["elpd_loo"], expected.elpd_i, rtol=0, atol=1e-6)
    assert_allclose(scores["pareto_k"], expected.pareto_k, rtol=0, atol=1e-6)
    assert_allclose(scores["elpd_loo"][first], np.log(0.5))
    assert np.isnan(scores["pareto_k"][first]).all()
    waic = logsumexp(logs, axis=(0, 1)) - np.log(800) - logs.var(axis=(0, 1), ddof=1)
    assert_allclose(scores["elpd_waic"], waic, rtol=0, atol=1e-9)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_pointwise_likelihood_is_the_oracles(pooled):
    trials = random_trials(np.random.default_rng(4), n_categories=3, pooled=pooled)
    options = {"traces": "every", "memory": "all" if pooled else "past"}
    fit = catbayes.fit(trials, "mixture", free="bias", draws=25, max_iterations=1, progress=False, **options)
    unit = trials.groupby(["participant", "condition"], sort=False).ngroup().to_numpy()
    oracle = Oracle(trials, "mixture", **options)
    by_row = oracle.pointwise(values_from_links(trials, unit, posterior_links(fit, 2, 7)))
    row = np.repeat(np.arange(len(trials)), (oracle.count * oracle.scored).astype(int))
    expected = by_row[row] / oracle.count[row]
    for person, own in [(None, slice(None)), ("7", trials["participant"].to_numpy()[row] == "7")]:
        found = catbayes.log_likelihood(fit, person)["log_likelihood"]["response"][2, 7]
        assert_allclose(found, expected[own], rtol=0, atol=1e-9)
    assert_allclose(fit["sample_stats"]["total_log_likelihood"][2, 7], expected.sum())
    assert (np.isfinite(fit["scores"]["elpd_loo"]) == oracle.scored).all()


@pytest.mark.filterwarnings("ignore:DataTree.ds", "ignore:Found chain dimension")  # raised inside ArviZ
@pytest.mark.parametrize("source", ["new", "format 1", "three categories"])
def test_the_manuals_arviz_calls_work_on_whole_fits(source, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    code, several = re.findall(r"```python\n(.*?)```", manual.split("### ArviZ")[1], re.S)[:2]
    names = ["forgetting", "exemplar"]
    if source == "new":
        fits = {"forgetting": small_fit(), "exemplar": small_fit("exemplar")}
    elif source == "format 1":
        fits = dict.fromkeys(names, catbayes.load(Path(__file__).parent / "formats" / "simulated_v1.nc"))
    else:
        trials, code = small_study(n_categories=3), code.replace("az.plot_ppc_pava(tree)\n", several)
        fits = dict.fromkeys(names, catbayes.fit(trials, "exemplar", draws=100, max_iterations=1, progress=False))
    monkeypatch.setattr(catbayes, "load", lambda path: fits[Path(path).stem], raising=False)
    plt.switch_backend("agg")
    exec(code, found := {})
    ours = catbayes.compare(fits).set_index("model")["elpd_loo"]
    assert found["loo"].n_data_points == catbayes.trials_of(fits["forgetting"])["response"].count()
    # ArviZ takes its own relative ESS, and so smooths a tail of another length.
    assert found["loo"].elpd == pytest.approx(ours["forgetting"], abs=0.2)
    assert_allclose(found["ranking"]["elpd"][ours.index], ours, atol=0.2)
    assert np.isfinite(found["sensitivity"][["prior", "likelihood"]]).all(axis=None) and len(found["sensitivity"]) > 5
    figures = [plt.figure(number) for number in plt.get_fignums()]
    assert len(figures) == code.count("az.plot_") and all(own.axes[0].has_data() for own in figures)
    plt.close("all")


def test_replicated_responses_follow_each_draws_probabilities():
    tree = catbayes.log_likelihood(small_fit())
    same = (tree["posterior_predictive"]["response"] == tree["observed_data"]["response"]).values
    p = np.exp(tree["log_likelihood"]["response"].values)
    z = (same - p).sum(axis=(0, 1)) / np.sqrt((p * (1 - p)).sum(axis=(0, 1)))
    assert abs(z.mean()) < 0.4 and 0.7 < z.std() < 1.3
