// The address holds what is shown, so that it can be linked to, reloaded and gone back to.

const TABS = { request: "Request", changes: "Before and after", notes: "Notes and names" };
// Browsers refuse a page that rewrites its address as fast as a key repeats.
const REWRITE_DELAY = 120;
let lastGesture = null;
let rewriting = null;

// Whatever is absent or makes no sense falls back on the last large change, which says most about the session.
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const whole = (name) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : null);
  const opening = compressions.findLast((edit) => edit.layer !== "offload") ?? compressions.at(-1);
  const usualTab = opening && whole("step") === null ? "changes" : "request";
  return {
    step: stepAt(whole("step") ?? opening?.step.number ?? steps.length),
    tab: Object.hasOwn(TABS, fields.get("tab")) ? fields.get("tab") : usualTab,
    message: whole("message"),
    query: fields.get("q") ?? "",
    file: files.has(fields.get("file")) ? fields.get("file") : null,
    theme: ["light", "dark"].find((theme) => theme === fields.get("theme")),
  };
}

function addressOf({ step, tab, message, query, file, theme }) {
  const fields = { step: step.number, tab, message, q: query, file, theme };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

function rewriteAddress() {
  clearTimeout(rewriting);
  rewriting = null;
  history.replaceState(null, "", addressOf(state));
}

// A run of one gesture, such as typing or holding an arrow, is one entry in the history.
function go(change, gesture = null) {
  const next = { ...state, ...change };
  if (gesture && gesture === lastGesture) rewriting ??= setTimeout(rewriteAddress, REWRITE_DELAY);
  else if (addressOf(next) !== addressOf(state)) {
    rewriteAddress();
    history.pushState(null, "", addressOf(next));
    lastGesture = gesture;
  }
  show(next);
}

// Going back does not undo a choice of theme.
function followAddress() {
  lastGesture = null;
  const next = readAddress();
  show({ ...next, theme: state.theme ?? next.theme });
  if (location.hash) rewriteAddress();
}

// A link that stays in the page, and can still be copied or opened in a new tab.
function link(change, ...children) {
  const click = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(change);
  };
  return html("a", { href: addressOf({ ...state, ...change }), click }, children);
}
