// One rule, term by term.
import { trend } from "./charts.js";
import { FIGURES, sentence } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, heading, table } from "./parts.js";
import { ask, state } from "./store.js";

export function rule() {
  return html`
    ${heading("A rule's history", "Its counts over all records up to the end of each term, whether or not it held then.")}
    ${answered(ask("history", "history", [...state.parameters]), ({ terms }) => html`
      ${card("", "", html`
        <p class="statement">${sentence(terms[0])}</p>
        ${trend(terms.map((row) => ({ term: row.term, rate: row.confidence, usual: row.base_rate })), { rate: "Confidence", usual: "Base rate" })}`)}
      ${card("", "", table([{ title: "Term", cell: (row) => row.term }, ...FIGURES], terms.toReversed()))}`)}`;
}
