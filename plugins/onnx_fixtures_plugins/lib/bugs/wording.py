"""A bug's title, condition and name, from its leads."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from onnx_fixtures_plugins.lib.bug_reports.report import VERBS
from onnx_fixtures_plugins.lib.bugs.leads import Lead

_MOST_IN_A_TITLE, _MOST_IN_A_CONDITION, _MOST_ALTERNATIVES = 3, 12, 3
_MOST_FACTS_IN_A_TITLE, _LONGEST_CHAIN = 3, 6
_PLURALS = {"does": "do", "crashes": "crash"}
_BOUND = re.compile(r"(.* (?:longer than|elements than)) (\d+)")


def listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def subject_of(chains: Iterable[Sequence[str]], most: int = _MOST_IN_A_TITLE) -> str:
    """The first few of these operators, or chains of operators."""
    names = list(dict.fromkeys(map(_chain_text, chains)))
    return listed(names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"])


def _chain_text(chain: Sequence[str]) -> str:
    if len(chain) > _LONGEST_CHAIN:
        chain = [*chain[:3], f"{len(chain) - 4} more", chain[-1]]
    return " → ".join(chain)


def when(rule: Sequence[str]) -> str:
    return f" when {listed(rule)}" if rule else ""


def rule_for(lead: Lead, facts: Iterable[str]) -> list[str]:
    """The lead's rule as far as it holds of its smallest case, which has these facts.

    That case could not be made smaller, so it has the true bound for a size.
    """
    facts = list(facts)
    bounds = {match[1]: fact for fact in facts if (match := _BOUND.fullmatch(fact))}
    rule = [bounds.get(match[1], "") if (match := _BOUND.fullmatch(fact)) else fact for fact in lead.rule]
    return list(dict.fromkeys(fact for fact in rule if fact in facts))


def title_of(leads: Sequence[Lead], rule: Sequence[str]) -> str:
    """`rule` is that of the first lead."""
    first = leads[0]
    diagnosis = next((lead.diagnosis for lead in leads if lead.diagnosis and lead.sign == first.sign), "")
    verb, _, rest = (
        diagnosis or VERBS[first.failure.cause].removesuffix(" on").removesuffix(" for")
    ).partition(" ")
    if first.failure.cause == "unsupported":
        verb, rest = "fails", "to load"
    if len({lead.operators for lead in leads}) > 1:
        verb = _PLURALS.get(verb, verb.removesuffix("s"))
    # "It ignores `B`" says already that there is one.
    named = diagnosis.rpartition(" ")[2] if diagnosis else "\0"
    shared = _shared_facts(leads, rule)
    if not shared and not diagnosis and 2 * first.cases.count >= sum(lead.cases.count for lead in leads):
        shared = list(rule)
    said = re.compile(rf"{re.escape(named)}( of .*)? is (given|not .*|1|above 1)|.* is {re.escape(named)}")
    facts = [fact for fact in shared if not said.fullmatch(fact)]
    facts = [fact for fact in facts if not (fact.endswith(" is empty") and "empty" in diagnosis)]
    title = f"{subject_of(lead.operators for lead in leads)} {verb} {rest}".rstrip()
    return title + when(facts[:_MOST_FACTS_IN_A_TITLE])


def _shared_facts(leads: Sequence[Lead], rule: Sequence[str]) -> list[str]:
    """The rule as far as it holds of all the leads. A type gives way to a class of types that does."""
    first = leads[0]
    common = [fact for fact in first.facts if all(fact in lead.facts for lead in leads)]
    shared = [fact for fact in rule if fact in common]
    types = {feature for fact in rule if (feature := first.facts.get(fact)) and feature.kind == "type"}
    types -= {first.facts[fact] for fact in shared}
    return [fact for fact in common if first.facts[fact] in types][:1] + shared


def condition_of(leads: Sequence[Lead], rule: Sequence[str]) -> str:
    """Leads that do not meet the first one's rule are given as other ways to the same bug."""
    ways: dict[tuple[str, ...], list[tuple[str, ...]]] = {tuple(rule): [leads[0].operators]}
    for lead in leads[1:]:
        met = (way for way in ways if all(fact in lead.facts for fact in way))
        ways.setdefault(next(met, lead.rule), []).append(lead.operators)
    texts = [
        subject_of(chains, _MOST_IN_A_CONDITION) + (f",{when(way)}" if way else "")
        for way, chains in ways.items()
    ]
    if len(texts) > _MOST_ALTERNATIVES + 1:
        texts[_MOST_ALTERNATIVES:] = [f"in {len(texts) - _MOST_ALTERNATIVES} other ways"]
    return "; or ".join(texts)


def id_of(lead: Lead) -> str:
    """It follows from what the bug is, and not from the cases that it was found in."""
    needs = sorted(f"{need.kind} {need.name}" for need in lead.needs) or lead.key
    essence = lead.operators, lead.sign, lead.diagnosis, lead.rewrite, tuple(needs)
    return hashlib.sha256(repr(essence).encode()).hexdigest()[:8]


def folder_name(operators: Sequence[str], bug_id: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", f"test_{'_'.join(operators[:_MOST_IN_A_TITLE]).lower()}_{bug_id}")
