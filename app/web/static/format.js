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
export const historyOf = (rule) =>
  addressOf("rule", [["view", rule.view], ...["antecedent", "consequent"].flatMap((side) => rule[side].map((item) => [side, item]))]);

export const historyLink = (rule) => html`<a class="quiet" href=${historyOf(rule)}>History</a>`;

export const FIGURES = [
  { title: "Confidence", sort: "confidence", cell: (rule) => share(rule.count, rule.antecedent_count) },
  { title: "Base rate", sort: "base_rate", cell: (rule) => share(rule.consequent_count, rule.total) },
  { title: "Lift", sort: "lift", cell: ({ lift }) => html`<b>${lift == null ? "–" : `${lift.toFixed(lift < 10 ? 2 : 1)}×`}</b>` },
];

export const RULE = [{ title: "Rule", cell: (rule) => html`${sentence(rule)} ${historyLink(rule)}` }, ...FIGURES];

/** A rule and its counts on one line. */
export const citation = (rule) =>
  html`${sentence(rule)}: ${share(rule.count, rule.antecedent_count)}<small>, base rate ${percent(rule.base_rate)}</small>`;
