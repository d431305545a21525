// Advice for a typed transcript. It is sent in a request's body and kept for this tab alone, never in the address.
import { courseLink, percent, sentence } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, empty, heading, tag, when } from "./parts.js";
import { ask, remember, remembered } from "./store.js";

const BLANK = { taken: "", planned: "", isSent: false };

const typed = () => remembered("transcript") ?? BLANK;

/** Advice goes as soon as what it was given for is edited. */
const change = (changes) => remember("transcript", { ...typed(), isSent: false, ...changes });

/** It is all that is printed of the transcript, since a text box would cut it short. */
const understood = (entries) => when(entries.length, () => card("Understood", "", html`
  <ul class="understood">${entries.map(({ course, grade, term }) => html`
    <li><bdi>${course}</bdi> ${grade ? html`<b>${grade}</b>` : html`<small>no grade</small>`} ${when(term, () => html`<small>${term}</small>`)}</li>`)}
  </ul>`));

/** Put a course in the place of some text, where that is not just a part of a longer name. */
function correct(text, course) {
  const literal = text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  change({ taken: typed().taken.replace(new RegExp(`(?<![\\p{L}\\d])${literal}(?![\\p{L}\\d])`, "u"), () => course), isSent: true });
}

const unread = ({ problems, understood: entries }) => html`
  <div class="problem" role="alert">
    <p><b>No advice was given, since some of the transcript was not understood.</b></p>
    ${problems.map(({ text, message, suggestions }) => html`
      <p>${message}${suggestions.map((course) => html`<button @click=${() => correct(text, course)}>Use ${course}</button>`)}</p>`)}
  </div>
  ${understood(entries)}`;

/** The first of a course's reasons are its findings, which are given with links. */
function suggestion(row, unknown) {
  const reasons = [...row.risks.map(sentence), ...row.reasons.slice(row.risks.length)];
  const part = (title, lines, kind = "") =>
    when(lines.length, () => html`<dt>${title}</dt><dd class=${kind}>${lines.map((line) => html`<p>${line}</p>`)}</dd>`);
  const title = html`${row.rank}. ${unknown.includes(row.course) ? row.course : courseLink(row.course)}
    ${tag(`${percent(row.risk)} risk of DFW`, row.risk > 1.5 * (row.base_risk ?? 1) ? "removed" : "")}
    ${when(row.retake, () => tag("retake"))}
    ${when(row.ready === false, () => tag("usually follows a course not yet taken", "changed"))}`;
  return card(title, "", html`
    <dl class="reasons">${part("Note", row.flags, "flag")}${part("Why", row.rules.slice(0, 1).map(sentence))}${part("Risk", reasons)}</dl>`);
}

const advised = (answer) => html`
  ${understood(answer.understood)}
  ${answer.courses.length
    ? html`${answer.courses.map((row) => suggestion(row, answer.unknown))}<p class="notice">${answer.caveat}</p>`
    : card("", "", empty("Nothing that is offered and not yet taken usually comes next. Name planned courses to see their risks."))}`;

function outcome({ taken, planned, isSent }) {
  if (!isSent) return card("", "", empty("Type or paste a transcript, and press Advise."));
  const request = ask("advice", "advice", {}, { body: JSON.stringify({ taken, planned: planned.trim() || undefined }) });
  if (request.isLoading) return answered({});
  return request.refusal?.details.problems ? unread(request.refusal.details) : answered(request, advised);
}

export function advice() {
  const box = (label, name, hint) => html`
    <label class="wide"><span>${label}</span>
      <textarea name=${name} placeholder=${hint} autocomplete="off" spellcheck="false"
        .value=${typed()[name]} @input=${({ target }) => change({ [name]: target.value })}></textarea>
    </label>`;
  const submit = (event) => {
    event.preventDefault();
    change({ isSent: true });
  };
  return html`
    ${heading("Advice", "Courses to take next, and the risk in each. What is typed stays in this tab, and the server keeps none of it.")}
    <form class="card controls" @submit=${submit}>
      ${box("Courses taken, with grades where known", "taken", "MATH101 B+, BIOL101 F\nor paste lines, or a spreadsheet's columns")}
      ${box("Planned courses, for their risks alone (optional)", "planned", "MATH102, BIOL102")}
      <button class="primary">Advise</button>
      <button type="button" @click=${() => change(BLANK)}>Clear</button>
      <button type="button" @click=${() => print()}>Print</button>
    </form>
    ${outcome(typed())}`;
}
