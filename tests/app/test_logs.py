"""Access logs in their servers' formats, and a platform's titles and times."""

import re
import shlex
from pathlib import Path

import pytest

import rulefeed
from rulefeed.connectors.formats import access_logs

LOGS = Path(__file__).parent / "logs"
TWO_WALKS = {("/a", "/b"), ("/x", "/y")}
TIME, REST = "[04/Mar/2024:10:00:0{n} +0000]", '"GET {page} HTTP/1.1" 200 10 "-" "Mozilla/5.0"'
COMBINED = '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'


def walks(source, **options):
    return {tuple(path.pages) for path in rulefeed.paths(source, min_count=1, kind="maximal", **options)}


@pytest.fixture
def log(shell):
    def write(line, top=""):
        """Two people with one browser take turns."""
        views = enumerate(["/a", "/x", "/b", "/y"])
        lines = (line.format(n=n, page=page, who=f"192.0.2.{n % 2}") + "\n" for n, page in views)
        Path("access.log").write_text(top + "".join(lines))
        return "access.log"

    return write


@pytest.mark.parametrize("name", ["virtual-host.log", "forwarded-for.log", "iis.log"])
def test_known_formats_need_no_option(name):
    assert walks(LOGS / name) == TWO_WALKS


def test_a_log_that_is_read_in_parts_keeps_its_requests_and_the_numbers_of_its_lines(monkeypatch):
    line = f"192.0.2.1 - - {TIME} {REST}\r\n"
    data = (line.format(n=1, page="/a") + "\n" + "stray\n" + line.format(n=2, page="/b")).encode() * 3
    whole, faults = access_logs.requests_in(data, "")
    monkeypatch.setattr(access_logs, "_BLOCK", 3)
    monkeypatch.setattr(access_logs, "_LINES_AT_A_TIME", 2)
    in_parts, same_faults = access_logs.requests_in(data, "")
    assert (in_parts.rows(), len(whole)) == (whole.rows(), 6)
    assert list(faults) == list(same_faults) == [3, 7, 11]


@pytest.mark.parametrize(
    "line",
    [
        f"www.example.edu {{who}} - - {TIME} {REST}",
        f"10.0.0.1:443 {{who}} - - {TIME} {REST}",
        f"{{who}} - Ann Lee {TIME} {REST}",
        f"2001:db8::{{who}} - - {TIME} {REST}",
        f'{{who}} - - {TIME} {REST} "-"',
        f'10.0.0.1 - - {TIME} {REST} "{{who}}:500{{n}}, 10.0.0.{{n}}"',
    ],
)
def test_the_visitor_is_found_in_each_form_of_the_combined_format(log, line):
    assert walks(log(line)) == TWO_WALKS


@pytest.mark.parametrize(
    ("line", "log_format"),
    [
        (f"web1 {{who}} - - {TIME} {REST}", f"%v {COMBINED}"),
        (f"10.0.0.1 {{who}} - - {TIME} {REST}", f"%A {COMBINED}"),
        (f"{{who}} 10.0.0.1 - - {TIME} {REST}", f"%{{X-Forwarded-For}}i {COMBINED}"),
        (f"id{{n}} {{who}} - - {TIME} {REST}", "%L " + COMBINED.replace('"', '\\"')),
        (f"10.0.0.1 - - {TIME} {REST} {{who}}", COMBINED + " %{X-Real-IP}i"),
        ("2024-03-04 10:00:0{n}\t{who}\t{page}?q=é", r"%{%Y-%m-%d %H:%M:%S}t\t%a\t%U%q"),
        (
            f'10.0.0.1 - - {TIME} {REST} "0.25" 5% {{who}}',
            '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" '
            '"$http_user_agent" "$request_time" ${gzip_ratio}% $http_x_forwarded_for',
        ),
        ("2024-03-04T10:00:0{n}+01:00|{who}|GET|{page}", "$time_iso8601|$remote_addr|$request_method|$request_uri"),
        ("2024-03-04 10:00:0{n} {who} {page}", "date time c-ip cs-uri-stem"),
    ],
)
def test_any_other_line_is_refused_until_its_format_is_given(shell, log, line, log_format):
    message = shell.refusal(f"paths {log(line)}")
    assert "--log-format" in message
    assert "192.0" not in message
    assert walks("access.log", log_format=log_format) == TWO_WALKS


@pytest.mark.parametrize(
    ("log_format", "cause"),
    [
        ("%h %Z", "--log-format cannot be read"),
        ("%h %t", "lines 1, 2, 3, 4: it does not match --log-format"),
        ("%h %t %U", "lines 1, 2, 3, 4: it does not match --log-format"),
        ("%v %h %t %f", "--log-format has no page"),
        ("apache", "have no visitor"),
    ],
)
def test_a_wrong_format_is_refused(shell, log, log_format, cause):
    assert cause in shell.refusal(f"paths {log(f'web {{who}} {TIME} {{page}}')} --log-format '{log_format}'")


def test_the_fields_of_a_w3c_log_may_change(log):
    later = "#Fields: c-ip cs-uri-stem cs-uri-query date time\n192.0.2.0 /c id=7&who=ann 2024-03-04 10:00:05\n"
    path = log("2024-03-04 10:00:0{n} {who} {page}", "#Fields: date time c-ip cs-uri-stem\n")
    Path(path).write_text(Path(path).read_text() + later)
    assert walks(path, keep_query="id") == {("/a", "/b", "/c?id=7"), ("/x", "/y")}
    Path(path).write_text(Path(path).read_text() + "192.0.2.0 /d\n")
    with pytest.raises(rulefeed.InputError, match="line 8: it does not match the #Fields"):
        walks(path)


def test_a_path_stays_within_one_site(log):
    assert walks(log(f"{{who}}.example.edu:44{{n}} 10.0.0.1 - - {TIME} {REST}")) == TWO_WALKS


def test_titles_are_kept_whole():
    quizzes, parts = (f"Quiz: Homework #{n}" for n in (1, 2)), (f"Page: Why sample? Part {n}" for n in (1, 2))
    assert walks(LOGS / "moodle-titles.csv") == {(*quizzes, *parts, "Page: Meet Node.js")}


def test_urls_in_a_table_still_lose_their_queries():
    pages = ["view.php?token=SECRET", "https://example.edu/a#top", "theme/site.css", "C#"]
    assert walks([{"user": 1, "page": page} for page in pages]) == {("view.php", "/a", "C#")}


def test_a_time_that_cannot_be_read_is_shown_with_the_formats_that_read_it(shell):
    command = f"paths {LOGS / 'moodle-seconds.csv'} --min-count 2 --kind maximal"
    message = shell.refusal(f"{command} --time-format '%d/%m/%y, %H:%M'")
    assert "'7/09/24, 21:42:58'" in message
    offered = re.findall("--time-format ('.*?')", message)
    assert offered == ["'%d/%m/%y, %H:%M:%S'", "'%m/%d/%y, %H:%M:%S'"]
    assert [path["pages"] for path in shell.records(f"{command} --time-format {offered[0]}")] == [
        ["Page: Notes", "Quiz: One"]
    ]


@pytest.mark.parametrize(
    ("time", "shown"),
    [("12/25/2024 9:05 PM", shlex.quote("%m/%d/%Y %I:%M %p")), ("jsmith42", "the form 'aaaaaa99'")],
)
def test_other_times(shell, time, shown):
    Path("views.csv").write_text(f"user,page,time\n1,/a,{time}\n")
    assert shown in shell.refusal("paths views.csv")
