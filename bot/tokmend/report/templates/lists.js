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

function findingFacts(finding) {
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
    ...(finding.state === "current" ? finding.commands : []).map(
      ([label, start, rest]) => [label, command(`${start} ${repo.quoted} ${rest}`)],
    ),
  ]);
}

function findingCell(finding, story) {
  const { files, state } = finding;
  const marks = tags(
    files.length > 1 && counted(files.length, "folder"), STATES.new(finding) && "new", finding.hasReturned && "returned",
    state !== "current" && state, !story && finding.standing !== "not yet previewed" && finding.standing,
  );
  const note = story || (state === "accepted" && finding.accepted);
  const summary = element("summary", "", element("code", "muted", finding.rule), marks, repoText("div", finding.message), note && element("div", "muted", note));
  const details = element("details", "", summary);
  details.addEventListener("toggle", () => details.append(findingFacts(finding)), { once: true });
  return details;
}

const repoCell = (repo) => [repoLink(repo), ...tags(repo.private && "private", repo.leftOut || (repo.status !== "checked" && repo.status))];
const fixCell = (finding) => element("span", `fix ${finding.fix}`, finding.fix);
const replyLines = (pull) => pull.replies.map((reply) => element("blockquote", "", element("b", "", reply.author), " ", repoText("span", reply.text)));
const statusText = (repo) => [repo.leftOut && `${repo.leftOut}, so not counted`, repo.status, repo.reason].filter(Boolean).join(": ");
const healthText = (repo) => (["error", "warning", "note"].includes(repo.health) ? badge(repo.health) : element("span", "muted", repo.health?.replace("-", " ")));

const FINDING_COLUMNS = {
  repo: (finding) => finding.repo.name,
  ...Object.fromEntries(["severity", "rule", "pointer", "message", "fix", "standing", "state", "accepted"].map((name) => [name, (finding) => finding[name]])),
  file: (finding) => finding.files[0],
  folders: (finding) => finding.files.length,
  first_seen: (finding) => finding.firstSeen,
  downloads: (finding) => finding.repo.downloads,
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
        return { ...cause, members, example, repo: example.repo, downloads: total };
      }).sort((a, b) => a.rank - b.rank);
    },
    count: (rows) => counted(rows.length, "cause"),
    cells: ({ id, example, members, story, downloads: total }) => [
      badge(example.severity),
      [repoLink(example.repo), members.length > 1 && element("div", "", link(address({ cause: id }), `and ${counted(members.length - 1, "other repo")}`))],
      findingCell(example, story), fixCell(example), downloads(total),
    ],
    columns: {
      ...Object.fromEntries(["repo", "severity", "rule", "message", "fix"].map((name) => [name, (row) => FINDING_COLUMNS[name](row.example)])),
      repos: (row) => row.members.length,
      downloads: (row) => row.downloads,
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
    },
  },
  skipped: {
    head: ["", "Repo", "Rules not run", "", "Downloads"],
    rows: (wanted, view) => [...repos.values()].flatMap((repo) => repo.skips.map(([reason, rules]) => ({ repo, reason, rules: rules.join(", ") })))
      .filter((row) => (!view.skipped || row.reason === view.skipped) && wanted.row(row.repo, `${row.rules} ${row.reason}`)),
    count: (rows) => `Rules were not run in ${counted(distinct(rows.map((row) => row.repo)).length, "repo")}`,
    cells: (row) => ["", repoCell(row.repo), [repoText("div", row.reason), element("code", "muted", row.rules)], "", downloads(row.repo.downloads)],
    columns: { repo: (row) => row.repo.name, rules: (row) => row.rules, reason: (row) => row.reason },
  },
  pulls: {
    head: ["State", "Repo", "Pull request", "Updated", "Downloads"],
    rows: (wanted, view) => tables.pulls.filter((pull) => (!view.pull || pull.state === view.pull) && wanted.row(pull.repo, `${pull.title} ${pull.rules}`)),
    count: (rows) => counted(rows.length, "pull request"),
    cells: (pull) => [
      element("span", `badge ${pull.state}`, pull.state), repoCell(pull.repo),
      [pullLink(pull), " ", repoText("span", pull.title), element("div", "", element("code", "muted", pull.rules)), pull.reason && element("div", "muted", pull.reason), ...replyLines(pull)],
      pull.updated, downloads(pull.repo.downloads),
    ],
    columns: {
      repo: (pull) => pull.repo.name,
      ...Object.fromEntries(["number", "state", "title", "rules", "reason", "updated"].map((name) => [name, (pull) => pull[name]])),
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

function unknownRepo(typed) {
  const shared = (key) => [...typed].findIndex((letter, index) => key[index] !== letter) >>> 0;
  const alike = [...repos.values()].map((repo) => [Math.min(shared(repo.key), typed.length), repo])
    .filter(([length]) => length > typed.indexOf("/") + 1).sort(([a], [b]) => b - a).slice(0, 5);
  return [
    element("p", "", "No repo named ", element("b", "", typed), " is in this report. It is mistyped, or has not been scanned."),
    alike.length && element("p", "similar muted", "Similar names: ", alike.flatMap(([, repo]) => [repoLink(repo), " "])),
  ];
}
