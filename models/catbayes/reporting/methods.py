"""A methods paragraph and references, written from the models and settings that were actually used."""

import json
from collections.abc import Mapping

import xarray as xr

from catbayes.evaluation.bootstrap import FEWEST
from catbayes.evaluation.comparison import SMALLEST_DIFFERENCE
from catbayes.inference.convergence import DEFINITION
from catbayes.reporting.page import Page
from catbayes.saving.fit_file import hierarchy_of
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.settings import Settings
from catbayes.support.wording import listed

REFERENCES = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: A modern, and comprehensive probabilistic "
    "programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Kumar et al., 2019": "Kumar, R., Carroll, C., Hartikainen, A., & Martin, O. (2019). ArviZ: A unified library for "
    "exploratory analysis of Bayesian models in Python. Journal of Open Source Software, 4, 1143.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: An improved R-hat. Bayesian Analysis, 16, 667-718.",
    "Vehtari et al., 2017": "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model evaluation using "
    "leave-one-out cross-validation and WAIC. Statistics and Computing, 27, 1413-1432.",
    "Efron & Tibshirani, 1993": "Efron, B., & Tibshirani, R. J. (1993). An introduction to the bootstrap. "
    "Chapman & Hall.",
    "Yao et al., 2018": "Yao, Y., Vehtari, A., Simpson, D., & Gelman, A. (2018). Using stacking to average Bayesian "
    "predictive distributions. Bayesian Analysis, 13, 917-1007.",
    "Kallioinen et al., 2024": "Kallioinen, N., Paananen, T., Bürkner, P.-C., & Vehtari, A. (2024). Detecting and "
    "diagnosing prior and likelihood sensitivity with power-scaling. Statistics and Computing, 34, 57.",
}
_PERSON_EFFECTS = (
    "A participant's conditions shared a person effect (with SD <parameter>_sd), and differed about it with SD "
    "<parameter>_within_sd."
)
_MODE_SEARCH = (
    "Warm-up searched for further modes of the population, and mode-jumping proposals crossed between any it found."
)


def _model_sentence(name: str, settings: Settings, hierarchy: Hierarchy) -> str:
    sources, options = "; ".join(settings.family.references(settings)), settings.summary()
    estimated = listed([*(effect.name for effect in hierarchy.effects), *hierarchy.choices], 50) or "no parameter"
    terms = f" Its formulas were {listed(hierarchy.terms.values(), 50)}." if hierarchy.terms else ""
    if shared := [effect.name for effect in hierarchy.effects if effect.shared]:
        terms += f" Everybody shared one value of {listed(shared, 50)}."
    if hierarchy.correlated:
        terms += (
            f" People's {listed(hierarchy.correlated, 50)} were multivariate normal, with priors on the partial "
            "correlations' Fisher z."
        )
    summed = (
        f" Each participant's {listed(hierarchy.choices)} had a uniform prior, and the sampler summed over every value."
    )
    return (
        f"The {name} model {settings.family.description}{f' ({sources})' * bool(sources)}"
        f"{f', with {options},' * bool(options)} and estimates {estimated}.{terms}{summed * bool(hierarchy.choices)}"
    )


