// The address holds the whole view, so that going back, reloading and sharing a link all keep it.

const DEFAULTS = { q: "", state: "all", view: "list", focus: "" };
const RELEASE = /^#\/releases\/([a-z0-9-]+\/[a-z0-9-]+(?:@[a-z0-9-]+)?)$/;

let settings = DEFAULTS;

export const linkTo = (name) => `#/releases/${name}`;

// The release whose page is open, if any. Some programs escape the `@` of a link.
export const openedRelease = () => location.hash.replace("%40", "@").match(RELEASE)?.[1];

// The list's filter and view. On a release's page, those of the list that led there.
export const listSettings = () => settings;

export function linkToList(changes = {}) {
  const chosen = Object.entries({ ...settings, ...changes }).filter(([name, value]) => value !== DEFAULTS[name]);
  return chosen.length > 0 ? `#/?${new URLSearchParams(chosen)}` : "#/";
}

export function readAddress() {
  if (openedRelease()) {
    settings = history.state ?? settings;
    history.replaceState(settings, "");
  } else {
    const query = new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
    settings = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, query.get(name) ?? value]));
  }
}

// Adds no entry to the browser's history, as it happens at each key.
export function changeList(changes) {
  settings = { ...settings, ...changes };
  location.replace(linkToList());
}
