// One course: how it goes term by term, what raises the risk in it, and what comes before and after it.
import { trend } from "./charts.js";
import { AGAINST_EXPECTED, FINDING, RULE, amount, courseLink, gauge, link, percent, ruleQuery, share } from "./format.js";
import { split, splitsOf } from "./history.js";
import { html } from "./lit-html.js";
import { answered, card, empty, figures, heading, pagedList, table, tag, when } from "./parts.js";
import { amend, ask, parameter, state } from "./store.js";

const FEEDERS = [
  { title: "Earlier course", cell: (rule) => courseLink(rule.antecedent[0]) },
  { title: "Share of this course", sort: "count", cell: (rule) => share(rule.count, rule.consequent_count) },
  { title: "Share of that course", sort: "confidence", cell: (rule) => share(rule.count, rule.antecedent_count) },
];
// Every rule here has the same antecedent, so its lift rises with its share of the later course.
const FOLLOWERS = [
  { title: "Later course", cell: (rule) => courseLink(rule.consequent[0]) },
  { title: "Share of this course", sort: "count", cell: (rule) => share(rule.count, rule.antecedent_count) },
  { title: "Share of that course", sort: "lift", cell: (rule) => share(rule.count, rule.consequent_count) },
];

const pointOf = (row) => ({ term: row.term, rate: row.dfw_rate, low: row.low, high: row.high, usual: row.graded && row.expected / row.graded });
const [DFW, ...EXPECTED] = AGAINST_EXPECTED;

/** A count that may not be shown still has a bound. */
const RESULTS = [
  { ...DFW, cell: (row) => (row.dfw == null && row.graded ? html`<small>under ${state.health?.min_count} of ${amount(row.graded)}</small>` : DFW.cell(row)) },
  { title: "Against expected", cell: (row) => gauge(pointOf(row)) },
  ...EXPECTED,
];
const TERMS = [{ title: "Term", cell: (row) => html`${row.term} ${when(row.under_way, () => tag(`under way: ${amount(row.students)} enrolled`))}` }, ...RESULTS];
const STANDINGS = [{ title: "Standing", cell: (row) => row.standing }, ...RESULTS];

/** One of the course's lists. `after` may add to it. */
function listed(name, part, { columns, sort, noun, none = "None.", after = () => "" }) {
  const list = pagedList({ prefix: `${part}.`, rows: 6, sort, noun });
  return answered(ask(part, "course", { name, part, ...list.query }), ({ [part]: { rules, matching } }) =>
    (matching ? html`${list.show(columns, rules, matching)}${after(rules)}` : empty(none)));
}

function byTerm({ terms }) {
  const graded = terms.filter((row) => row.graded || row.pooled_rate);
  const points = graded.map((row) => ({ ...pointOf(row), pooled: row.pooled_rate }));
  return card("Term by term", "The rate of DFW with its 95% interval, against the campus's rate for students of the same standing.", html`
    ${graded.length ? trend(points, { rate: "DFW", usual: "Expected" }) : empty("No term has enough results yet.")}
    ${when(terms.length, () => html`<details><summary>The figures</summary>${table(TERMS, terms.toReversed())}</details>`)}`);
}

const byStanding = ({ standings }) =>
  card("Risk by standing", "Its takers by their mean grade points in earlier terms. Expected is the whole campus's rate for them.",
    standings.length ? table(STANDINGS, standings) : empty("No standing has enough results yet."));

/** One finding at a time may be split by an attribute. */
function findings(name) {
  const button = (rule, by) => html`
    <button aria-pressed=${rule.id === parameter("split") && by === parameter("by")} @click=${() => amend({ split: rule.id, by })}>${by}</button>`;
  const splitting = { title: "Split by", cell: (rule) => splitsOf(rule.antecedent).map((by) => button(rule, by)) };
  const after = (rules) => rules.filter((rule) => rule.id === parameter("split"))
    .map((rule) => html`<div class="part">${split(ruleQuery(rule), parameter("by"))}</div>`);
  const none = "No factor stands out beyond the students' general standing. Risk by standing, above, shows who is most at risk.";
  const columns = state.health?.attributes.length ? [...FINDING, splitting] : FINDING;
  return card("What raises the risk", "Who does worse in it than takers of the same standing, and any term that went much worse or better than those before.",
    listed(name, "findings", { columns, sort: "excess", noun: "finding", none, after }));
}

function sections(course) {
  const { course: name } = course;
  const [paths, rules] = [{ sort: "count", noun: "course" }, { columns: RULE, sort: "confidence_low", noun: "rule" }];
  const keeps = (view) => state.health?.views.some((each) => each.view === view);
  return html`
    ${figures({
      Students: amount(course.students),
      "DFW at first attempt": share(course.dfw, course.graded),
      "Expected of its takers": course.expected == null ? "–" : percent(course.expected / course.graded),
      "DFW and never came back": amount(course.lost),
      "Still offered": course.offered ? "Yes" : "No",
    })}
    <div class="pair">${byTerm(course)}${byStanding(course)}</div>
    ${when(keeps("findings"), () => html`
      ${findings(name)}
      ${card("Where it raises the risk", "Courses that go worse after a weak result in this one, or in the same term as this one.",
        listed(name, "consequences", { columns: FINDING, sort: "excess", noun: "finding" }))}`)}
    <div class="pair">
      ${card("What leads to it", "The courses that its takers most often had in an earlier term.", listed(name, "leads_to", { ...paths, columns: FEEDERS }))}
      ${card("What follows it", "The courses that its takers most often go on to.", listed(name, "follows", { ...paths, columns: FOLLOWERS }))}
      ${when(keeps("outcomes") && !keeps("findings"), () => html`
        ${card("What raises the risk", "Earlier results after which more of its takers get DFW.", listed(name, "raises_risk", rules))}
        ${card("What lowers the risk", "Earlier results after which more of its takers get the best grades.", listed(name, "lowers_risk", rules))}`)}
    </div>`;
}

export function course() {
  const about = ask("course", "course", { name: parameter("name"), limit: 0 });
  const name = about.answer?.course ?? parameter("name");
  return html`
    ${heading(name || "A course", html`See ${link("all its rules", "rules", { q: name })} or ${link("its network", "network", { course: name })}.`)}
    ${answered(about, sections)}`;
}
