// Numbers, courses and rules as people read them.
import { html } from "./lit-html.js";
import { addressOf } from "./store.js";

export const VIEWS = {
  findings: "Findings",
  outcomes: "Earlier and later results",
  next: "What is taken later",
  grades: "Results together",
  courses: "Courses together",
  ranges: "Ranges of results",
  fuzzy: "Fuzzy results",
};

export const amount = (count) => count?.toLocaleString("en", { maximumFractionDigits: 2 }) ?? "too few";
export const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** It has decimals where rounding would hide too much. */
export function percent(ratio) {
  const decimals = (ratio >= 0.1 && ratio <= 0.99) || ratio === 0 || ratio === 1 ? 0 : ratio >= 0.001 && ratio <= 0.999 ? 1 : 3;
  return `${(100 * ratio).toFixed(decimals)}%`;
}

/** A percentage, with the counts behind it. */
export const share = (part, whole) =>
  part == null || whole == null
    ? html`<small>too few to show</small>`
    : html`<b>${percent(part / whole)}</b> <small>${amount(part)} of ${amount(whole)}</small>`;

export const link = (text, page, parameters) => html`<a href=${addressOf(page, parameters)}>${text}</a>`;
export const courseLink = (name) => html`<a class="course" href=${addressOf("course", { name })}><bdi>${name}</bdi></a>`;
export const courseLinks = (names) => html`<p class="chips">${names.map(courseLink)}</p>`;

export const sentence = (rule) => rule.words.map((piece, place) => (place % 2 ? courseLink(piece) : piece));

/** The address spells the rule out, since an id means nothing once the rule has stopped holding. */
export const ruleQuery = (rule) =>
  [["view", rule.view], ...["antecedent", "consequent"].flatMap((side) => rule[side].map((item) => [side, item]))];

/** A shift is about one term, so its history is that of its course. */
export const historyOf = (rule) => (rule.kind === "shift" ? addressOf("course", { name: rule.course }) : addressOf("rule", ruleQuery(rule)));

export const historyLink = (rule) => html`<a class="quiet" href=${historyOf(rule)}>History</a>`;

export const FIGURES = [
  { title: "Confidence", sort: "confidence", cell: (rule) => share(rule.count, rule.antecedent_count) },
  { title: "Base rate", sort: "base_rate", cell: (rule) => share(rule.consequent_count, rule.total) },
  { title: "Lift", sort: "lift", cell: ({ lift }) => html`<b>${lift == null ? "–" : `${lift.toFixed(lift < 10 ? 2 : 1)}×`}</b>` },
];

export const RULE = [{ title: "Rule", cell: (rule) => html`${sentence(rule)} ${historyLink(rule)}` }, ...FIGURES];

/** A rule and its counts on one line. A finding's sentence has them already. */
export const citation = (rule) => (rule.kind
  ? sentence(rule)
  : html`${sentence(rule)}: ${share(rule.count, rule.antecedent_count)}<small>, base rate ${percent(rule.base_rate)}</small>`);

const signed = (count) => `${count < -0.5 ? "−" : "+"}${amount(Math.round(Math.abs(count)))}`;

export const interval = ({ low, high }) => `${percent(Math.max(low, 0))} to ${percent(Math.min(high, 1))}`;

/** A rate with its interval, and a tick at the rate to compare it with, on a scale from 0 to 100%. The verdict colours it. */
export function gauge({ rate, low, high, usual, verdict = low > usual ? "higher" : high < usual ? "lower" : "" }) {
  if (rate == null || usual == null) return "";
  const at = (ratio) => `${100 * Math.min(Math.max(ratio, 0), 1)}%`;
  const label = `${percent(rate)}, with a 95% interval from ${interval({ low, high })}, against ${percent(usual)}`;
  return html`
    <svg class="gauge" data-verdict=${verdict} role="img" aria-label=${label}>
      <title>${label}</title>
      <line class="scale" x2="100%" y1="50%" y2="50%"></line>
      <line class="usual" x1=${at(usual)} x2=${at(usual)} y2="100%"></line>
      <line class="interval" x1=${at(low)} x2=${at(high)} y1="50%" y2="50%"></line>
      <circle cx=${at(rate)} cy="50%" r="3.5"></circle>
    </svg>`;
}

function findingGauge({ count, antecedent_count: students, expected, excess_low, excess_high }) {
  const [rate, low, high, usual] = [count, expected + excess_low, expected + excess_high, expected].map((dfw) => dfw / students);
  return html`<b>${percent(rate)}</b> <small class="inline">against ${percent(usual)}</small>${gauge({ rate, low, high, usual })}`;
}

/** What it is compared with comes last, and is set lighter, so that the eye can run down a list. */
const findingSentence = ({ words, ...finding }) =>
  html`${sentence({ words: words.slice(0, -1) })}<span class="soft">${words.at(-1)}</span> ${historyLink(finding)}`;

export const FINDING = [
  { title: "Finding", cell: findingSentence },
  { title: "DFW", sort: "confidence", cell: findingGauge },
  { title: "Excess", sort: "excess", cell: (finding) => html`<b>${signed(finding.excess)}</b>` },
];

/** For a course, an offering or a standing. */
export const AGAINST_EXPECTED = [
  { title: "DFW", sort: "dfw_rate", cell: (row) => share(row.dfw, row.graded) },
  { title: "Expected", sort: "expected_rate", cell: (row) => (row.expected == null ? "–" : percent(row.expected / row.graded)) },
  { title: "Excess", sort: "excess", cell: (row) => (row.excess == null ? "–" : signed(row.excess)) },
];
