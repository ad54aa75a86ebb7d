// The table's lists: how each chooses, shows and exports its rows.

const address = (view, section = "findings") => {
  const query = new URLSearchParams(Object.entries(view).filter(([, value]) => value)).toString();
  return `#${section}${query && `?${query}`}`;
};
const repoLink = (repo) => link(address({ repo: repo.name }), repo.name);
const pullLink = (pull) => (pull.number ? hubLink(`#${pull.number}`, pull.repo.name, "discussions", pull.number) : "");
const downloads = (number) => (number === null ? "" : compact.format(number));
const findingCount = (findings) => findings.reduce((sum, finding) => sum + finding.files.length, 0);
const distinct = (values) => [...new Set(values)];

const ownCommands = (finding) => (finding.state === "current" ? finding.commands : [])
  .map(([label, start, options]) => [label, `${start} ${finding.repo.quoted} ${options}`]);
const causeCommands = (cause) => cause.commands.map(([label, pieces]) => [label, pieces.join("")]);

function findingFacts(finding, cause) {
  const { repo, files } = finding;
  const fileLink = (file) => hubLink(repoText("code", file), repo.name, "blob", repo.revision || "main", ...file.split("/"));
  const evidence = finding.evidence.map(([label, before, differing, after]) => {
    const mark = differing && element("mark", label.startsWith("Gets") ? "error" : "good", differing);
    return [label, element("code", "text", spaced(before), mark, after)];
  });
  return facts([
    ["Place", [...files.map((file) => element("div", "", fileLink(file))), repoText("code", finding.pointer)]],
    ...evidence,
    ["Seen with", finding.runtimes],
    ["Inherited from", finding.inheritedFrom && repoLink({ name: finding.inheritedFrom })],
    ["Cause", finding.cause && link(address({ cause: finding.cause }), "All findings with this cause")],
    ["First seen", finding.firstSeen],
    ["Resolved", finding.resolvedOn],
    [finding.fix === "manual" ? "What to do" : "Proposed change", finding.help && repoText("span", finding.help)],
    ["Standing", [finding.standing, finding.standingReason].filter(Boolean).join(": ")],
    ...(cause?.commands.length ? causeCommands(cause) : ownCommands(finding)).map(([label, line]) => [label, command(line)]),
  ]);
}

// With `cause`, the finding stands for all the repos that share it.
function findingCell(finding, cause) {
  const { files, state } = finding;
  const story = cause?.story;
  const marks = tags(
    files.length > 1 && counted(files.length, "folder"), STATES.new(finding) && "new", finding.hasReturned && "returned",
    state !== "current" && state, !story && finding.standing !== "not yet previewed" && finding.standing,
  );
  const note = story || (state === "accepted" && finding.accepted);
  const summary = element("summary", "", element("code", "muted", finding.rule), marks, repoText("div", finding.message), note && element("div", "muted", note));
  const details = element("details", "", summary);
  details.addEventListener("toggle", () => details.append(findingFacts(finding, cause)), { once: true });
  return details;
}

const repoCell = (repo) => [repoLink(repo), ...tags(repo.private && "private", repo.leftOut || (repo.status !== "checked" && repo.status))];
const fixCell = (finding) => element("span", `fix ${finding.fix}`, finding.fix);
const replyLines = (pull) => pull.replies.map((reply) => element("blockquote", "", element("b", "", reply.author), " ", repoText("span", reply.text)));
const statusText = (repo) => [repo.leftOut && `${repo.leftOut}, so not counted`, repo.status, repo.reason].filter(Boolean).join(": ");
const healthText = (repo) => (["error", "warning", "note"].includes(repo.health) ? badge(repo.health) : element("span", "muted", repo.health?.replace("-", " ")));

const joined = (values) => distinct(values.filter(Boolean)).join("; ");
const repoUrl = (repo) => hubUrl(repo.name);
const pullUrl = (pull) => (pull.number ? hubUrl(pull.repo.name, "discussions", pull.number) : "");
const pullUrls = (finding) => finding.repo.pulls.filter((pull) => namesRule(pull.rules, finding.rule)).map(pullUrl);
// Where the fixes of some findings stand, as columns of an export.
const standingColumns = (findingsOf) => ({
  standing: (row) => joined(findingsOf(row).map((finding) => finding.standing)),
  gate: (row) => joined(findingsOf(row).map((finding) => finding.gate)),
  standing_reason: (row) => joined(findingsOf(row).map((finding) => finding.standingReason)),
  pull_url: (row) => joined(findingsOf(row).flatMap(pullUrls)),
});

