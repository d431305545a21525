// The front page: what needs attention.
import { courseList } from "./courses.js";
import { FINDING, amount, counted, link } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, empty, heading, pagedList, when } from "./parts.js";
import { ask, state } from "./store.js";

const ROWS = 5;

function findings(kind, title, note) {
  const list = pagedList({ prefix: `${kind}.`, rows: ROWS, sort: "excess", noun: "finding" });
  const all = link("All of this kind", "rules", { view: "findings", kind });
  return card(title, note, answered(ask(kind, "overview", { part: kind, ...list.query }), ({ [kind]: { rules, matching } }) =>
    (matching ? list.show(FINDING, rules, matching, all) : empty("Nothing stands out."))));
}

export function overview() {
  const { health } = state;
  if (!health) return html`${heading("What needs attention", "")}${answered({ failure: !state.isReachable })}`;
  const hasFindings = health.views.some(({ view }) => view === "findings");
  const students = health.students ? counted(health.students, "student") : `Fewer than ${amount(health.min_count)} students`;
  return html`
    ${heading("What needs attention", `${students} in ${counted(health.courses, "course")}. DFW is a D, an F or a withdrawal. Similar students had the same mean grade until then.`)}
    ${when(!hasFindings, () => html`<p class="notice">This state keeps no findings. Add that view with <code>replay --view</code> to see what changed and what raises a risk.</p>`)}
    ${when(health.students && !health.graded_term, () => html`<p class="notice">Little can stand out yet: the records have no graded term whose place in time is known. <code>rulefeed inspect</code> shows how their terms and grades are read.</p>`)}
    ${when(hasFindings, () => findings("shift", `What changed in ${health.graded_term ?? "the last term"}`, "Courses that went much worse, or much better, than in their previous offerings."))}
    ${card("Bottlenecks", "The courses that lose the most students: those who had DFW in them, and never enrolled again.", courseList({ prefix: "courses.", rows: ROWS }))}
    ${when(hasFindings, () => html`
      ${findings("earlier", "Where a weak earlier result carries over", "A weak result in the first course raises the risk in the second, beyond what standing explains.")}
      ${findings("together", "Courses that go badly in the same term", "Students who take both at once do worse in the second than its other takers.")}
      ${when(health.attributes.length, () => findings("attribute", "Groups of students who do worse", "They do worse in one course than its other takers of the same standing."))}`)}`;
}
