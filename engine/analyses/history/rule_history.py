"""A rule's counts and whether it held at the end of each term, or its counts by term or by attribute."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rulefeed.engine import baskets
from rulefeed.engine.analyses.history.cases import Cases, Sums, cases_from, dating_courses, in_term, summed
from rulefeed.engine.analyses.history.censuses import Censuses
from rulefeed.engine.analyses.history.earlier_rules import EarlierRules, view_of
from rulefeed.engine.analyses.history.items import Glossary, Rule
from rulefeed.engine.analyses.past import Past, Survey, Term, takers
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.fields import NAME as FINDINGS
from rulefeed.engine.findings.fields import Kind
from rulefeed.engine.itemsets.large import Census
from rulefeed.engine.records.attempts import NONE, AttemptTable
from rulefeed.engine.records.courses import folded
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Rules
from rulefeed.engine.scratch import mine_rules, source_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS, attempt_table

_RULES_KEPT = 1000


class Group(NamedTuple):
    """Some students, and the rule among them."""

    labels: dict[str, str | bool | None]
    sums: Sums


class Histories:
    """Answers for any rule, under one set of settings. Call `follow` first, and again whenever the records change."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._censuses = dict[str, Censuses]()
        self._rules = {view: EarlierRules(view, settings) for view in VIEWS}
        self._answers: dict[int, dict[Term, Group]] = {}  # by rule, the one that was asked for longest ago first

    def follow(self, records: Transcripts) -> None:
        self._records, self.survey = records, Survey(records, self.settings)
        self.glossary = Glossary(records, self.survey, self.settings)
        self.grouped = lru_cache(_RULES_KEPT)(self._grouped)

    def cumulative(self, rule: Rule, now: tuple[Rules, int] | None) -> list[Group]:
        """From the records up to each term. `now` has the view's current rules and its students, if they are known."""
        (rule_id,), terms = rule.repeated(np.zeros((1, 4), np.int32)).ids().tolist(), self.survey.terms
        known = self._answers.pop(rule_id, {})
        if missing := [term for term in terms if term not in known]:
            known |= self._at_ends_of(missing, rule, rule_id, now)
        self._answers[rule_id] = {term: known[term] for term in terms}
        if len(self._answers) > _RULES_KEPT:
            del self._answers[next(iter(self._answers))]
        return [known[term] for term in terms]

    def _grouped(self, rule: Rule, per_term: bool, by: str | None) -> tuple[Sums, list[Group]]:
        """The rule among all its students, and among each term's takers, or each value of an attribute, or both."""
        if per_term and not dating_courses(rule):
            raise SettingsError("`per_term` counts a course's takers, and this rule names no course to go by.")
        settings = replace(self.settings, window=0) if per_term else self.settings
        table = attempt_table(settings, self._past(rule, counting_everyone=True)[0].transcripts, [rule.view])
        cases, groups = cases_from(rule, table)(), []
        for labels, own in self._by_value(rule, cases, table, by, per_term) if by else [({}, cases)]:
            if per_term:
                groups += [
                    Group({**labels, "term": term.name}, in_term(rule, own, term.rank)) for term in self.survey.terms
                ]
            else:
                groups.append(Group({**labels}, summed(rule, own)))
        return summed(rule, cases), groups

    def _at_ends_of(
        self, terms: list[Term], rule: Rule, rule_id: int, now: tuple[Rules, int] | None
    ) -> dict[Term, Group]:
        view, (past, is_narrow) = VIEWS[rule.view], self._past(rule, counting_everyone=False)
        sums = dict(self._sums_going_back(terms, rule, past))
        mined, students = dict[Term, Rules](), dict[Term, int]()
        if now and terms[-1].fingerprint == self.survey.fingerprint:
            mined[terms[-1]], students[terms[-1]] = now
        unknown = [term for term in terms if term not in mined]
        large = [term for term in unknown if sums[term].counts[0] >= self.settings.min_count * view.scale]

        if is_narrow and rule.view != FINDINGS:
            # Most tests need only the rule's own courses. The rest of the campus comes into its census.
            censuses = self._censuses_of(rule.view) if (large if view.among_takers else unknown) else {}
            mined |= self._mined_narrowly(rule, {term: censuses[term] for term in large}) if large else {}
            students |= {term: each.students for term, each in censuses.items()}
            for term in () if view.among_takers else terms:
                sums[term].counts[3] = students[term] * view.scale
        else:
            mined |= self._rules[rule.view].of(large, self._records, self.survey)

        groups = {}
        for term in terms:
            held = mined[term].counts[mined[term].ids() == np.uint64(rule_id)].tolist() if term in mined else []
            # A shift that held says itself which offerings it was compared with.
            own = sums[term]._replace(counts=held[0]) if held and rule.view == FINDINGS else sums[term]
            groups[term] = Group({"term": term.name, "held": bool(held)}, own)
        return groups

    def _by_value(
        self, rule: Rule, cases: Cases, table: AttemptTable, by: str, per_term: bool
    ) -> Iterator[tuple[Mapping[str, str | None], Cases]]:
        """Those with no value, or with one that too few hold to name it, come last and together."""
        profiles, view = table.transcripts.profiles, VIEWS[rule.view]
        if by not in profiles.attributes:
            by = next((name for name in profiles.attributes if name and folded(name) == folded(by)), by)
        if rule.kind is Kind.ATTRIBUTE and rule.antecedent[0].attribute == by:
            raise SettingsError(f"This finding compares the values of {by!r} already. Split it by another attribute.")
        if not (common := self.glossary.common_values(by)):
            raise SettingsError(
                f"This state has no value of {by!r} that `min_count` students hold. Replay the records with "
                "`attributes` naming it, or send it in profile events."
            )
        if view.among_takers or (per_term and view.graded):
            values = profiles.at(by, cases.student, cases.rank, table.ranks)
        else:
            values = profiles.latest(by, cases.student, table.ranks)
        for value in sorted(common, key=profiles.pairs.names.__getitem__):
            yield {"attribute": by, "value": profiles.pairs.names[value].partition("=")[2]}, cases.take(values == value)
        if (is_other := ~np.isin(values, common)).any():
            yield {"attribute": by, "value": None}, cases.take(is_other)

    def _past(self, rule: Rule, counting_everyone: bool) -> tuple[Past, bool]:
        """The least of the records that gives the rule's counts, and whether that is less than all of them.

        Where the rule is not counted among a course's takers, its total needs everyone.
        """
        items, view = [*rule.antecedent, *rule.consequent], VIEWS[rule.view]
        needs_everyone = not view.among_takers and (counting_everyone or any(item.value for item in items))
        if needs_everyone or self.settings.window:  # Every student has a say in where the window lies.
            return Past(self._records, self.survey.ranks), False
        is_finding = rule.view == FINDINGS  # A taker's standing rests on all their earlier results.
        courses = self.glossary.courses_of(rule.consequent if is_finding else items)
        return Past(
            self._records, self.survey.ranks, takers(self._records, courses), None if is_finding else courses
        ), True

    def _sums_going_back(self, terms: list[Term], rule: Rule, past: Past) -> Iterator[tuple[Term, Sums]]:
        current = cases_from(rule, attempt_table(self.settings, past.transcripts, [rule.view]))
        has_undated = (self.survey.ranks[past.transcripts.registers.rows["term"]] == NONE).any()
        # A taker is then the same case in every term from their own on.
        final = current() if VIEWS[rule.view].among_takers and not (self.settings.window or has_undated) else None
        for term in reversed(terms):
            if not final:
                past.go_back_to(term)
            yield term, summed(rule, final.take(final.rank <= term.rank) if final else current())

    def _mined_narrowly(self, rule: Rule, censuses: dict[Term, Census]) -> dict[Term, Rules]:
        past, _ = self._past(rule, counting_everyone=False)
        view, mined = view_of(rule.view, self.settings, past.transcripts), {}
        for term, whole in reversed(censuses.items()):
            past.go_back_to(term)
            own = view.everyone()
            if view.roles.targets and (everyone := view.roles.targets.everyone):
                own = _with_bystanders(own, everyone, whole.students - own.students())
            mined[term], _ = mine_rules(source_of(view, own), view.thresholds(self.settings), whole)
        return mined

    def _censuses_of(self, view: str) -> dict[Term, Census]:
        records, survey = self._records, self.survey
        if view not in self._censuses or not self._censuses[view].serves(records, survey):
            self._censuses[view] = Censuses(view, self.settings, records, survey)
        return dict(zip(survey.terms, self._censuses[view].of(records, survey), strict=True))


def _with_bystanders(cases: baskets.Cases, everyone: int, students: int) -> baskets.Cases:
    """The cases of `next`, and so many more students who have none of its items. They count in every rule's total."""
    (items, starts, ends), owner, first = cases
    nothing, more = np.zeros(students, np.int32), np.arange(1, students + 1, dtype=np.int32)
    pasts = baskets.Baskets(items, np.append(starts, nothing), np.append(ends, nothing))
    return baskets.Cases(pasts, np.append(owner, nothing + np.int32(everyone)), np.append(first, first[-1] + more))
