"""A finding in words. The screen, the page, the report and the digest all say it this way."""

from collections.abc import Mapping
from typing import Any

Row = Mapping[str, Any]


def percent(ratio: float) -> str:
    """It has decimals where rounding would hide too much."""
    decimals = 0 if 0.1 <= ratio <= 0.99 or ratio in (0, 1) else 1 if 0.001 <= ratio <= 0.999 else 3
    return f"{ratio:.{decimals}%}"


def finding_words(finding: Row) -> list[str]:
    """The sentence in pieces. Every second piece is the name of a course, which a page can make a link."""
    count, students, expected = finding["count"], finding["antecedent_count"], finding["expected"]
    is_rise = finding["excess"] >= 0
    low, high = sorted(round(finding[end] if is_rise else -finding[end]) for end in ("excess_low", "excess_high"))
    compared = "in its previous offerings" if finding["kind"] == "shift" else "of similar students"
    *opening, last = group_words(finding)
    return [
        *opening,
        f"{last}, {percent(count / students)} ({count:,.0f}/{students:,.0f}) had DFW in ",
        finding["course"],
        f", against {percent(expected / students)} {compared}: {round(abs(finding['excess'])):,} "
        f"{'more' if is_rise else 'fewer'} than the {count - round(finding['excess']):,.0f} expected "
        f"(95% interval {low:,} to {high:,}).",
    ]


def group_words(finding: Row) -> list[str]:
    """The opening of the sentence, which says who has the factor. It is in pieces likewise."""
    factor: str = finding["factor"]
    match finding["kind"]:
        case "earlier":
            _, is_range, band = finding["antecedent"][0].removeprefix(factor).partition("<=")
            article = "an" if band in tuple("AEF") else "a" if len(band.rstrip("+-")) == 1 else ""
            return [f"After {f'{article} {band} or worse'.lstrip() if is_range else 'DFW'} in ", factor, ""]
        case "together":
            return ["Taken in the same term as ", factor, ""]
        case "attribute":
            return [f"Among students with {factor}"]
    return [f"In {factor}"]
