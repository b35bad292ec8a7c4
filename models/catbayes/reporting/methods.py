"""A methods paragraph and references, written from the models and settings that were actually used."""

import json
from collections.abc import Iterable, Mapping

import xarray as xr

from catbayes.evaluation.bootstrap import FEWEST
from catbayes.evaluation.comparison import SMALLEST_DIFFERENCE
from catbayes.inference.convergence import DEFINITION
from catbayes.reporting.page import Page
from catbayes.reporting.references import MOVES, REFERENCES
from catbayes.saving.fit_file import hierarchy_of
from catbayes.specification.formula_terms import formula_columns
from catbayes.specification.hierarchy import Hierarchy
from catbayes.support.wording import in_words, listed

_LINKS = {"log": "the log scale", "logit": "the logit scale", "softmax": "a zero-sum log-ratio scale"}
_PERSON_EFFECTS = "A participant's conditions shared a person effect, and differed about it with an SD of their own."


def _names(variables: Iterable[str]) -> str:
    return listed(map(in_words, dict.fromkeys(variables)), 50)


def _model_sentences(name: str, hierarchy: Hierarchy) -> list[str]:
    settings, family = hierarchy.settings, hierarchy.settings.family
    sources, conventions = "; ".join(family.references(settings)), family.conventions_in_words(settings)
    estimated = _names([*(effect.name for effect in hierarchy.effects), *hierarchy.choices])
    fixed = [f"{in_words(key)} at {str(value).strip('[]()')}" for key, value in settings.set.items()]
    found = [
        f"The {name} model {family.description}{f' ({sources})' * bool(sources)}.",
        f"It used {listed(conventions, 50)}." * bool(conventions),
        f"We estimated its {estimated}." if estimated else "It had no free parameter.",
        f"We fixed {listed(fixed, 50)}." * bool(fixed),
    ]
    for parameter, formula in hierarchy.terms.items():
        columns = listed(formula_columns(formula, hierarchy.trials), 50)
        how = f"depended on {columns} ({formula})" if columns else "had one population mean throughout"
        found.append(f"Its {in_words(parameter)} {how}.")
    if shared := [effect.name for effect in hierarchy.effects if effect.shared]:
        found.append(f"Everybody shared one value of {_names(shared)}.")
    if hierarchy.correlated:
        found.append(
            f"People's {_names(hierarchy.correlated)} were multivariate normal, with priors on the partial "
            "correlations' Fisher z."
        )
    if hierarchy.choices:
        found.append(
            f"Each participant's {_names(hierarchy.choices)} had a uniform prior, and we summed over every value."
        )
    return found


def _together(variables: list[str]) -> str:
    """So that "the mean of" is said once."""
    kinds: dict[str, list[str]] = {}
    for words in dict.fromkeys(variables):
        kind, of, rest = words.partition(" of ")
        kinds.setdefault(kind if of else "term", []).append(rest or words)
    return ", and ".join(
        f"the {kind}{'s' * (len(own) > 1)} {'for' if kind == 'term' else 'of'} {listed(own, 50)}"
        for kind, own in kinds.items()
    )


def _population_sentences(hierarchies: Mapping[str, Hierarchy]) -> list[str]:
    effects = [effect for own in hierarchies.values() for effect in own.effects]
    if not effects:
        return []
    links = {link: [own.name for own in effects if own.link == link] for link in _LINKS}
    scales = "; ".join(f"{_LINKS[link]} for {_names(own)}" for link, own in links.items() if own)
    by_condition = any(m.by_condition and m.predictors.shape[1] > 1 for effect in effects for m in effect.means)
    priors: dict[str, list[str]] = {}
    for name, hierarchy in hierarchies.items():
        for variable, prior in hierarchy.priors.items():
            alike = all(str(other.priors.get(variable, prior)) == str(prior) for other in hierarchies.values())
            priors.setdefault(str(prior), []).append(in_words(variable) + f" in {name}" * (not alike))
    stated = "; ".join(f"{prior} for {_together(own)}" for prior, own in priors.items())
    return [
        f"Participants' parameters came from normal populations{f' (on {scales})' * bool(scales)}"
        f"{', with means for each condition' * by_condition}.",
        _PERSON_EFFECTS * any(own.person_effects for own in hierarchies.values()),
        f"The priors were {stated}.",
    ]


