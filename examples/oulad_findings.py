"""The findings of the Open University's 2013 presentations, and how each fared among the takers of 2014.

    python examples/oulad_findings.py studentInfo.csv

OULAD is by Kuzilek, Hlosta and Zdrahal (2017), Scientific Data 4, 170171.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import rulefeed

SETTINGS = {
    "grade_map": "Distinction=A,Pass=Pass,Fail=DFW,Withdrawn=DFW",
    "attributes": "highest_education,imd_band,age_band,disability,gender",
}


def checked(student_info: str | Path) -> pl.DataFrame:
    """A row for each finding of 2013 but the shifts: its students, their DFWs and those expected, in both years."""
    rows, counts = [], ("antecedent_count", "count", "expected")
    with TemporaryDirectory() as folder:
        with rulefeed.Engine(state := Path(folder, "oulad.db"), "findings", **SETTINGS) as engine:
            engine.apply(pl.read_csv(student_info, infer_schema=False, null_values="?"))
        for finding in rulefeed.mine(student_info, view="findings", until="2013J", **SETTINGS):
            if finding.kind != "shift":
                terms = rulefeed.history(state, finding, per_term=True).to_polars()
                later = terms.filter(pl.col("term").str.starts_with("2014")).drop_nulls(counts).select(counts).sum()
                own = {name: getattr(finding, name) for name in ("course", "kind", "factor", *counts)}
                rows.append(own | {f"{name}_2014": later[name].item() for name in counts})
    return pl.DataFrame(rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for course, _, factor, *counts in checked(sys.argv[1]).iter_rows():
        years = (
            f"{dfw / size:4.0%} of {size:5,}, expected {usual / size:4.0%}" if size else "too few"
            for size, dfw, usual in (counts[:3], counts[3:])
        )
        print(f"{course} {factor:45} 2013: {next(years)}   2014: {next(years)}")
