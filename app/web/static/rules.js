// The list of rules, with its filters, its exports and its plot.
import { scatter } from "./charts.js";
import { FINDING, RULE, VIEWS, amount, counted, historyOf } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, checkbox, choice, controls, courseField, empty, heading, pagedList, problem, textField, when } from "./parts.js";
import { ask, parameter, queryOf, state } from "./store.js";

const SORTS = {
  excess: "Excess, then lift",
  lift: "Lift",
  confidence_low: "Surest confidence",
  confidence: "Confidence",
  base_rate: "Base rate",
  leverage: "Leverage",
  count: "Students",
};
const FILTERS = ["q", "view", "kind", "risks_of", "min_lift", "min_count", "risks"];
const KINDS = { "": "All", earlier: "Earlier result", together: "Same term", attribute: "Attribute", shift: "Shift in a term" };
const EXPORTS = { csv: "CSV", xlsx: "Excel", json: "JSON" };

/** `80`, `80%` and `0.8` all give 0.8, and what is no share gives NaN. */
function shareOf(text) {
  const number = Number(text.replace("%", "").replace(",", "."));
  const ratio = number >= 1 || text.includes("%") ? number / 100 : number;
  return ratio >= 0 && ratio <= 1 ? ratio : NaN;
}

/** Where a state has findings, they are what a search for risks gives. */
function areFindings() {
  const isForRisks = parameter("risks") || parameter("risks_of");
  return parameter("view") ? parameter("view") === "findings" : isForRisks && state.health?.views.some(({ view }) => view === "findings");
}

function plot({ matching, points }) {
  const shown = points.id.length < matching ? `${amount(points.id.length)} points for ` : "";
  const open = (row) => {
    location.hash = historyOf({ view: points.view[row], antecedent: points.antecedent[row], consequent: points.consequent[row] });
  };
  return card("Support and confidence", `${shown}${counted(matching, "rule")}. Larger and darker is more lift.`, scatter(points, open));
}

function found(filters) {
  const list = pagedList({ rows: 25, sort: "excess", noun: areFindings() ? "finding" : "rule" });
  const listed = ask("rules", "rules", { ...filters, ...list.query });
  const plotted = !areFindings() && ask("plot", "plot", filters).answer;
  const exports = html`Export all: ${Object.entries(EXPORTS).map(([format, name]) => html`
    <a href="api/rules.${format}?${queryOf({ ...filters, sort: list.query.sort })}">${name}</a>`)}`;
  const nothing = state.health?.views.some((view) => view.rules)
    ? "No rule matches. Try a shorter search, or fewer filters."
    : "No rules yet. They will appear here as records arrive.";
  return html`
    <div class="split">
      ${card("", "", answered(listed, ({ rules, matching }) => (matching ? list.show(areFindings() ? FINDING : RULE, rules, matching, exports) : empty(nothing))))}
      ${when(plotted?.matching, () => plot(plotted))}
    </div>`;
}

export function rules() {
  const views = state.health?.views.map(({ view }) => [view, VIEWS[view] ?? view]) ?? [];
  const min_confidence = shareOf(parameter("min_confidence"));
  const short = { hint: "any", kind: "short" };
  return html`
    ${heading("Rules", "What goes with what in the records, kept exact as they change.")}
    ${controls(
      textField("Search", "q", { hint: "A course, or MATH101=DFW" }),
      choice("Kind", "view", { "": "All kinds", ...Object.fromEntries(views) }),
      choice("Sort by", "sort", SORTS, "excess"),
      when(parameter("view") === "findings", () => choice("Factor", "kind", KINDS)),
      courseField("Risks of course", "risks_of"),
      textField("Min. confidence, %", "min_confidence", short),
      textField("Min. lift", "min_lift", short),
      textField("Min. students", "min_count", short),
      checkbox("Risks only", "risks"))}
    ${Number.isNaN(min_confidence)
      ? card("", "", problem("Min. confidence is a percentage from 0 to 100, such as 80."))
      : found({ ...Object.fromEntries(FILTERS.map((name) => [name, parameter(name).trim()])), min_confidence: min_confidence || "" })}`;
}