def _sampler_sentences(fits: Mapping[str, xr.DataTree]) -> list[str]:
    sampled = {name: fit.attrs for name, fit in fits.items() if fit["diagnostics"].data_vars}
    if not sampled:
        return []
    attrs, used = list(sampled.values()), dict[str, list[str]]()
    for name, own in sampled.items():
        for move in json.loads(own.get("moves", '["proposals", "slices", "joint"]')):
            used.setdefault(move, []).append(name)
    moves = [MOVES[move] + f", for {listed(own, 50)}" * (len(own) < len(sampled)) for move, own in used.items()]
    versions, unconverged = (
        json.loads(attrs[0]["versions"]),
        [name for name, own in sampled.items() if not own["converged"]],
    )

    def span(key: str) -> str:
        low, high = min(a[key] for a in attrs), max(a[key] for a in attrs)
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    return [
        f"The models were written in PyMC {versions['pymc']} (Abril-Pla et al., 2023), and sampled by "
        f"Metropolis-within-Gibbs. The moves {'were' if all('moves' in a for a in attrs) else 'included'} "
        f"{'; '.join(moves[:-1])}; and {moves[-1]}.",
        "Warm-up searched for further modes of the population by basin hopping (Wales & Doye, 1997)."
        * all(a["format_version"] > 1 for a in attrs),
        f"Four chains ran from dispersed starts (seed {listed(dict.fromkeys(str(a['seed']) for a in attrs))}), "
        f"each for {span('warm_up_iterations')} iterations of warm-up and then {span('kept_iterations')} "
        f"iterations, of which {span('draws')} were kept.",
        f"A fit counts as converged when {DEFINITION} (Vehtari et al., 2021), as defined in ArviZ "
        f"{versions['arviz']} (Martin et al., 2026); "
        + (f"{listed(unconverged)} did not meet this." if unconverged else "every fit met this."),
    ]


def paragraph(fits: Mapping[str, xr.DataTree], hierarchies: Mapping[str, Hierarchy], offers: str) -> str:
    """`offers` says which options were lent. The variants that they made are described there alone."""
    first, fit = next(iter(hierarchies.values())), next(iter(fits.values()))
    chosen = {name: own for name, own in hierarchies.items() if not (offers and own.settings.lent)} or hierarchies
    people, likelihood = (
        first.units["participant"].nunique(),
        "Bernoulli" if len(first.coords["category"]) == 2 else "categorical",
    )
    clustered = " and standard errors clustered by participant" * (people > 1)
    sentences = [
        f"We fitted {len(chosen)} hierarchical model{'s' * (len(chosen) > 1)} to the "
        f"{fit['observed_data'].sizes['observation']:,} responses of {people:,} participant{'s' * (people > 1)} with "
        f"catbayes {json.loads(fit.attrs['versions'])['catbayes']}, using a trial-level {likelihood} likelihood.",
        *(sentence for name, own in chosen.items() for sentence in _model_sentences(name, own)),
        *_population_sentences(hierarchies),
        *_sampler_sentences(fits),
        "We scored the models by Pareto-smoothed leave-one-trial-out cross-validation and WAIC (Vehtari et al., "
        f"2017), with stacking weights (Yao et al., 2018){clustered}, "
        "and checked the population-level priors by power-scaling (Kallioinen et al., 2024).",
        offers,
        "Each model was represented by its best sampled variant." * bool(offers),
        f"A model won if it clearly led every other. A lead counted as clear when it exceeded {SMALLEST_DIFFERENCE} in "
        "expected log predictive density and its equal-tailed 95% bootstrap-t interval (Efron & Tibshirani, 1993) "
        f"excluded zero (a t interval, for 2 to {FEWEST - 1} participants)." * (len(fits) > 1),
    ]
    return " ".join(filter(None, sentences))


def add_methods(page: Page, fits: Mapping[str, xr.DataTree], offers: str = "") -> None:
    hierarchies = {name: hierarchy_of(fit) for name, fit in fits.items()}
    text = paragraph(fits, hierarchies, offers)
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
