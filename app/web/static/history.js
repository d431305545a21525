// One rule or finding: term by term, and split by an attribute.
import { trend } from "./charts.js";
import { FIGURES, gauge, interval, percent, sentence } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, choice, controls, empty, heading, table, tag, when } from "./parts.js";
import { ask, parameter, state } from "./store.js";

const NAMING = ["id", "view", "antecedent", "consequent"];

/** A finding is compared with what was expected, and any other rule with its base rate. */
function pointOf(row) {
  const usual = row.kind ? (row.expected == null ? null : row.expected / row.antecedent_count) : row.base_rate;
  return { term: row.term, rate: row.confidence, low: row.confidence_low, high: row.confidence_high, usual, verdict: row.verdict, marked: row.held };
}

const namesOf = (row) => (row.kind ? { rate: "DFW", usual: "Expected" } : { rate: "Confidence", usual: "Base rate" });

function columnsOf(rule) {
  const [confidence, ...others] = FIGURES;
  const expected = { title: "Expected", cell: (row) => (pointOf(row).usual == null ? "–" : percent(pointOf(row).usual)) };
  return [
    { ...confidence, title: namesOf(rule).rate },
    { title: "95% interval", cell: (row) => when(row.confidence_high, () => html`${gauge(pointOf(row))}<small>${interval(pointOf(row))}</small>`) },
    ...(rule.kind ? [expected] : others),
    { title: rule.kind ? "Against similar students" : "Against the others", cell: (row) => row.verdict },
  ];
}

/** The runs of terms at whose end the rule held. */
function held(terms) {
  const firsts = terms.filter((row, place) => row.held && !terms[place - 1]?.held);
  const lasts = terms.filter((row, place) => row.held && !terms[place + 1]?.held);
  const runs = firsts.map(({ term }, run) =>
    (lasts[run] === terms.at(-1) ? `since ${term}` : lasts[run].term === term ? `in ${term}` : `from ${term} to ${lasts[run].term}`));
  if (!runs.length) return "It has not held at the end of any term.";
  return `It ${terms.at(-1).held ? "has held" : "held"} ${new Intl.ListFormat("en").format(runs)}${terms.at(-1).held ? "" : ", and no longer does"}.`;
}

/** The state's attributes, but for any that the rule is about, since all its students have one value of that. */
export const splitsOf = (antecedent) =>
  (state.health?.attributes ?? []).filter((name) => !antecedent.some((item) => item.startsWith(`${name}=`)));

export function split(rule, by) {
  return answered(ask("split", "history", [...rule, ["by", by]]), ({ words, values }) => html`
    <p class="note">${sentence({ words })}, by ${by}:</p>
    ${values.length ? table([{ title: by, cell: (row) => row.value ?? "The rest" }, ...columnsOf(values[0])], values) : empty("No value has enough students.")}`);
}

function byTerm({ words, terms: all }) {
  const terms = all.slice(Math.max(all.findIndex((row) => row.antecedent_count), 0));
  if (!terms.length) return card("", "", empty("No term has enough students."));
  const term = { title: "Term", cell: (row) => html`${row.term} ${when(row.held, () => tag("held", "changed"))}` };
  return html`
    ${card("", "", html`
      <p class="statement">${sentence({ words })}</p>
      <p class="note" id="held">${held(terms)}</p>
      ${trend(terms.map(pointOf), { ...namesOf(terms[0]), marked: "It held" })}`)}
    ${card("", "", table([term, ...columnsOf(terms[0])], terms.toReversed()))}`;
}

export function rule() {
  const named = [...state.parameters].filter(([name]) => NAMING.includes(name));
  const attributes = splitsOf(state.parameters.getAll("antecedent"));
  return html`
    ${heading("History", "A rule term by term. It held in a term if it passed every test on the records up to then.")}
    ${controls(
      choice("Count", "per_term", { "": "All students so far", 1: "Each term's takers alone" }),
      when(attributes.length, () => choice("Split by", "by", Object.fromEntries([["", "Nothing"], ...attributes.map((each) => [each, each])]))))}
    ${when(parameter("by"), () => card("", "", split(named, parameter("by"))))}
    ${answered(ask("history", "history", [...named, ["per_term", parameter("per_term")]]), byTerm)}`;
}
