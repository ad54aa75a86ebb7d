// The rows, and the filters that choose among them. A view is the query in the address.

function unpack({ columns, rows }) {
  return rows.map((row) => {
    const record = {};
    columns.forEach((name, index) => { record[name] = data.values[row[index]]; });
    return record;
  });
}

const tables = Object.fromEntries(Object.entries(data.tables).map(([name, table]) => [name, unpack(table)]));
const causes = new Map(tables.causes.map((cause, rank) => [cause.id, { ...cause, rank }]));
const repos = new Map();
const formerNames = new Map();

// In a report that was cut to size, a finding's repo may not be listed.
function repoNamed(name, listed = { name, quoted: name, status: "checked", teams: [], skips: [], downloads: null }) {
  const key = name.toLowerCase();
  if (!repos.has(key)) repos.set(key, Object.assign(listed, { key, findings: [], pulls: [] }));
  return repos.get(key);
}

for (const repo of tables.repos) {
  repoNamed(repo.name, repo);
  if (repo.former) formerNames.set(repo.former.toLowerCase(), repo);
}
for (const finding of tables.findings) (finding.repo = repoNamed(finding.repo)).findings.push(finding);
for (const pull of tables.pulls) (pull.repo = repoNamed(pull.repo)).pulls.push(Object.assign(pull, { replies: [] }));
for (const reply of tables.replies) {
  repoNamed(reply.repo).pulls.find((pull) => pull.number === reply.number)?.replies.unshift(reply);
}

const sameText = (first, second) => first.toLowerCase() === second.trim().toLowerCase();
const namesRule = (rules, rule) => rules.split(", ").includes(rule);

const STATES = {
  current: (finding) => finding.state === "current",
  new: (finding) => finding.state === "current" && finding.isRecent,
  returned: (finding) => finding.hasReturned,
  accepted: (finding) => finding.state === "accepted",
  resolved: (finding) => finding.state === "resolved" && finding.isRecent,
  all: () => true,
};
const wasCurrent = (finding, scan) => (
  !finding.accepted && finding.firstScan <= scan && !(finding.resolvedScan && finding.resolvedScan <= scan)
);

// Each filter's label, and its test of a finding or of a repo.
const FINDING_FILTERS = {
  severity: ["Severity", (finding, value) => finding.severity === value],
  rule: ["Rule", (finding, value) => finding.rule === value],
  fix: ["Fix", (finding, value) => finding.fix === value],
  state: ["State", (finding, value) => Object.hasOwn(STATES, value) && STATES[value](finding)],
  scan: ["Current after scan", (finding, value) => wasCurrent(finding, Number(value))],
  cause: ["Cause", (finding, value) => finding.cause === value],
  standing: ["Standing", (finding, value) => finding.standing === value],
  accepted: ["Accepted because", (finding, value) => finding.accepted === value],
};
const REPO_FILTERS = {
  team: ["Team", (repo, value) => repo.teams.some((team) => sameText(team, value))],
  health: ["Repos", (repo, value) => repo.health === value],
  status: ["Status", (repo, value) => repo.status === value],
  skipped: ["Rules not run because", (repo, value) => repo.skips.some(([reason]) => reason === value)],
  drift: ["Ids differ from the base", (repo) => repo.drift],
  pull: ["Pull request", (repo, value) => repo.pulls.some((pull) => pull.state === value)],
};
const LABELS = Object.fromEntries(
  Object.entries({ q: ["Search"], repo: ["Repo"], ...FINDING_FILTERS, ...REPO_FILTERS }).map(([name, [label]]) => [name, label]),
);

function allOf(filters, view) {
  const active = Object.entries(filters).filter(([name]) => view[name]);
  return (row) => active.every(([name, [, test]]) => test(row, view[name]));
}

// These filters have no field: a link sets them, to open the rows behind a count.
const LINK_FILTERS = ["scan", "cause", "standing", "accepted", "health", "status", "skipped", "drift", "pull"];

// What a view's search says: the repo that it names, if any, and the words to look for.
function readSearch(view) {
  const query = (view.q ?? "").trim().toLowerCase();
  const split = (text) => text.split(/\s+/).filter(Boolean);
  if (view.repo) {
    const typed = typedName(view.repo) ?? view.repo.trim().toLowerCase();
    const namesakes = reposCalled(typed);
    return { typed, named: lookUp(typed) ?? (namesakes.length === 1 ? namesakes[0] : undefined), words: split(query) };
  }
  const typed = typedName(query);
  const word = !typed && /^[\w.-]+$/.test(query) ? query : null;
  const named = typed ? lookUp(typed) : word && onlyRepoCalled(word);
  return { typed, word, named, words: named ? [] : split(typed ?? query) };
}

// The view without the filters that a typed name overrules: who types one wants that repo.
function inEffect(view) {
  if (view.repo || !readSearch(view).named) return view;
  return Object.fromEntries(Object.entries(view).filter(([name]) => !LINK_FILTERS.includes(name)));
}

// What a view asks for: its search, and the tests of a finding and of other rows.
function selection(view) {
  const search = readSearch(view);
  const { named, words } = search;
  const exact = view.repo || named;
  const passesRepo = allOf(REPO_FILTERS, view);
  const passesFinding = allOf(FINDING_FILTERS, view);
  const wantsLeftOut = exact || view.pull || view.list === "pulls" || ["gone", "excluded"].includes(view.health);
  const says = (repo, text) => words.every((word) => repo.key.includes(word) || text().toLowerCase().includes(word));
  const repo = (row) => (!exact || row === named) && (!row.leftOut || wantsLeftOut) && passesRepo(row);
  const described = (row) => `${row.rule} ${row.files.join(" ")} ${row.pointer} ${row.message}`;
  const finding = (row) => (view.state || view.scan || row.state === "current")
    && passesFinding(row) && repo(row.repo) && says(row.repo, () => described(row));
  const asked = Object.keys(FINDING_FILTERS).filter((name) => view[name]);
  // Whether to list a row of this repo that has this text.
  const row = (owner, text) => repo(owner) && ((!asked.length && says(owner, () => text)) || owner.findings.some(finding));
  // The same for a pull request or a skip. It names its own rules, whose findings may be gone.
  function ruleRow(owner, rules, text) {
    if (!repo(owner) || (view.rule && !namesRule(rules, view.rule))) return false;
    if (!says(owner, () => `${rules} ${text}`)) return false;
    return asked.every((name) => name === "rule") || owner.findings.some((found) => namesRule(rules, found.rule) && passesFinding(found));
  }
  return { ...search, finding, row, ruleRow };
}
