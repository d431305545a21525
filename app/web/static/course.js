// One course.
import { RULE, amount, courseLink, link, share } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, empty, figures, heading, pagedList } from "./parts.js";
import { ask, parameter } from "./store.js";

const FEEDERS = [
  { title: "Earlier course", cell: (rule) => courseLink(rule.antecedent[0]) },
  { title: "Takers who had it", sort: "count", cell: (rule) => share(rule.count, rule.consequent_count) },
  { title: "Its students who came", sort: "confidence", cell: (rule) => share(rule.count, rule.antecedent_count) },
];
const FOLLOWERS = [
  { title: "Later course", cell: (rule) => courseLink(rule.consequent[0]) },
  { title: "Takers who went on to it", sort: "count", cell: (rule) => share(rule.count, rule.antecedent_count) },
  { title: "Its students from here", cell: (rule) => share(rule.count, rule.consequent_count) },
];
const LISTS = {
  leads_to: { title: "What leads to it", note: "The courses that most of its takers had in an earlier term.", columns: FEEDERS, sort: "count", noun: "course" },
  follows: { title: "What follows it", note: "The courses that most of its takers go on to.", columns: FOLLOWERS, sort: "count", noun: "course" },
  raises_risk: { title: "What raises the risk", note: "Earlier results after which more of its takers get DFW." },
  lowers_risk: { title: "What lowers the risk", note: "Earlier results after which more of its takers pass." },
};

function listed(name, part, { title, note, columns = RULE, sort = "confidence_low", noun = "rule" }) {
  const list = pagedList({ prefix: `${part}.`, rows: 6, sort, noun });
  return card(title, note, answered(ask(part, "course", { name, part, ...list.query }), ({ [part]: { rules, matching } }) =>
    (matching ? list.show(columns, rules, matching) : empty("None."))));
}

export function course() {
  const about = ask("course", "course", { name: parameter("name"), limit: 0 });
  const name = about.answer?.course ?? parameter("name");
  return html`
    ${heading(name, html`See ${link("all its rules", "rules", { q: name })} or ${link("its network", "network", { course: name })}.`)}
    ${answered(about, (course) => html`
      ${figures({
        Students: amount(course.students),
        "DFW at first attempt": share(course.dfw, course.graded),
        "Still offered": course.offered ? "Yes" : "No",
      })}
      <div class="pair">${Object.entries(LISTS).map(([part, list]) => listed(name, part, list))}</div>`)}`;
}
