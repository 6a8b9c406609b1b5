// Each repository, with its newest commit and its problem.

import { age, badge, el, faint, notice, sha } from "./dom.js";

// Of those without a problem; the rest are a click away.
const MOST_SHOWN = 4;

export function drawRepositories(repositories) {
  const withoutProblem = repositories.filter(({ problem }) => !problem).map(drawRepository);
  const summary = el("summary", {}, `${withoutProblem.length} repositories with no problem`);
  return [
    repositories.filter(({ problem }) => problem).map(drawRepository),
    withoutProblem.length > MOST_SHOWN ? el("details", {}, summary, withoutProblem) : withoutProblem,
  ];
}

function drawRepository(repository) {
  const { name, origin, path, ref, commit, problem, problemCommit } = repository;
  const place = [origin, path].filter(Boolean).join(" · ");
  const isEarlier = problem && commit?.id && commit.id !== problemCommit?.id;
  return el(
    "article",
    { class: "repository" },
    el("p", { title: place }, el("strong", {}, name), " ", ref && badge("idle plain", ref), faint(place)),
    el("p", { title: commit?.subject }, isEarlier && faint("Last read: "), drawCommit(commit)),
    drawProblem(repository),
  );
}

export function drawProblem({ problem, problemCommit, outage }) {
  if (!problem) return null;
  const node = notice("bad", problem);
  if (problemCommit?.id && !outage) node.prepend(el("span", { class: "about" }, drawCommit(problemCommit)));
  return node;
}

const drawCommit = (commit) =>
  commit?.id && [sha(commit.id), commit.subject, faint(` · ${commit.author}`, commit.time && [", ", age(commit.time), " ago"])];
