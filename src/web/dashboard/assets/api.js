// Requests to the daemon.

export const SECOND = 1000;

// Relative, for a proxy that adds a prefix; and without a login, which fetch would refuse.
const urlOf = (path) => new URL(path, location.origin + location.pathname);

// Rejects with an error whose message a person can read, and whose `status` is the server's, if it answered.
async function send(path, deadline, options) {
  try {
    const response = await fetch(urlOf(path), { ...options, signal: AbortSignal.timeout(deadline) });
    const text = await response.text();
    const isJson = response.headers.get("Content-Type")?.includes("json");
    return { status: response.status, tag: response.headers.get("ETag"), body: isJson && text ? JSON.parse(text) : null };
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? "the daemon did not answer in time" : "the daemon cannot be reached");
  }
}

const refusal = ({ status, body }) =>
  Object.assign(new Error(body?.errors?.[0]?.message ?? `the server answered ${status}`), { status });

// `body` is null if `tag` is still current.
export async function getIfChanged(route, deadline, tag) {
  const answer = await send(`api/v1/${route}`, deadline, { headers: tag ? { "If-None-Match": tag } : {} });
  if (answer.status !== 304 && !(answer.status === 200 && answer.body)) throw refusal(answer);
  return answer;
}

export const get = async (route, deadline = 40 * SECOND) => (await getIfChanged(route, deadline)).body;

// An action that has run and failed has a report too, with `releases`.
export async function post(path, options) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(options) };
  const answer = await send(path, 31 * 60 * SECOND, request);
  if (answer.status >= 300 && !answer.body?.releases) throw refusal(answer);
  return answer.body;
}
