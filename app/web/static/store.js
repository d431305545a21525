// The one place for the page's state, its requests and its errors.
//
// A page is a function from this state to a template. It calls `ask` for each answer that it needs, and the whole
// page is drawn again whenever anything here changes. lit-html then touches only what differs.

const PATIENCE_MS = 120_000; // A slow answer is worth waiting for as long as the feed shows that the server is alive.
const RETRY_MS = 500;
const SLOW_MS = 500; // An answer that took longer is refreshed only after a rest, so that one reader cannot keep the server busy.
const ROW_NAMES = new Set(["", "id", "course", "source", "target"]); // the fields that tell one row from another

export const state = {
  page: "", // The address is #page?parameters, and holds all that decides what a page shows.
  parameters: new URLSearchParams(),
  health: null, // the server's last word on the engine
  isReachable: true,
  isFollowing: false, // whether the reader has asked for rows to move as batches arrive
};

/** The requests of the page that is shown, by the name that the page gave each. */
const requests = new Map();
let [draw, wanted, isDue] = [() => {}, new Set(), false];

/** The server understood a request and refused it, so asking again would not help. */
class Refusal extends Error {
  constructor({ error, ...details }) {
    super(error);
    this.details = details;
  }
}

/** The answer to one request, as JSON or else as text. */
export async function fetched(path, { body, signal }) {
  const limits = [AbortSignal.timeout(PATIENCE_MS), signal];
  const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", body, signal: AbortSignal.any(limits) });
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = await (isJson ? response.json() : response.text());
  if (response.ok) return answer;
  throw isJson && response.status < 500 ? new Refusal(answer) : new Error(answer.error ?? response.statusText);
}

export function update(changes = {}) {
  Object.assign(state, changes);
  if (!isDue) queueMicrotask(redraw);
  isDue = true;
}

function redraw() {
  [isDue, wanted] = [false, new Set()];
  draw();
  for (const name of requests.keys()) if (!wanted.has(name)) forget(name);
  keepUp();
  restorePosition();
}

/** What must outlast back and reload, but has no place in an address. It goes when the tab is closed. */
export const remembered = (name) => JSON.parse(sessionStorage.getItem(name));

export function remember(name, value) {
  sessionStorage.setItem(name, JSON.stringify(value));
  update();
}

// Requests

/**
 * What is known of a request now: its `answer`, or a `refusal`, or a `failure` that will be tried again.
 * While a changed question `isLoading`, the last answer stays, so that the page does not jump.
 * `mayMove` says whether a later batch may replace the answer even though its rows differ.
 */
export function ask(name, path, parameters = {}, { body, mayMove = () => false } = {}) {
  const url = `${path}?${queryOf(parameters)}`;
  const request = requests.get(name) ?? {};
  wanted.add(name);
  requests.set(name, request);
  if (request.url !== url || request.body !== body) send(Object.assign(request, { url, body, mayMove }));
  return request;
}

/** Only the latest question counts: an earlier one is abandoned, so that its answer cannot overwrite this one's. */
async function send(request, { isRefresh = false } = {}) {
  request.controller?.abort();
  const { signal } = (request.controller = new AbortController());
  Object.assign(request, { isLoading: !isRefresh, isHeld: false, version: versionOf(state.health), batch: state.health?.shown_batch ?? 0 });
  const began = Date.now();
  const outcome = await fetched(request.url, { body: request.body, signal }).then(
    (answer) => ({ answer }),
    (error) => (error instanceof Refusal ? { refusal: error } : { failure: error }),
  );
  if (signal.aborted) return;
  const took = Date.now() - began;
  const rest = outcome.failure ? RETRY_MS : took > SLOW_MS ? 4 * took : 0;
  Object.assign(request, { controller: null, isLoading: false, failure: outcome.failure, restsUntil: Date.now() + rest });
  if (isRefresh && !outcome.failure && wouldMove(request, outcome)) request.isHeld = true;
  else if (!(isRefresh && outcome.failure)) Object.assign(request, { answer: outcome.answer, refusal: outcome.refusal });
  update(outcome.failure instanceof TypeError ? { isReachable: false } : {});
}

