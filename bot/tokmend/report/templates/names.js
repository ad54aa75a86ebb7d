// Finds the repo that a typed name means.

// `owner/name`, if the text is a repo's name or any address within it.
function typedName(text) {
  const trimmed = text.trim().toLowerCase();
  const hub = `${data.hub.toLowerCase()}/`;
  const path = trimmed.startsWith(hub) ? trimmed.slice(hub.length)
    : trimmed.replace(/^(https?:\/\/[^/]+\/|(www\.)?(huggingface|hf)\.co\/|hf:\/\/(models\/)?)/, "");
  if (path === trimmed) return /^[\w.-]+\/[\w.~-]+(@\S+)?\/?$/.test(path) ? path.replace(/\/$/, "") : null;
  return path.replace(/([?#]|\/(tree|blob|resolve|discussions|commits?)(\/|$)).*/, "").split("/").slice(0, 2).join("/").replace(/\/$/, "");
}

const lookUp = (name) => repos.get(name) ?? formerNames.get(name);

const withoutOwner = (key) => key.slice(key.indexOf("/") + 1);
const reposCalled = (word) => [...repos.values()].filter((repo) => withoutOwner(repo.key) === word);

// The one repo with this name after its owner's, unless the word is also part of other names.
function onlyRepoCalled(word) {
  const holding = [...repos.values()].filter((repo) => repo.key.includes(word));
  return holding.length === 1 && withoutOwner(holding[0].key) === word ? holding[0] : undefined;
}

// The number of letters to add, drop or replace to make one text of the other.
function editDistance(first, second) {
  let above = Array.from({ length: second.length + 1 }, (_, column) => column);
  for (let row = 1; row <= first.length; row += 1) {
    const current = [row];
    for (let column = 1; column <= second.length; column += 1) {
      const replacing = above[column - 1] + (first[row - 1] === second[column - 1] ? 0 : 1);
      current.push(Math.min(replacing, above[column] + 1, current[column - 1] + 1));
    }
    above = current;
  }
  return above[second.length];
}

// Up to five repos whose name is a slip away from the typed one, or begins with it.
function similarRepos(typed) {
  const name = withoutOwner(typed);
  const slips = name.length < 5 ? 1 : Math.max(2, Math.floor(name.length / 6));
  const isNear = (other) => (name.length > 2 && other.startsWith(name))
    || (Math.abs(other.length - name.length) <= slips && editDistance(name, other) <= slips);
  return [...repos.values()].filter((repo) => isNear(withoutOwner(repo.key)))
    .map((repo) => [editDistance(typed, name === typed ? withoutOwner(repo.key) : repo.key), repo])
    .sort(([first], [second]) => first - second).slice(0, 5).map(([, repo]) => repo);
}
