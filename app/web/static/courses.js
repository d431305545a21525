// The list of courses.
import { amount, courseLink, share } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, controls, empty, heading, pagedList, tag, textField, when } from "./parts.js";
import { ask, parameter } from "./store.js";

const COLUMNS = [
  { title: "Course", sort: "course", cell: (row) => html`${courseLink(row.course)} ${when(!row.offered, () => tag("no longer offered"))}` },
  { title: "Students", sort: "students", cell: (row) => amount(row.students) },
  { title: "DFW at first attempt", sort: "dfw_rate", cell: (row) => share(row.dfw, row.graded) },
];

export function courses() {
  const [q, list] = [parameter("q"), pagedList({ rows: 50, sort: "students", noun: "course" })];
  const nothing = q ? "No course matches." : "No courses yet. They will appear here as records arrive.";
  return html`
    ${heading("Courses", "Open one to see what leads to it, what follows it, and what changes the risk in it.")}
    ${controls(textField("Search", "q", { hint: "A course or a subject" }))}
    ${card("", "", answered(ask("courses", "courses", { q, ...list.query }), ({ courses, matching }) =>
      (matching ? list.show(COLUMNS, courses, matching) : empty(nothing))))}`;
}
