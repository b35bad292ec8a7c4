"""Which of a study's files and sheets hold trials. Every other is announced."""

from collections.abc import Iterable
from statistics import median

from catbayes.errors import InputError
from catbayes.trials.columns import alternatives, name_key
from catbayes.trials.formats.parts import Part, Sought
from catbayes.trials.limits import check_shape
from catbayes.trials.messages import Remarks, counted, quoted
from catbayes.trials.options import ReadOptions, option


def best(parts: list[Part]) -> list[Part]:
    """Those that can be read and have most of the columns sought."""
    scores = [(bool(part.read), len(part.source.sought.among(part.header))) for part in parts]
    return [part for part, score in zip(parts, scores, strict=True) if score == max(scores)]


def names(parts: Iterable[Part]) -> str:
    return quoted((part.source.name for part in parts), 10)


def choose_trials(files: list[list[Part]], needs: list[set[str]], options: ReadOptions, remarks: Remarks) -> list[Part]:
    """The tables of trials. Each of `needs` lists the keys of a column that all must have, if one has it."""
    parts = [part for sheets in files for part in sheets]
    likely = [part for part in parts if part.read and part.has_responses]
    likely = likely or [part for sheets in files for part in best(sheets) if part.read]
    if not likely:
        raise InputError(max(parts, key=lambda part: part.size).problem)
    spelling = {name: name_key(name) for part in likely for name in part.columns}
    present = {key: name for name, key in reversed(spelling.items())}
    needs = [own for need in needs if (own := need & present.keys())]
    lacks = {part: [present[min(need)] for need in needs if need.isdisjoint(part.keys)] for part in parts}
    whole = [part for part in likely if not lacks[part]]
    if not whole:
        raise InputError(_lacking(likely[0], lacks[likely[0]]))

    first = {part.source.stem: part for part in reversed(whole)}
    copies = {part for part in parts if _is_copy(part, first.get(part.source.stem, part), lacks[part])}
    chosen = [part for part in whole if part not in copies]
    if copies:
        listed = names(part for part in parts if part in copies)
        remarks.notes.append(f"Passed over, as a file of the same name was read in another format: {listed}.")
    accounted = {*chosen, *copies}
    _announce({part: lacks[part] for part in parts if part not in accounted}, chosen, options, remarks)

    every = set[str]().union(*(part.keys for part in chosen))
    subject = "The study" if len(chosen) > 1 else chosen[0].source.name
    check_shape(sum(part.size for part in chosen), len(every), subject)
    if patchy := sorted(every - every.intersection(*(part.keys for part in chosen))):
        listed = quoted(present.get(key, key) for key in patchy)
        remarks.notes.append(f"Some files lack {counted(len(patchy), 'column')}: {listed}.")
    return chosen


def _is_copy(part: Part, namesake: Part, lacking: list[str]) -> bool:
    """PsychoPy and jsPsych can save one session in several formats."""
    suffixes = "".join(own.source.path.suffix.lower() for own in (part, namesake))
    return part.source.path != namesake.source.path and bool(
        lacking or part.size == namesake.size or "json" in suffixes
    )


def _announce(others: dict[Part, list[str]], chosen: list[Part], options: ReadOptions, remarks: Remarks) -> None:
    """A short table without trials is noted, a longer one warned of, and one that may hold trials refused."""
    usual, widths = median(part.size for part in chosen), {len(part.columns) for part in chosen}
    named = [*options.features, *alternatives([*options.category, *options.feedback, *options.correct])]
    teaching = Sought(["category", "feedback", *named])
    described = set(map(name_key, options.features if options.stimuli else ())) - chosen[0].keys
    trifles = []
    for part, lacking in others.items():
        name, answered = part.source.name, part.has_responses
        alike = teaching.among(part.header) or len(part.columns) in widths
        if described & part.keys and not part.source.sheet:
            remarks.stop(
                f"{name} is among the trials, but looks like a stimulus table. Give all such tables to "
                f"{option('stimuli')} as one pattern, in quotes: 'p*_items.csv'."
            )
        elif not (part.size and part.columns) or (part.size <= usual / 2 and (len(lacking) > 1 or not answered)):
            trifles.append(part)
        elif lacking and (answered or (alike and not part.source.sheet)):
            remarks.stop(part.problem or _lacking(part, lacking))
        else:
            why = part.problem or f"Its columns are {quoted(part.columns)}."
            remarks.warnings.append(f"No trial was read from {name}, which lacks the others' columns. {why}")
    if trifles:
        remarks.notes.append(f"Passed over, as they hold no trials: {names(trifles)}.")


def _lacking(part: Part, lacking: list[str]) -> str:
    remedy = "name only the files of trials, with a pattern such as 'sub*.csv'"
    return (
        f"Column {lacking[0]!r} is missing from {part.source.name!r}, though others have it. "
        f"Add it, or {f'choose one sheet with {option("sheet")}' if part.source.sheet else remedy}."
    )
