// What the page's scripts share. Users' text only ever becomes text nodes and attribute values.

const review = JSON.parse(document.getElementById("review-data").textContent);
const UNKNOWN = "unknown";

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sigmoid = (odds) => 1 / (1 + Math.exp(-odds));

/** A share as a percentage, which is never rounded to 0% or 100%. */
function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share < 1 && share >= 0.9995) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

/** Text on one line, without the marks that would reorder what follows it. */
function printable(text) {
  const escape = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escape);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.filter(Boolean)) {
    node.append(typeof child === "string" ? printable(child) : child);
  }
  return node;
}

/** An element. Children that are null or false are left out. */
function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}
