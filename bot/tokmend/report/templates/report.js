// The searchable table. Repo text only ever becomes text nodes, never markup.
"use strict";

const PAGE = 50;
const data = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filters");
const fields = form.elements;
const body = document.querySelector("#table tbody");
const more = document.getElementById("more");
const compact = new Intl.NumberFormat("en", { notation: "compact" });

const text = (index) => data.texts[index];
const repos = data.repos.map((repo) => {
  const [name, revision, status] = repo.slice(0, 3).map(text);
  return { name, revision, status, downloads: repo[3], isPrivate: repo[4], words: name.toLowerCase() };
});
const defects = data.defects.map((defect) => {
  const [rule, severity, fix, file, pointer, message, help, runtimes, options, ...evidence] = defect.map(text);
  const words = `${rule} ${file} ${pointer} ${message}`.toLowerCase();
  return { rule, severity, fix, file, pointer, message, help, runtimes, options, evidence, words };
});
const rows = data.rows.map(([repo, defect, cause, isNew, firstSeen, base]) => (
  { repo: repos[repo], defect: defects[defect], cause, isNew, firstSeen: text(firstSeen), inheritedFrom: text(base) }
));
const orders = {
  downloads: (a, b) => (b.repo.downloads ?? 0) - (a.repo.downloads ?? 0),
  repo: (a, b) => (a.repo.words > b.repo.words) - (a.repo.words < b.repo.words),
};

let matches = [];
let onlyCause = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function hubLink(label, name, ...path) {
  const parts = [...name.split("@")[0].split("/"), ...path];
  const link = element("a", "", label);
  link.href = [data.hub, ...parts.map(encodeURIComponent)].join("/");
  return link;
}

function facts({ repo, defect, firstSeen, inheritedFrom }) {
  const list = element("dl", "facts");
  const add = (label, ...value) => {
    if (value[0]) list.append(element("dt", "", label), element("dd", "", ...value));
  };
  const path = ["blob", repo.revision || "main", ...defect.file.split("/")];
  const file = hubLink(element("code", "", defect.file), repo.name, ...path);
  add("Place", file, " ", element("code", "", defect.pointer));
  for (let line = 0; line < defect.evidence.length; line += 4) {
    const [label, before, differing, after] = defect.evidence.slice(line);
    const mark = differing && element("mark", label.startsWith("gets") ? "error" : "good", differing);
    add(label, element("code", "", before, mark, after));
  }
  add("Seen with", defect.runtimes);
  add("Inherited from", inheritedFrom && hubLink(inheritedFrom, inheritedFrom));
  add("First seen", firstSeen);
  add(defect.fix ? "Proposed change" : "What to do", defect.help);
  const quoted = /^[\w@./-]+$/.test(repo.name) ? repo.name : `'${repo.name.replaceAll("'", "'\\''")}'`;
  const command = `tokmend ${defect.fix ? "fix" : "check"} ${quoted} ${defect.options}`;
  add("Run", element("pre", "", element("code", "", command)));
  return list;
}

function tableRow(row) {
  const { repo, defect } = row;
  const tags = [row.isNew && "new", repo.isPrivate && "private", repo.status !== "checked" && repo.status];
  const summary = element("summary", "", element("code", "muted", defect.rule), element("div", "", defect.message));
  const details = element("details", "", summary);
  details.addEventListener("toggle", () => details.append(facts(row)), { once: true });
  return element("tr", "",
    element("td", "", element("span", `badge ${defect.severity}`, defect.severity)),
    element("td", "", hubLink(repo.name, repo.name), ...tags.map((tag) => tag && element("span", "tag", tag))),
    element("td", "", details),
    element("td", `fix ${defect.fix}`, defect.fix || "manual"),
    element("td", "right", repo.downloads === null ? "" : compact.format(repo.downloads)),
  );
}

function showMore() {
  const shown = body.rows.length;
  body.append(...matches.slice(shown, shown + PAGE).map(tableRow));
  more.hidden = body.rows.length >= matches.length;
}

function search() {
  const words = fields.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [severity, rule, fix] = [fields.severity.value, fields.rule.value, fields.fix.value];
  const onlyNew = fields.fresh.checked;
  matches = rows.filter(({ repo, defect, cause, isNew }) =>
    (onlyCause === null || cause === onlyCause) &&
    (!severity || defect.severity === severity) &&
    (!rule || defect.rule === rule) &&
    (!fix || (defect.fix || "manual") === fix) &&
    (!onlyNew || isNew) &&
    words.every((word) => repo.words.includes(word) || defect.words.includes(word)));
  if (fields.order.value) matches.sort(orders[fields.order.value]);
  const count = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  document.getElementById("matches").textContent = onlyCause === null ? count : `${count}, from one cause`;
  body.replaceChildren();
  showMore();
}

form.addEventListener("input", search);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => {
  onlyCause = null;
  // The fields are cleared only after this event.
  setTimeout(search);
});
more.addEventListener("click", () => {
  const first = body.rows.length;
  showMore();
  body.rows[first].querySelector("a").focus();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-rule], [data-cause]");
  if (!link) return;
  form.reset();
  fields.rule.value = link.dataset.rule ?? "";
  onlyCause = link.dataset.cause ? Number(link.dataset.cause) : null;
  search();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    fields.words.focus();
  }
});
search();
