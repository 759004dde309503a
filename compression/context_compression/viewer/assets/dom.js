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
const notice = (text) => html("p", { class: "notice" }, text);

const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const fullFormat = new Intl.NumberFormat("en");
const compact = (number) => compactFormat.format(number);
const full = (number) => fullFormat.format(number);
const counted = (number, noun) => `${full(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (part, whole) => `${whole ? Math.floor((100 * part) / whole) : 0}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const oneLine = (text) => text.replace(/\s+/g, " ").trim();

const MOST_MARKS = 500;

function marked(text, pattern) {
  if (!pattern) return text;
  const pieces = [];
  let from = 0;
  for (const match of text.matchAll(new RegExp(pattern, "giu"))) {
    pieces.push(text.slice(from, match.index), html("mark", {}, match[0]));
    from = match.index + match[0].length;
    if (pieces.length >= 2 * MOST_MARKS) break;
  }
  return [pieces, text.slice(from)];
}
