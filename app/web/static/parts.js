// The parts that pages are made of. lit-html only ever makes a value into text or an attribute, never into markup.
import { amount, counted } from "./format.js";
import { html, nothing } from "./lit-html.js";
import { amend, ask, parameter } from "./store.js";

export const heading = (title, lead) => html`<h1>${title}</h1><p class="lead">${lead}</p>`;
export const empty = (text) => html`<p class="empty">${text}</p>`;
export const problem = (text) => html`<p class="problem" role="alert">${text}</p>`;
export const tag = (text, kind = "") => html`<span class="tag ${kind}">${text}</span>`;
export const when = (condition, template) => (condition ? template() : nothing);

export const card = (title, note, body) => html`
  <section class="card">
    ${when(title, () => html`<h2>${title}</h2>`)}${when(note, () => html`<p class="note">${note}</p>`)}${body}
  </section>`;

export const figures = (entries) => html`
  <dl class="figures">${Object.entries(entries).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;

/** A request's answer as `show` gives it; or in its place, why there is none. */
export function answered({ answer, refusal, failure, isLoading }, show) {
  if (refusal) return problem(refusal.message);
  if (answer === undefined) return empty(failure ? "The server could not answer. This will fill in when it does." : "Loading…");
  return html`<div aria-busy=${isLoading}>${show(answer)}</div>`;
}

// Controls. Each shows one parameter of the address, and a change goes back to the first page of the list.

const change = (name, value) => amend({ [name]: value, offset: "", ...(name === "view" && { kind: "", sort: "" }) });
const labelled = (label, control, kind) => html`<label class=${kind}><span>${label}</span>${control}</label>`;

export const controls = (...fields) => html`
  <form class="card controls" role="search" @submit=${(event) => event.preventDefault()}>${fields}</form>`;

export const textField = (label, name, { hint = "", kind = "wide", list = nothing } = {}) => labelled(label, html`
  <input name=${name} placeholder=${hint} list=${list} inputmode=${kind === "short" ? "decimal" : "search"} autocomplete="off"
    .value=${parameter(name)} @input=${({ target }) => change(name, target.value)}>`, kind);

export const choice = (label, name, options, usual = "") => labelled(label, html`
  <select name=${name} @change=${({ target }) => change(name, target.value)}>
    ${Object.entries(options).map(([value, text]) => html`
      <option value=${value} .selected=${value === parameter(name, usual)}>${text}</option>`)}
  </select>`, "");

export const checkbox = (label, name) => labelled(label, html`
  <input name=${name} type="checkbox" .checked=${Boolean(parameter(name))}
    @change=${({ target }) => change(name, target.checked && "1")}>`, "check");

/** A field for a course's name, which offers the courses that match what has been typed so far. */
export function courseField(label, name) {
  const q = parameter(name);
  const offered = (q && ask(`names for ${name}`, "courses", { q, limit: 12 }, { mayMove: () => true }).answer?.courses) || [];
  return html`${textField(label, name, { hint: "A course", kind: "medium", list: `${name}-names` })}
    <datalist id="${name}-names">${offered.map((row) => html`<option value=${row.course}></option>`)}</datalist>`;
}

const LONG_LIST = 12; // rows, past which the way on is repeated at the end

// Tables. A column has a `title`, a `cell` that shows a row, and perhaps the field to `sort` by.

/** On a narrow screen each cell shows its column's title. */
export const table = (columns, rows, head = ({ title }) => html`<th scope="col">${title}</th>`) => html`
  <table>
    <thead><tr>${columns.map((column) => head(column))}</tr></thead>
    <tbody>${rows.map((row) => html`
      <tr>${columns.map(({ title, cell }) => html`<td data-label=${title}>${cell(row)}</td>`)}</tr>`)}
    </tbody>
  </table>`;

/**
 * A long list, which the server sorts and cuts into pages. Its order and its page are kept in the address, after a
 * `prefix` where a page has several lists. `query` is for the request, and `show` draws the rows that came.
 */
export function pagedList({ prefix = "", rows: limit, sort: usualSort = "", noun }) {
  const [offset, sort, reverse] = [Number(parameter(`${prefix}offset`)) || 0, parameter(`${prefix}sort`, usualSort), parameter(`${prefix}reverse`)];
  const turnTo = (row) => amend({ [`${prefix}offset`]: row || "" });

  function head(column) {
    if (!column.sort) return html`<th scope="col">${column.title}</th>`;
    const isSorted = column.sort === sort;
    const isAscending = Boolean(reverse) !== (sort === "course"); // Names run from A, and figures from the largest.
    const sortBy = () => amend({ [`${prefix}sort`]: column.sort, [`${prefix}reverse`]: isSorted && !reverse && "1", [`${prefix}offset`]: "" });
    return html`
      <th scope="col" aria-sort=${isSorted ? (isAscending ? "ascending" : "descending") : nothing}>
        <button @click=${sortBy}>${column.title}</button>
      </th>`;
  }

  /** A button at the end of the list keeps the keyboard's focus, which `disabled` would drop. */
  function pager(matching) {
    const turn = (text, isPossible, row) => html`
      <button aria-disabled=${!isPossible} @click=${() => isPossible && turnTo(row)}>${text}</button>`;
    if (matching <= limit && !offset) return html`<b>${counted(matching, noun)}</b>`;
    const last = Math.floor((matching - 1) / limit) * limit;
    return html`
      <b>${offset < matching ? `${amount(offset + 1)}–${amount(Math.min(offset + limit, matching))}` : "None"} of ${counted(matching, noun)}</b>
      ${turn("Previous", offset > 0, Math.max(Math.min(offset - limit, last), 0))}
      ${turn("Next", offset + limit < matching, offset + limit)}`;
  }

  function onward(matching) {
    const next = offset + limit;
    const turn = ({ target }) => {
      const section = target.closest("section");
      section.scrollIntoView();
      section.querySelector("button").focus();
      turnTo(next);
    };
    return when(limit > LONG_LIST && next < matching, () => html`
      <button class="onward" @click=${turn}>Go on to ${amount(next + 1)}–${amount(Math.min(next + limit, matching))}</button>`);
  }

  return {
    query: { sort, reverse, offset, limit },
    show: (columns, rows, matching, end = nothing) => html`
      <div class="bar">${pager(matching)}<span class="end">${end}</span></div>${table(columns, rows, head)}${onward(matching)}`,
  };
}
