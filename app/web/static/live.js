// The engine's health, and the changes as they come.
import { VIEWS, amount, citation, historyLink, percent } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, empty, figures, heading, table, tag, when } from "./parts.js";
import { ask, state } from "./store.js";

const SIGNS = { added: "+", changed: "~", removed: "−" };
const SETTINGS = [
  { title: "Kind", cell: (row) => VIEWS[row.view] ?? row.view },
  { title: "Rules", cell: (row) => amount(row.rules) },
  { title: "Min. confidence", cell: (row) => (row.min_confidence ? percent(row.min_confidence) : "any") },
  { title: "Max. length", cell: (row) => row.max_length || "any" },
];

function ago(time) {
  const seconds = Math.max(Date.now() / 1000 - time, 0);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${amount(Math.floor(seconds / size))} ${unit} ago`;
}

const change = (delta) => html`
  <li>
    ${tag(`${SIGNS[delta.op]} ${delta.op}`, delta.op)}
    <span>${citation(delta)}${when(delta.reason, () => html`<small> when last sent; now fails on ${delta.reason}</small>`)} ${historyLink(delta)}</span>
  </li>`;

function changes(batch) {
  const sizes = Object.keys(SIGNS).map((op) => `${amount(batch[op])} ${op}`).join(", ");
  const more = batch.added + batch.changed + batch.removed > batch.deltas.length ? " The strongest:" : "";
  return card(`Batch ${batch.id}`, `${sizes}.${more}`, html`<ul class="rows changes">${batch.deltas.map(change)}</ul>`);
}

const engine = ({ last_batch: last, lag, students, min_count }) => figures({
  "Last batch": last ? ago(last.time) : "None yet",
  "Its changes": last ? amount(last.deltas) : "–",
  "Its duration": last ? `${amount(Math.ceil(1000 * last.seconds))} ms` : "–",
  Lag: lag == null ? "–" : lag ? `${amount(lag)} waiting` : "Caught up",
  Rescans: last ? amount(last.rescans) : "–",
  Students: students == null ? `Under ${amount(min_count)}` : amount(students),
});

/** New batches push the others down, which they may only while nobody is pointing at them or has scrolled to them. */
const isUnread = () => !scrollY && !document.querySelector("#batches:is(:hover, :focus-within)");

export function live() {
  const recent = ask("changes", "changes", {}, { mayMove: isUnread });
  return html`
    ${heading("Live", "The engine's health, and the latest batches that changed a rule.")}
    ${when(state.health, () => engine(state.health))}
    <div class="split">
      <div id="batches">${answered(recent, ({ batches }) =>
        (batches.length ? batches.map(changes) : card("", "", empty("No changes yet. They will appear here as they happen."))))}</div>
      ${when(state.health, () => card("What is mined", "", table(SETTINGS, state.health.views)))}
    </div>`;
}
