// Building elements and wording numbers. Strings only ever become text nodes.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  return put(element, children);
}

function put(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const span = (name, ...children) => html("span", { class: name }, children);
const button = (name, click, ...children) => html("button", { type: "button", class: name, click }, children);
const notice = (...children) => html("p", { class: "notice" }, children);
const empty = (text) => html("p", { class: "empty" }, text);

// A list is one stop for Tab, however long it is. The arrows move within it.
function list(rows) {
  const stops = rows.map((row) => row.querySelector(":scope > summary") ?? row);
  const makeStop = (chosen) => stops.forEach((stop) => (stop.tabIndex = stop === chosen ? 0 : -1));
  const focusin = ({ target }) => stops.includes(target) && makeStop(target);
  const keydown = (event) => {
    const [at, by] = [stops.indexOf(event.target), { ArrowUp: -1, ArrowDown: 1 }[event.key]];
    if (at < 0 || !by || !stops[at + by]) return;
    event.preventDefault();
    stops[at + by].focus();
  };
  makeStop(stops[0]);
  return html("div", { class: "list", focusin, keydown }, rows);
}

// Its body is built when it is first opened, since a request can hold thousands of messages.
function disclosure(name, heading, body, open) {
  const build = () => row.children.length === 1 && row.append(body());
  const row = html("details", { class: name, toggle: build }, html("summary", {}, heading));
  if (open) build();
  row.open = Boolean(open);
  return row;
}

const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const fullFormat = new Intl.NumberFormat("en");
const compact = (number) => compactFormat.format(number);
const full = (number) => fullFormat.format(number);
const plural = (number, noun) => `${noun}${number === 1 ? "" : "s"}`;
const counted = (number, noun) => `${full(number)} ${plural(number, noun)}`;
const range = (noun, first, last) => (first === last ? `${noun} ${first}` : `${noun}s ${first}–${last}`);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const percent = (part, whole) => `${whole ? Math.floor((100 * part) / whole) : 0}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const oneLine = (text) => text.replace(/\s+/g, " ").trim();

const MOST_MARKS = 500;

// `text` in pieces, with `wrap` applied to each match and `rest` to all between.
function wrapped(text, pattern, wrap, rest = (piece) => piece) {
  const pieces = [];
  let from = 0;
  for (const match of pattern ? text.matchAll(new RegExp(pattern, `${pattern.flags}g`)) : []) {
    pieces.push(rest(text.slice(from, match.index)), wrap(match[0]));
    from = match.index + match[0].length;
    if (pieces.length >= 2 * MOST_MARKS) break;
  }
  return [pieces, rest(text.slice(from))];
}

const marked = (text, pattern, rest) => wrapped(text, pattern, (match) => html("mark", {}, match), rest);
