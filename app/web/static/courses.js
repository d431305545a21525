// The list of courses, with the bottlenecks first.
import { AGAINST_EXPECTED, amount, courseLink, courseLinks } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, controls, empty, heading, pagedList, tag, textField, when } from "./parts.js";
import { ask, parameter } from "./store.js";

const NAMED = 4; // later courses in a row

function course(row) {
  const more = row.later_courses.length - NAMED;
  return html`${courseLink(row.course)} ${when(!row.offered, () => tag("no longer offered"))}
    ${when(row.later_courses.length, () => html`
      <div class="leaning"><small>carries over into</small>${courseLinks(row.later_courses.slice(0, NAMED))}${when(more > 0, () => html`<small>and ${more} more</small>`)}</div>`)}`;
}

const COLUMNS = [
  { title: "Course", sort: "course", cell: course },
  { title: "Students", sort: "students", cell: (row) => amount(row.students) },
  ...AGAINST_EXPECTED,
  { title: "Never came back", sort: "lost", cell: (row) => (row.lost == null ? html`<small>too few</small>` : html`<b>${amount(row.lost)}</b>`) },
];

export function courseList({ prefix, rows, q }) {
  const list = pagedList({ prefix, rows, sort: "lost", noun: "course" });
  const nothing = q ? "No course matches." : "No courses yet. They will appear here as records arrive.";
  return answered(ask("courses", "courses", { q, ...list.query }), ({ courses, matching }) =>
    (matching ? list.show(COLUMNS, courses, matching) : empty(nothing)));
}

export const courses = () => html`
  ${heading("Courses", "First attempts against what was expected of their takers, and how many with DFW never came back.")}
  ${controls(textField("Search", "q", { hint: "A course or a subject" }))}
  ${card("", "", courseList({ rows: 50, q: parameter("q") }))}`;