const isRested = (request) => Date.now() >= request.restsUntil;

function forget(name) {
  requests.get(name).controller?.abort();
  requests.delete(name);
}

// Holding what is being read

const versionOf = (health) => health && `${health.state} ${health.shown_batch}`;
const rowsOf = (answer) =>
  JSON.stringify(answer, (name, value) => (typeof value === "object" || ROW_NAMES.has(name) ? value : undefined)) ?? "";

/** New figures in the same rows disturb nobody, and nor do the first rows of an empty list. */
function wouldMove(request, { answer }) {
  const rows = rowsOf(request.answer);
  const hasRows = typeof request.answer === "string" || /"(id|course|source)":(?!\[\])/.test(rows);
  return hasRows && rows !== rowsOf(answer) && !state.isFollowing && !request.mayMove();
}

/**
 * Ask again for what a batch has outdated: one answer at a time, the oldest first, and else from the top of the page.
 * Once one answer is held, so are the rest.
 */
function keepUp() {
  const all = [...requests.values()];
  if (!state.isReachable || all.some((request) => request.isHeld || request.controller)) return;
  const outdated = all.filter((request) => !request.failure && isRested(request) && request.version !== versionOf(state.health));
  if (outdated.length) send(outdated.reduce((oldest, next) => (next.batch < oldest.batch ? next : oldest)), { isRefresh: true });
}

export const hasNewer = () => [...requests.values()].some((request) => request.isHeld);

export function showNewer() {
  for (const request of requests.values()) send(request);
  update();
}

/** The server has stopped answering the feed, so nothing else that was asked of it is waited for either. */
export function lost() {
  for (const request of [...requests.values()].filter((each) => each.controller)) {
    request.controller.abort();
    if (request.isLoading) request.answer = request.refusal = undefined;
    Object.assign(request, { controller: null, isLoading: false, failure: true, restsUntil: 0 });
  }
  update({ isReachable: false });
}

/** The server has answered the feed, so whatever failed for want of it is tried again. */
export function heard(health) {
  update({ health, isReachable: true });
  for (const request of requests.values()) {
    if (request.failure && !request.controller && isRested(request)) send(request, { isRefresh: true });
  }
}

// The address, and the position in the page

/** A query from an object or a list of pairs, without its empty values. */
export const queryOf = (parameters) =>
  new URLSearchParams((Array.isArray(parameters) ? parameters : Object.entries(parameters)).filter(([, value]) => value || value === 0));

export const addressOf = (page, parameters = {}) => `#${page}?${queryOf(parameters)}`.replace(/\?$/, "");
export const parameter = (name, usual = "") => state.parameters.get(name) || usual;

/** Change some of the page's parameters. The address follows, so that back, reload and a shared link keep them. */
export function amend(changes) {
  const parameters = queryOf([...[...state.parameters].filter(([name]) => !(name in changes)), ...Object.entries(changes)]);
  history.replaceState(history.state, "", addressOf(state.page, [...parameters]));
  update({ parameters });
}

let position = null; // where to scroll once the page's answers are in

function restorePosition() {
  if (position === null || [...requests.values()].some((request) => request.isLoading)) return;
  if (position) scrollTo(0, position);
  position = null;
}

/** Each entry of the browser's history is given a number, under which its position is kept. */
function arrive() {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  const [page, query] = location.hash.slice(1).split(/\?(.*)/s);
  for (const name of requests.keys()) forget(name);
  position = remembered(history.state.entry) ?? 0;
  scrollTo(0, 0);
  update({ page, parameters: new URLSearchParams(query) });
}

export function start(drawPage) {
  draw = drawPage;
  history.scrollRestoration = "manual";
  addEventListener("hashchange", arrive);
  addEventListener("scroll", () => position === null && history.state && sessionStorage.setItem(history.state.entry, scrollY));
  arrive();
}
