// The bar at the top: whether what is shown is current, and who is signed in.

import { get, post } from "./api.js";
import { button, byId, el, notice, show } from "./dom.js";

let hasAsked = false;

export function showProblems(problems, isSignedOut = false) {
  const isLive = problems.length === 0;
  document.body.classList.toggle("stale", !isLive);
  byId("link").className = `link ${isLive ? "good" : "bad"}`;
  show(byId("link"), isLive, () => (isLive ? "Live" : "Stale"));
  show(byId("errors"), [problems, isSignedOut], () => {
    const signIn = button("Sign in again", () => location.reload(), "small");
    if (isSignedOut) return notice("bad", "You are no longer signed in, so what is shown is stale. ", signIn);
    return problems.map((problem) => notice("bad", `What is shown is stale, and may be out of date: ${problem}`));
  });
}

export async function showUser() {
  if (hasAsked) return;
  hasAsked = true;
  try {
    const { name, groups, signIn } = await get("user");
    const who = el("span", { title: groups.join(", ") }, name ?? "Read-only");
    show(byId("user"), name, () => signIn && [who, button("Sign out", signOut, "small")]);
  } catch {
    hasAsked = false;
  }
}

async function signOut() {
  try {
    await post("auth/logout", {});
    location.reload();
  } catch (error) {
    alert(`You are still signed in: ${error.message}.`);
  }
}