const FINDING_COLUMNS = {
  repo: (finding) => finding.repo.name,
  ...Object.fromEntries(["severity", "rule", "pointer", "message", "fix", "standing", "state", "accepted"].map((name) => [name, (finding) => finding[name]])),
  file: (finding) => finding.files[0],
  folders: (finding) => finding.files.length,
  first_seen: (finding) => finding.firstSeen,
  downloads: (finding) => finding.repo.downloads,
  url: (finding) => repoUrl(finding.repo),
  ...standingColumns((finding) => [finding]),
};

const LISTS = {
  findings: {
    head: ["Severity", "Repo", "Finding", "Fix", "Downloads"],
    rows: (wanted) => tables.findings.filter(wanted.finding),
    count: (rows) => `${counted(findingCount(rows), "finding")} in ${counted(distinct(rows.map((row) => row.repo)).length, "repo")}`,
    cells: (row) => [badge(row.severity), repoCell(row.repo), findingCell(row), fixCell(row), downloads(row.repo.downloads)],
    columns: FINDING_COLUMNS,
  },
  causes: {
    head: ["Severity", "Repos", "Cause", "Fix", "Downloads"],
    rows(wanted) {
      const groups = new Map();
      for (const finding of tables.findings.filter((row) => row.cause && wanted.finding(row))) {
        if (!groups.has(finding.cause)) groups.set(finding.cause, []);
        groups.get(finding.cause).push(finding);
      }
      return [...groups].map(([id, findings]) => {
        const cause = causes.get(id);
        const members = distinct(findings.map((finding) => finding.repo));
        const example = findings.find((finding) => finding.repo.name === cause.origin) ?? findings[0];
        const total = members.reduce((sum, repo) => sum + repo.downloads, 0);
        return { ...cause, members, findings, example, repo: example.repo, downloads: total };
      }).sort((a, b) => a.rank - b.rank);
    },
    count: (rows) => counted(rows.length, "cause"),
    cells: ({ id, example, members, downloads: total }) => [
      badge(example.severity),
      [repoLink(example.repo), members.length > 1 && element("div", "", link(address({ cause: id }), `and ${counted(members.length - 1, "other repo")}`))],
      findingCell(example, causes.get(id)), fixCell(example), downloads(total),
    ],
    columns: {
      ...Object.fromEntries(["repo", "severity", "rule", "message", "fix"].map((name) => [name, (row) => FINDING_COLUMNS[name](row.example)])),
      repos: (row) => row.members.length,
      downloads: (row) => row.downloads,
      repo_names: (row) => joined(row.members.map((repo) => repo.name)),
      url: (row) => repoUrl(row.repo),
      ...standingColumns((row) => row.findings),
    },
  },
  repos: {
    head: ["Result", "Repo", "Findings", "", "Downloads"],
    rows: (wanted) => [...repos.values()].filter((repo) => wanted.row(repo, statusText(repo))).map((repo) => ({ repo, found: repo.findings.filter(wanted.finding) })),
    count: (rows) => counted(rows.length, "repo"),
    cells: ({ repo, found }) => [
      healthText(repo), repoCell(repo),
      [
        found.length > 2 ? element("code", "muted", distinct(found.map((finding) => finding.rule)).join(", ")) : found.map((finding) => findingCell(finding)),
        repo.reason && repoText("div", repo.reason), repo.drift && repoText("div", `Against ${repo.base}: ${repo.drift}`),
      ].flat(),
      "", downloads(repo.downloads),
    ],
    columns: {
      repo: ({ repo }) => repo.name,
      ...Object.fromEntries(["health", "status", "reason", "drift", "downloads"].map((name) => [name, ({ repo }) => repo[name]])),
      findings: ({ found }) => findingCount(found),
      rules: ({ found }) => joined(found.map((finding) => finding.rule)),
      url: ({ repo }) => repoUrl(repo),
      ...standingColumns(({ found }) => found),
    },
  },
  skipped: {
    head: ["", "Repo", "Rules not run", "", "Downloads"],
    rows: (wanted, view) => [...repos.values()].flatMap((repo) => repo.skips.map(([reason, rules]) => ({ repo, reason, rules: rules.join(", ") })))
      .filter((row) => (!view.skipped || row.reason === view.skipped) && wanted.ruleRow(row.repo, row.rules, row.reason)),
    count: (rows) => `Rules were not run in ${counted(distinct(rows.map((row) => row.repo)).length, "repo")}`,
    cells: (row) => ["", repoCell(row.repo), [repoText("div", row.reason), element("code", "muted", row.rules)], "", downloads(row.repo.downloads)],
    columns: { repo: (row) => row.repo.name, rules: (row) => row.rules, reason: (row) => row.reason, url: (row) => repoUrl(row.repo) },
  },
  pulls: {
    head: ["State", "Repo", "Pull request", "Updated", "Downloads"],
    rows: (wanted, view) => tables.pulls.filter((pull) => (!view.pull || pull.state === view.pull) && wanted.ruleRow(pull.repo, pull.rules, pull.title)),
    count: (rows) => counted(rows.length, "pull request"),
    cells: (pull) => [
      element("span", `badge ${pull.state}`, pull.state), repoCell(pull.repo),
      [pullLink(pull), " ", repoText("span", pull.title), element("div", "", element("code", "muted", pull.rules)), pull.reason && element("div", "muted", pull.reason), ...replyLines(pull)],
      pull.updated, downloads(pull.repo.downloads),
    ],
    columns: {
      repo: (pull) => pull.repo.name,
      ...Object.fromEntries(["number", "state", "title", "rules", "reason", "updated"].map((name) => [name, (pull) => pull[name]])),
      url: pullUrl,
      replies: (pull) => joined(pull.replies.map((reply) => `${reply.author}: ${reply.text}`)),
    },
  },
};

