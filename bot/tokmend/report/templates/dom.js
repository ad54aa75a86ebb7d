// Building blocks. A repo's text only ever becomes text nodes, never markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function link(href, ...children) {
  return Object.assign(element("a", "", ...children), { href });
}

function hubUrl(name, ...path) {
  const parts = [...name.split("@")[0].split("/"), ...path];
  return [data.hub, ...parts.map(encodeURIComponent)].join("/");
}

const hubLink = (label, name, ...path) => link(hubUrl(name, ...path), label);

// Marks the spaces that would pass unseen: runs, and one at either end of a quoted token.
function spaced(text) {
  const mark = (run) => Object.assign(element("span", "spaces", run), { title: counted(run.length, "space") });
  return (text ?? "").split(/("[^"]*")/).flatMap((piece, place) => (
    piece.split(place % 2 ? /( {2,}|(?<=^") | (?="$))/ : /( {2,})/).map((part, index) => (index % 2 ? mark(part) : part))
  ));
}

const repoText = (tag, text) => element(tag, "text", spaced(text));
const badge = (severity) => element("span", `badge ${severity}`, severity);
const tags = (...names) => names.filter(Boolean).map((name) => element("span", "tag", name));

// A list of labelled values; a pair without a value is left out.
function facts(pairs) {
  const given = pairs.filter(([, value]) => value && value.length !== 0);
  return element("dl", "facts", given.flatMap(([label, value]) => [element("dt", "", label), element("dd", "", value)]));
}

function command(text) {
  return element("div", "command", element("pre", "", element("code", "", text)), element("button", "copy", "Copy"));
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  // Where the clipboard is refused, the command is at least selected.
  getSelection().selectAllChildren(code);
  const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => { button.textContent = "Copy"; }, 1500);
}

// A leading quote keeps a spreadsheet from running text as a formula.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const inert = value.replace(/(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])/g, "$1'");
  return /[",]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function downloadCsv(name, columns, rows) {
  const readers = Object.values(columns);
  const lines = [Object.keys(columns), ...rows.map((row) => readers.map((read) => csvCell(read(row))))];
  // Without the byte-order mark, Excel misreads UTF-8.
  const file = new Blob(["\ufeff", ...lines.map((cells) => `${cells.join(",")}\n`)], { type: "text/csv" });
  const anchor = Object.assign(link(URL.createObjectURL(file)), { download: name });
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60000);
}