def paragraph(fits: Mapping[str, xr.DataTree], hierarchies: Mapping[str, Hierarchy]) -> str:
    first, attrs = next(iter(hierarchies.values())), [fit.attrs for fit in fits.values()]
    versions = json.loads(attrs[0]["versions"])
    priors: dict[str, list[str]] = {}
    for name, hierarchy in hierarchies.items():
        for variable, prior in hierarchy.priors.items():
            shared = all(str(other.priors.get(variable, prior)) == str(prior) for other in hierarchies.values())
            priors.setdefault(str(prior), []).append(variable if shared else f"{variable} in {name}")
    links = dict.fromkeys(
        f"{e.link} for {e.name}" for h in hierarchies.values() for e in h.effects if e.link != "identity"
    )
    effects = [effect for own in hierarchies.values() if len(own.coords["condition"]) > 1 for effect in own.effects]
    by_condition = any(m.by_condition for e in effects for m in e.means)

    def span(key: str) -> str:
        low, high = min(a[key] for a in attrs), max(a[key] for a in attrs)
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    unconverged = [name for name, fit in fits.items() if not fit.attrs["converged"]]
    return " ".join(
        [
            f"We fitted {len(fits)} hierarchical model{'s' * (len(fits) > 1)} to the "
            f"{next(iter(fits.values()))['observed_data'].sizes['observation']:,} responses of "
            f"{first.units['participant'].nunique():,} participant{'s' * (len(first.units) > 1)} with catbayes "
            f"{versions['catbayes']}, using a trial-level "
            f"{'Bernoulli' if len(first.coords['category']) == 2 else 'categorical'} likelihood.",
            *(_model_sentence(name, hierarchy.settings, hierarchy) for name, hierarchy in hierarchies.items()),
            f"Each participant's parameters came from normal populations on a link scale ({', '.join(links)})"
            + (", with population means for each condition." if by_condition else "."),
            *[_PERSON_EFFECTS] * any(own.person_effects for own in hierarchies.values()),
            "The priors were "
            + "; ".join(f"{prior} for {listed(dict.fromkeys(names), 50)}" for prior, names in priors.items())
            + ".",
            f"The models were written in PyMC {versions['pymc']} (Abril-Pla et al., 2023), and sampled by "
            "Metropolis-within-Gibbs with mixture proposals that cross between each participant's modes.",
            *[_MODE_SEARCH] * all(a["format_version"] > 1 for a in attrs),
            f"Four chains ran from dispersed starts (seed {listed(dict.fromkeys(str(a['seed']) for a in attrs))}), "
            f"each for {span('warm_up_iterations')} iterations of warm-up and then {span('kept_iterations')} "
            f"iterations, of which {span('draws')} were kept.",
            f"A fit counted as converged when {DEFINITION} (Vehtari et al., 2021), as computed by ArviZ "
            f"{versions['arviz']} (Kumar et al., 2019); "
            + (f"{listed(unconverged)} did not meet this." if unconverged else "every fit met this."),
            "We scored the models by Pareto-smoothed leave-one-trial-out cross-validation and WAIC (Vehtari et al., "
            "2017), with stacking weights (Yao et al., 2018)"
            + (" and standard errors of differences clustered by participant," if len(first.units) > 1 else ",")
            + " and checked the population-level priors by power-scaling (Kallioinen et al., 2024).",
        ]
    )


def _test_sentence(n_fits: int, offers: str) -> str:
    """`offers` says which options were lent."""
    test = (
        f"A lead counted as clear when it exceeded {SMALLEST_DIFFERENCE} in elpd and its equal-tailed 95% bootstrap-t "
        f"interval (Efron & Tibshirani, 1993) excluded zero (a t interval, for 2 to {FEWEST - 1} participants)."
    )
    best = "Each model was represented by its best sampled variant." * bool(offers)
    return " ".join(filter(None, [offers, best, test * (n_fits > 1)]))


def add_methods(page: Page, fits: Mapping[str, xr.DataTree], offers: str = "") -> None:
    hierarchies = {name: hierarchy_of(fit) for name, fit in fits.items()}
    text = " ".join(filter(None, [paragraph(fits, hierarchies), _test_sentence(len(fits), offers)]))
    page.section("Methods")
    page.text(text)
    page.heading("Models and priors")
    for hierarchy in hierarchies.values():
        page.verbatim(str(hierarchy))
    declared = [json.loads(fit.attrs["declaration"]) for fit in fits.values() if "declaration" in fit.attrs]
    for name, source in {own["name"]: own["source"] for own in declared if own["source"]}.items():
        page.heading(f"The code of {name}")
        page.verbatim(source)
    page.heading("Software")
    for versions in dict.fromkeys(fit.attrs["versions"] for fit in fits.values()):
        page.text(", ".join(f"{package} {version}" for package, version in json.loads(versions).items()) + ".")
    page.heading("References to cite")
    cited = {key: own for h in hierarchies.values() for key, own in h.settings.family.references(h.settings).items()}
    page.points(sorted(reference for key, reference in (REFERENCES | cited).items() if key in text))
