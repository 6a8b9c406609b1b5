// The sign-in page. Either way of signing in returns to the view that was asked for.

const byId = (id) => document.getElementById(id);
// Without a login, which fetch would refuse.
const root = new URL(byId("retry").getAttribute("href"), location.origin + location.pathname);

function enter() {
  history.replaceState(null, "", root.pathname + location.hash);
  location.reload();
}

byId("provider").search = new URLSearchParams({ fragment: location.hash.slice(1) });

byId("retry").addEventListener("click", (event) => {
  event.preventDefault();
  enter();
});

byId("with-token").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const response = await fetch(new URL("auth/token", root), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ token: byId("token").value }),
      signal: AbortSignal.timeout(30_000),
    });
    if (response.ok) return enter();
    byId("refusal").textContent = `Not signed in: ${(await response.json()).errors[0].message}.`;
  } catch {
    byId("refusal").textContent = "The daemon cannot be reached. Try again in a moment.";
  }
});