const VERDICTS = {
  clean: "Checked, and clean.",
  accepted: "Checked; its findings are accepted.",
  "partly-checked": "No findings, but some rules could not run.",
  "no-tokenizer": "It has no tokenizer.",
  "not-checked": "Not checked, so it is not known to be clean.",
  gone: "This repo is gone.",
  excluded: "The settings exclude this repo.",
};

// Everything about one repo but its findings, which the table lists below.
function repoPanel(repo) {
  const counts = ["current", "accepted", "resolved"].flatMap((state) => {
    const count = findingCount(repo.findings.filter((finding) => finding.state === state));
    const view = { repo: repo.name, state: { accepted: "accepted", resolved: "all" }[state] };
    return count ? [link(address(view), `${count.toLocaleString("en")} ${state}`), " "] : [];
  });
  const verdict = VERDICTS[repo.health];
  return [
    element("h3", "", repo.name, tags(repo.private && "private"), " ", hubLink("on the Hub", repo.name)),
    verdict && element("p", "", verdict),
    facts([
      ["Status", repoText("span", statusText(repo))],
      ["Last checked", repo.checkedAt && `${repo.checkedAt}, at commit ${repo.revision?.slice(0, 12) ?? "unknown"}`],
      ["Findings", counts],
      ["Team", repo.teams.join(", ")],
      ["Formerly", repo.former],
      ["Base model", repo.base && (lookUp(repo.base.toLowerCase()) ? repoLink({ name: repo.base }) : repo.base)],
      ["Ids", repo.drift && repoText("span", repo.drift)],
      ...repo.skips.map(([reason, rules]) => ["Not run", [repoText("div", reason), element("code", "muted", rules.join(", "))]]),
      ...repo.pulls.map((pull) => ["Pull request", [pullLink(pull), ` ${pull.state}, for ${pull.rules || pull.title}`, ...replyLines(pull)]]),
    ]),
  ];
}

function suggestions(label, found) {
  return found.length && element("p", "similar muted", `${label}: `, found.flatMap((repo) => [repoLink(repo), " "]));
}

// What the search box's text says of repos: the one that it names, or those that it may mean.
function searchPanel({ named, typed, word }, hasMatches) {
  if (named) return repoPanel(named);
  const namesakes = word ? reposCalled(word) : [];
  if (namesakes.length === 1) return repoPanel(namesakes[0]);
  if (namesakes.length) return [suggestions("Repos with this name", namesakes)];
  if (!typed) return word && !hasMatches ? [suggestions("Similar names", similarRepos(word))] : [];
  return [
    element("p", "", "No repo named ", element("b", "", typed), " is in this report. It is mistyped, or has not been scanned."),
    suggestions("Similar names", similarRepos(typed)),
  ];
}
