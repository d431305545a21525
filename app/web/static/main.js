// The frame around every page: the way to the others, whether the feed is live, and the offer of newer rows.
import { advice } from "./advice.js";
import { course } from "./course.js";
import { courses } from "./courses.js";
import { follow } from "./feed.js";
import { rule } from "./history.js";
import { html, nothing, render } from "./lit-html.js";
import { live } from "./live.js";
import { network } from "./network.js";
import { overview } from "./overview.js";
import { when } from "./parts.js";
import { rules } from "./rules.js";
import { hasNewer, showNewer, start, state, update } from "./store.js";

const PAGES = new Map(Object.entries({ overview, courses, course, rules, rule, network, advice, live }));
const TABS = { overview: "Overview", courses: "Courses", rules: "Rules", network: "Network", advice: "Advice", live: "Live" };
const [header, main, offer] = ["header", "main", "#offer"].map((selector) => document.querySelector(selector));

/** Only the first word is announced, since the batch may change many times a second. */
function status() {
  const { health, isReachable } = state;
  const [kind, word] = !isReachable ? ["unwell", "No answer from the server"]
    : health?.trouble ? ["unwell", "Out of date"]
    : health ? ["well", "Live"]
    : ["", "Connecting"];
  const place = health ? [health.latest_term, health.shown_batch ? `batch ${health.shown_batch}` : "no batch yet"] : [];
  return html`<p id="status" class=${kind}><span role="status">${word}</span>${place.filter(Boolean).map((part) => ` · ${part}`)}</p>`;
}

const suspensions = () => state.health?.views.filter((each) => each.suspended).map(({ view, suspended }) => html`
  <p class="problem">The view ${view} is suspended, so its rules are missing here. ${suspended}</p>`);

function follows(isFollowing) {
  update({ isFollowing });
  if (isFollowing) showNewer();
}

/** It floats over the page, so that nothing moves when it comes. */
function offered() {
  if (!state.isReachable) return html`<p class="unwell">The server is not answering, so this may be out of date. Trying again…</p>`;
  if (state.health?.trouble) return html`<p class="unwell">${state.health.trouble}</p>`;
  if (state.isFollowing) return html`<p>Rows move as batches arrive. <button @click=${() => follows(false)}>Hold still</button></p>`;
  return when(hasNewer(), () => html`
    <p>New records have changed this page.
      <button class="primary" @click=${showNewer}>Show the new</button>
      <button @click=${() => follows(true)}>Keep up to date</button>
    </p>`);
}

function draw() {
  const name = PAGES.has(state.page) ? state.page : "overview";
  render(html`
    <a class="brand" href="#overview"><img src="static/icon.svg" alt="">rulefeed</a>
    <nav aria-label="Pages">${Object.entries(TABS).map(([page, title]) => html`
      <a href="#${page}" aria-current=${page.startsWith(name) ? "page" : nothing}>${title}</a>`)}
    </nav>
    ${status()}`, header);
  render(html`${suspensions()}${PAGES.get(name)()}`, main);
  render(offered(), offer);
  document.title = `${main.querySelector("h1").textContent} · rulefeed`;
}

addEventListener("hashchange", () => main.focus({ preventScroll: true }));
start(draw);
follow();
