// The keys that work beyond Tab and Enter.

import { byId } from "./dom.js";
import { bestMatch } from "./overview.js";
import { linkTo, linkToList, openedRelease } from "./route.js";

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (openedRelease()) {
    if (event.key === "Escape") location.hash = linkToList();
    return;
  }
  const [filter, focused] = [byId("filter"), document.activeElement];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && focused !== filter) {
    filter.focus();
    filter.select();
  } else if (event.key === "Enter" && focused === filter) {
    const name = bestMatch();
    if (name) location.hash = linkTo(name);
  } else if (step && (focused === filter || focused.matches("#overview a.name"))) {
    const links = [...byId("overview").querySelectorAll("a.name")].filter((link) => link.checkVisibility());
    (links[links.indexOf(focused) + step] ?? (step < 0 ? filter : focused)).focus();
  } else {
    return;
  }
  event.preventDefault();
}
