// Hearing of each batch, and noticing when the server falls silent.
//
// A request for `health?after=BATCH` waits up to a second for a later batch. A browser opens only six connections to
// one server, so only its oldest tab asks, and passes each answer on. When that tab goes quiet, the next takes over.
import { fetched, heard, lost, state } from "./store.js";

const [PATIENCE_STEPS, STEP_MS] = [8, 500]; // for an answer, after which the server counts as hanging
const TAKEOVER_MS = 2500;
const RETRY_MS = 1000;
const REST_MS = 40; // between requests, so that a busy feed cannot keep the page drawing

const tabs = new BroadcastChannel(`rulefeed ${location.pathname}`);
const opened = performance.timeOrigin + Math.random();
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let quietUntil = 0;

/** The wait is counted in steps, so that a page that was busy itself, as when it loads the charts, does not blame the server. */
function patience() {
  const controller = new AbortController();
  const wait = (steps) => (steps ? setTimeout(wait, STEP_MS, steps - 1) : controller.abort());
  wait(PATIENCE_STEPS);
  return controller.signal;
}

function take(health) {
  if (health) heard(health);
  else lost();
}

tabs.onmessage = ({ data }) => {
  if (data.opened < opened) quietUntil = Date.now() + TAKEOVER_MS;
  take(data.health);
};

export async function follow() {
  for (;;) {
    while (Date.now() < quietUntil) await sleep(quietUntil - Date.now());
    const after = state.health && state.isReachable ? `?after=${state.health.shown_batch}` : "";
    const health = await fetched(`health${after}`, { signal: patience() }).catch(() => null);
    tabs.postMessage({ opened, health });
    take(health);
    // A browser slows the timers of a hidden tab, and other tabs may depend on this one.
    if (!health || !document.hidden) await sleep(health ? REST_MS : RETRY_MS);
  }
}
