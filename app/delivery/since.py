"""A state's findings as they stood at an earlier point: a `seq`, a time or a term."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.fields import NAME
from rulefeed.engine.records import terms
from rulefeed.engine.results import Rules
from rulefeed.state.meta import iso_time
from rulefeed.state.reader import Reader, Snapshot

Since = int | str | date | timedelta

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Comparison(NamedTuple):
    now: Snapshot
    point: str  # in words that follow "since"
    before: Rules
    after: Rules  # The same findings as `now` has, with counts that are only as exact as those of `before`.


def compared(reader: Reader, since: Since | None) -> Comparison:
    """Text that names one of the state's terms is that term, even if it is a number or a date. `None` is the latest."""
    with reader.transaction():
        now = reader.current()
        if NAME not in now.views:
            raise SettingsError(f"This state does not keep {NAME}. Add that `view` with `replay`.")
        if reason := now.suspended.get(NAME):
            raise SettingsError(f"The view {NAME} is suspended, so there is nothing to compare. {reason}")
        is_term = isinstance(since, str) and since.strip() and terms.canonical(since) in now.names("term")
        if since is not None and not is_term:
            seq, point = _seq(reader, since, now.checkpoint.term)
            none, sent = now.rules(NAME).take(slice(0)), (reader.published(at, NAME) for at in (seq, None))
            return Comparison(now, point, *(each[NAME].rules if each else none for each in sent))
        transcripts = reader.transcripts()

    # The log follows the order of arrival, in which terms may be mixed. So a term's findings come from the records.
    from rulefeed.api.mining import rules_of  # Only this needs the miner, which is slow to import.
    from rulefeed.engine.analyses.past import Past, Survey

    survey = Survey(transcripts, now.settings)
    if since is None and not survey.terms:
        raise SettingsError("This state has no term that `min_count` students hold. Name a time with `since`.")
    term = survey.terms[-1] if since is None else survey.term(str(since))
    point, last = f"the end of {term.name}", [term]
    if term == survey.terms[-1]:
        point, last = f"the start of {term.name}", survey.terms[-2:-1]
    if not last:
        return Comparison(now, point, now.rules(NAME).take(slice(0)), now.rules(NAME))
    (past := Past(transcripts, survey.ranks)).go_back_to(*last)
    return Comparison(now, point, rules_of(past.transcripts, [NAME], now.settings).parts[0], now.rules(NAME))


def _seq(reader: Reader, since: Since, a_term: str | None) -> tuple[int, str]:
    """The `seq` that is meant, and the point in words."""
    if isinstance(since, int | str) and (number := re.fullmatch(r"(?:seq[: ]?)?([0-9]{1,18})", str(since).strip())):
        return int(number[1]), f"seq {int(number[1])}"
    try:
        moment = _moment(since).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SettingsError(
            "`since` is a seq, a time such as 2026-03-01 or 2026-03-01T09:00+01:00, an age such as 7d or 12h, "
            f"or one of this state's terms{f', such as {a_term}' * bool(a_term)}. It is not {since!r}."
        ) from None
    return reader.seq_at(iso_time(moment.timestamp())), f"{moment:%Y-%m-%d %H:%M} UTC"


def _moment(since: Since) -> datetime:
    """A time with no zone is in UTC."""
    if isinstance(since, str) and (age := re.fullmatch(r"([0-9]+) ?([mhdw])", since.strip())):
        since = timedelta(**{_UNITS[age[2]]: int(age[1])})
    if isinstance(since, timedelta):
        return datetime.now(UTC) - since
    moment = datetime.fromisoformat(str(since).strip())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
