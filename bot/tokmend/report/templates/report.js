// Keeps the address, the filters and the table in step.

const PAGE = 50;
const ORDERS = {
  downloads: (a, b) => (b.downloads ?? b.repo.downloads) - (a.downloads ?? a.repo.downloads),
  repo: (a, b) => (a.repo.key > b.repo.key) - (a.repo.key < b.repo.key),
};
const form = byId("filters");
const body = byId("table").tBodies[0];
const pick = (choices, name) => (Object.hasOwn(choices, name) ? choices[name] : null);

let view, list, matches, isTyping;

function readAddress() {
  const [section, ...query] = location.hash.slice(1).split("?");
  return [section, Object.fromEntries(new URLSearchParams(query.join("?")))];
}

function showRows(count) {
  const rows = matches.slice(body.rows.length, count).map((row) => element("tr", "", list.cells(row).map((cell) => element("td", "", cell))));
  for (const row of rows) body.append(row);
  byId("more").hidden = body.rows.length >= matches.length;
}

function chip(name) {
  const cause = name === "cause" && tables.findings.find((finding) => finding.cause === view.cause);
  const label = `${LABELS[name]}: ${cause ? `${cause.rule} in ${causes.get(view.cause).origin}` : view[name]}`;
  const removal = link(address({ ...view, [name]: "" }), label);
  return Object.assign(removal, { className: "chip", ariaLabel: `Remove the filter ${label}` });
}

function showControls() {
  for (const field of form.elements) {
    const given = view[field.name] ?? "";
    const value = [...field.options ?? []].find((option) => sameText(option.value, given))?.value ?? given;
    if (field.name && field.value !== value) field.value = value;
  }
  const active = Object.keys(LABELS).filter((name) => view[name]);
  const clear = active.length ? [link(address({ list: view.list }), "Clear all")] : [];
  byId("active").replaceChildren(...active.map(chip), ...clear);
  for (const tab of byId("lists").children) {
    tab.href = address({ ...view, list: tab.dataset.list });
    tab.ariaCurrent = String(list === (pick(LISTS, tab.dataset.list) ?? LISTS.findings));
  }
  // Moving about the page keeps the view.
  for (const anchor of document.querySelectorAll("[data-section]")) anchor.href = address(view, anchor.dataset.section);
}

function render() {
  view = inEffect(readAddress()[1]);
  list = pick(LISTS, view.list) ?? LISTS.findings;
  const wanted = selection(view);
  matches = list.rows(wanted, view);
  if (pick(ORDERS, view.order)) matches.sort(ORDERS[view.order]);
  showControls();
  const panel = searchPanel(wanted, matches.length > 0);
  byId("repo").replaceChildren(...panel.filter(Boolean));
  byId("matches").textContent = matches.length || wanted.named ? list.count(matches) : "Nothing matches";
  byId("table").tHead.rows[0].replaceChildren(...list.head.map((title) => element("th", "", title)));
  byId("table").hidden = byId("export").disabled = !matches.length;
  body.replaceChildren();
  showRows(PAGE);
}

const tableDetails = () => [...body.querySelectorAll("details")];
const tableLinks = () => [...body.querySelectorAll("summary, td > a, td > div > a")];

// Keeps the reader's place with the history's entry, for Back.
function rememberPlace() {
  const opened = tableDetails().flatMap((details, index) => (details.open ? [index] : []));
  const focused = tableLinks().indexOf(document.activeElement);
  history.replaceState({ rows: body.rows.length, opened, focused, scroll: scrollY }, "");
}

function returnTo({ rows, opened, focused, scroll }) {
  showRows(rows);
  const details = tableDetails();
  for (const index of opened.filter((place) => details[place])) {
    details[index].open = true;
    // The browser's own event comes later, and the page needs its full height now.
    details[index].dispatchEvent(new Event("toggle"));
  }
  tableLinks()[focused]?.focus({ preventScroll: true });
  scrollTo({ top: scroll, behavior: "instant" });
}

// Scrolls to a section, and takes the keyboard's focus along.
function enter(section) {
  const table = byId(matches.length ? "table" : "matches");
  const target = section.id === "findings" ? table : section;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  section.scrollIntoView();
}

function follow() {
  isTyping = false;
  render();
  const section = byId(readAddress()[0]);
  if (history.state) returnTo(history.state);
  else if (section) enter(section);
}

// Paper gets every row and every open cause; the screen then goes back to what it showed.
let beforePrinting = null;
function printing(isOn) {
  if (isOn && !beforePrinting) {
    beforePrinting = { rows: body.rows.length, closed: document.querySelectorAll(".cause > details:not([open])") };
    showRows(matches.length);
    for (const details of beforePrinting.closed) details.open = true;
  } else if (!isOn && beforePrinting) {
    for (const row of [...body.rows].slice(beforePrinting.rows)) row.remove();
    showRows(0);
    for (const details of beforePrinting.closed) details.open = false;
    beforePrinting = null;
  }
}

form.addEventListener("input", ({ target }) => {
  const changes = { [target.name]: target.value };
  // A search looks beyond the repo that is open, and a state replaces a past scan.
  if (target.name === "q") changes.repo = "";
  if (target.name === "state") Object.assign(changes, { scan: "", accepted: "" });
  // One search is one step back, however many keys it took.
  const isSameStep = isTyping && target.name === "q";
  if (!isSameStep) rememberPlace();
  history[isSameStep ? "replaceState" : "pushState"](null, "", address({ ...view, ...changes }));
  isTyping = target.name === "q";
  render();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  isTyping = false;
});
byId("more").addEventListener("click", () => {
  const first = body.rows.length;
  showRows(first + PAGE);
  body.rows[first].querySelector("a").focus();
});
byId("export").addEventListener("click", () => downloadCsv(`tokmend-${pick(LISTS, view.list) ? view.list : "findings"}.csv`, list.columns, matches));
document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  const href = target.closest("a")?.getAttribute("href");
  if (href === location.hash) {
    // A link to the address that is already there fires no event.
    history.replaceState(null, "");
    setTimeout(follow);
  } else if (href) {
    rememberPlace();
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    form.elements.q.focus();
  }
});
addEventListener("hashchange", follow);
// A browser may put back what the fields held, after the script has run.
addEventListener("pageshow", showControls);
addEventListener("beforeprint", () => printing(true));
addEventListener("afterprint", () => printing(false));
matchMedia("print").addEventListener("change", ({ matches: isOn }) => printing(isOn));

for (const node of document.querySelectorAll("main .text")) {
  for (const text of [...node.childNodes].filter((child) => child instanceof Text)) text.replaceWith(...spaced(text.data));
}
follow();
