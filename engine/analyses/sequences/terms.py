"""Students' attempts as sequences, with a step for each term."""

from rulefeed.engine.analyses.sequences.steps import Sequences, grouped
from rulefeed.engine.errors import InputError
from rulefeed.engine.records.attempts import FIRST, NONE, AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.records.window import Window
from rulefeed.engine.settings import Settings


def term_sequences(transcripts: Transcripts, settings: Settings, *, graded: bool) -> Sequences:
    """A step for each term of the window in which a student has a course, or if `graded`, a result. Retakes count."""
    table = AttemptTable(settings, transcripts)
    attempts, window = table.everyone(), Window(settings, FIRST if graded else 0)
    if len(attempts.rank) and attempts.rank.max() == NONE:
        raise InputError("The records have no terms, so nothing is earlier or later. Name them: `column` term=NAME")
    window.count(attempts, 1)
    counts = (attempts.rank != NONE) & window.inside(table.ranks)[attempts.term]
    attempts = attempts.where(counts & (attempts.band != NONE) if graded else counts)
    if not graded:
        return grouped(attempts.holders(), attempts.rank, attempts.course, table.courses)
    results = [f"{course}={band}" for course in table.courses for band in table.bands]
    return grouped(attempts.holders(), attempts.rank, attempts.course * len(table.bands) + attempts.band, results)
