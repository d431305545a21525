// The co-enrolment network. The server draws it, as it does for `rulefeed network`.
import { amount, counted, courseLink, courseLinks, link, percent } from "./format.js";
import { html } from "./lit-html.js";
import { answered, card, choice, controls, courseField, empty, heading, pagedList, tag, when } from "./parts.js";
import { addressOf, ask, parameter, queryOf } from "./store.js";

const CHIPS = 6; // courses named for each cluster in the list
const LINKS = [
  { title: "Courses", cell: (row) => html`${courseLink(row.source)} and ${courseLink(row.target)} ${tag(row.strength)}` },
  { title: "Took both", sort: "count", cell: (row) => amount(row.count) },
  { title: "Of those who took either", sort: "weight", cell: (row) => percent(row.weight) },
];

const isNarrow = () => innerWidth < 640;
const usualTop = () => (isNarrow() ? "30" : "70");
let parsed = {};

/** The dots are for the pointer alone. The keyboard reaches the same courses through the search and the lists. */
function picture(text) {
  if (parsed.text !== text) parsed = { text, svg: new DOMParser().parseFromString(text, "image/svg+xml").documentElement };
  const open = ({ target }) => {
    const course = target.closest("[data-course]")?.dataset.course;
    if (course) location.hash = course === parameter("course") ? addressOf("course", { name: course }) : addressOf("network", { course });
  };
  return html`<figure @click=${open}>${parsed.svg}</figure>`;
}

function drawing(narrowing, strengths) {
  const drawn = { ...narrowing, top: parameter("top", usualTop()), width: isNarrow() ? 420 : "" };
  return card("", "", html`
    <div class="bar">
      <b>Links: ${Object.entries(strengths).map(([name, count]) => `${amount(count)} ${name}`).join(", ")}</b>
      <span class="end">Export:
        <a href="api/network.svg?${queryOf({ ...drawn, width: "" })}" download="network.svg">SVG</a>
        <a href="api/network.graphml?${queryOf(narrowing)}">GraphML</a>
      </span>
    </div>
    ${answered(ask("picture", "network.svg", drawn), picture)}`);
}

function cluster(row, _, rows) {
  const named = rows.length > 1 ? row.courses.slice(0, CHIPS) : row.courses;
  return html`
    <li>
      ${link(html`<b>Cluster ${row.cluster}</b>`, "network", { cluster: row.cluster })}
      <small>${counted(row.courses.length, "course")}, with about ${counted(row.count, "student")} on each link</small>
      ${courseLinks(named)}
    </li>`;
}

export function network() {
  const narrowing = { strength: parameter("strength"), course: parameter("course").trim(), cluster: parameter("cluster") };
  const list = pagedList({ rows: 12, sort: "weight", noun: "link" });
  const graph = ask("network", "network", { ...narrowing, ...list.query });
  const course = graph.answer?.course;
  const focus = course ? html`${courseLink(course)} and its neighbours` : narrowing.cluster && `cluster ${narrowing.cluster}`;
  const lead = focus
    ? html`Only ${focus}. ${link("Show all", "network")}`
    : "Courses are linked when they share students. Of those who took either course, the more who took both, the stronger the link.";
  return html`
    ${heading("Network", lead)}
    ${controls(
      courseField("Find a course", "course"),
      choice("Links", "strength", { "": "All", medium: "Medium and strong", strong: "Strong only" }),
      choice("Courses drawn", "top", { 30: "30", 70: "70", 150: "150", 300: "300" }, usualTop()))}
    ${answered(graph, ({ strengths, links, matching, clusters, isolated }) => html`
      ${matching ? drawing(narrowing, strengths) : card("", "", empty(course ? `${course} has no such link.` : "No courses share enough students."))}
      <div class="pair">
        ${card(course ? "Its clusters" : "Clusters", "Courses that are linked more to each other than to the rest. They may overlap.",
          clusters.length ? html`<ul class="rows">${clusters.map(cluster)}</ul>` : empty("None."))}
        <div>
          ${card("Strongest links", course && `Those of ${course} come first.`, matching ? list.show(LINKS, links, matching) : empty("None."))}
          ${card("Isolated courses", `${counted(isolated.length, "course")} in the whole network with no link, not even a weak one.`,
            when(isolated.length, () => html`<details><summary>Name them</summary>${courseLinks(isolated.map((row) => row.course))}</details>`))}
        </div>
      </div>`)}`;
}
