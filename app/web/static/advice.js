// Advice for a typed transcript. It is sent in a request's body and kept for this tab alone, never in the address.
import { citation, courseLink, percent } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, empty, heading, tag, when } from "./parts.js";
import { ask, remember, remembered } from "./store.js";

const BLANK = { taken: "", planned: "", isSent: false };

function suggestion(row) {
  const cited = (title, rules) => html`<dt>${title}</dt><dd>${rules.map((rule) => html`<p>${citation(rule)}</p>`)}</dd>`;
  const usual = row.base_risk == null ? "" : ` Of all who take it, ${percent(row.base_risk)} get DFW.`;
  const title = html`${row.rank}. ${courseLink(row.course)}
    ${when(row.risk != null, () => tag(`▲ ${percent(row.risk)} risk of DFW`, "removed"))}
    ${when(row.retake, () => tag("retake"))}
    ${when(row.ready === false, () => tag("usually follows a course not yet taken"))}`;
  return card(title, "", html`
    <dl class="reasons">
      ${when(row.rules.length, () => cited("Why", row.rules))}
      ${row.risks.length ? cited("Risk", row.risks) : html`<dt>Risk</dt><dd>No evidence for this transcript.${usual}</dd>`}
    </dl>`);
}

const advised = (answer) => html`
  ${when(answer.unknown.length, () => html`<p class="notice">No evidence: the records have no ${answer.unknown.join(", ")}.</p>`)}
  <p class="notice">${answer.caveat}</p>${answer.courses.map(suggestion)}`;

export function advice() {
  const typed = remembered("transcript") ?? BLANK;
  const change = (changes) => remember("transcript", { ...typed, isSent: false, ...changes });
  const submit = (event) => {
    event.preventDefault();
    change({ isSent: true });
  };
  const body = JSON.stringify({ taken: typed.taken, planned: typed.planned.trim() || undefined });
  return html`
    ${heading("Advice", "Courses to consider next and the risks in them. What is typed stays in this tab, and the server keeps none of it.")}
    <form class="card controls" @submit=${submit}>
      <label class="wide"><span>Courses taken, with grades where known</span>
        <textarea name="taken" placeholder="MATH101=B, MATH111=DFW, BIOL101" autocomplete="off" spellcheck="false"
          .value=${typed.taken} @input=${({ target }) => change({ taken: target.value })}></textarea></label>
      <label class="wide"><span>Planned courses, for their risks alone (optional)</span>
        <textarea name="planned" placeholder="MATH102, BIOL102" autocomplete="off" spellcheck="false"
          .value=${typed.planned} @input=${({ target }) => change({ planned: target.value })}></textarea></label>
      <button class="primary">Advise</button>
      <button type="button" @click=${() => change(BLANK)}>Clear</button>
    </form>
    ${typed.isSent
      ? answered(ask("advice", "advice", {}, { body }), advised)
      : card("", "", empty("Type or paste a transcript, and press Advise."))}`;
}
