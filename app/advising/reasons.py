"""A forecast as fields that a person can read, with reasons that an adviser can repeat."""

from functools import cache, partial

import numpy as np
import polars as pl

from rulefeed.advising.risks import Forecast, Forecaster
from rulefeed.results.display import sentence, share

ASSOCIATIONS = "These are associations among earlier students, not causes."


class Explainer:
    """A course or a finding is worded when it is first needed."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._course = cache(partial(_course, forecaster))
        self._finding = cache(lambda row: sentence(forecaster.findings.row(row, named=True)))

    def explained(self, forecast: Forecast) -> pl.DataFrame:
        """`risk`, `base_risk` and `reasons`. The findings come first, then the standing, and last the course."""
        distinct, places = np.unique(2 * forecast.course + forecast.is_retake, return_inverse=True)
        rates = [self._course(*divmod(each, 2)) for each in distinct.tolist()]
        courses = pl.DataFrame(rates, {"base_risk": pl.Float64, "reason": pl.String}, orient="row")[places]
        distinct, places = np.unique(forecast.finding, return_inverse=True)
        sentences = pl.Series(map(self._finding, distinct.tolist()), dtype=pl.String)
        findings = lists(sentences, forecast.prospect, places, len(courses))
        reasons = pl.concat_list(pl.lit(findings), pl.lit(_standings(forecast)), "reason")
        return courses.select(risk=pl.Series(forecast.risk), base_risk="base_risk", reasons=reasons)


def _course(forecaster: Forecaster, course: int, is_retake: bool) -> tuple[float | None, str]:
    before, these = ("It is a retake. ", "retakes of") if is_retake else ("", "first attempts at")
    dfw, attempts = forecaster.rate(course, is_retake)
    if dfw >= forecaster.catalogue.least:
        return dfw / attempts, f"{before}Of {these} this course, {share(dfw, attempts)} ended in DFW."
    return None, f"{before}Too few {these} this course ended in DFW for their rate to be shown."


def _standings(forecast: Forecast) -> pl.Series:
    """Students share few standings, so each is worded once."""
    tenths, results = np.rint(10 * forecast.standing.mean()).astype(np.int64), forecast.standing.results
    distinct, places = np.unique(results * 100 + tenths, return_inverse=True)
    return pl.Series([_standing(*divmod(each, 100)) for each in distinct.tolist()], dtype=pl.String).gather(places)


def _standing(results: int, tenths: int) -> str:
    if results > 1:
        return f"The student's {results:,} earlier results average {tenths / 10} of 4 grade points."
    if results:
        return f"The student's one earlier result is worth {tenths / 10} of 4 grade points."
    return "The student has no earlier results."


def lists(values: pl.Series, owner: np.ndarray, place: np.ndarray, owners: int) -> pl.Series:
    """For each of the `owners`, a list of the values at the places that it owns."""
    listed = (
        pl.DataFrame({"owner": owner.astype(np.int64), "values": values.gather(place)}).group_by("owner").agg("values")
    )
    every = pl.DataFrame({"owner": np.arange(owners)}).join(listed, on="owner", how="left", maintain_order="left")
    return every["values"].fill_null([])
