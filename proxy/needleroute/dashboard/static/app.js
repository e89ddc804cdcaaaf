import { barChart } from "./charts.js";
import { advice, badge, compact, dollars, element, empty, milliseconds, percent, show, table, whole } from "./dom.js";

const REFRESH_MS = 5000;
const CANDIDATES_SHOWN = 5;
const CAUSE_COLOURS = ["amber", "red", "violet", "blue", "grey"];
const period = document.getElementById("period");

async function ask(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The dashboard has stopped. Run `needleroute dashboard` again.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function figure(label, value, note) {
  return element("section", "", element("h2", "", label), element("strong", "", value), element("p", "", note));
}

function showUsage(metrics) {
  show("figures",
    figure("Tokens saved", compact(metrics.tokens_saved), `${compact(metrics.tokens_used)} used`),
    figure("Dollars saved", dollars(metrics.usd_saved), `at ${dollars(metrics.usd_per_million_tokens)} a million tokens`),
    figure("Decided locally", percent(metrics.local_share), `of ${whole(metrics.routes)} routes`),
    figure("Searches", whole(metrics.searches), `and ${whole(metrics.calls)} tool calls`),
  );
  const nothing = (what) =>
    metrics.enabled ? `No ${what} in this period. This fills in as your agent works.` : "metrics.enabled is off.";
  const series = (cause, colour) => ({
    label: cause.replaceAll("_", " "), colour, value: (step) => step.routes[cause] ?? 0,
  });
  const causes = Object.keys(metrics.escalation_reasons).map((cause, index) =>
    series(cause, CAUSE_COLOURS[index] ?? "grey"));
  const savings = { label: "saved", colour: "blue", value: (step) => step.tokens_saved };

  show("routes", metrics.routes ? barChart(metrics.timeline, [series("local", "green"), ...causes]) : empty(nothing("routes")));
  if (metrics.timeline.some((step) => step.tokens_saved > 0)) show("savings", barChart(metrics.timeline, [savings]));
  else show("savings", empty(metrics.total_decisions
    ? "None. With this few tools, listing them all costs less: consider mode: direct."
    : nothing("searches")));
  show("tools", table(["Tool", ">Picked", ">Called"],
    metrics.top_tools.slice(0, 5).map((row) => [row.tool, whole(row.picked), whole(row.called)]), nothing("tool use")));
  show("latency", table(["", ">p50", ">p95", ">p99"],
    Object.entries(metrics.latency_ms).map(([kind, ranks]) => [kind, ...Object.values(ranks).map(milliseconds)]),
    nothing("requests")));
  show("method", metrics.method);
}

function budgetRow(budget) {
  const meter = element("meter", "");
  Object.assign(meter, { value: budget.utilization, low: 0.8, high: 0.99, optimum: 0, title: percent(budget.utilization) });
  const limit = budget.limit_usd === null ? "" : ` of ${dollars(budget.limit_usd)}`;
  return [`${budget.scope} ${budget.name}`, meter, dollars(budget.spent_usd) + limit];
}

function showHealth(report) {
  const backend = report.backend ? `${report.backend} backend` : "indexing";
  show("summary", `${whole(report.tools)} tools · ${backend}`);
  show("servers", table(["Server", "State", ">Tools"],
    report.servers.map((server) => [server.name, badge(server.needs_login ? "login" : server.state), whole(server.tools)]),
    "No servers yet. `needleroute init` imports your editor's."));
  show("endpoints", table(["Endpoint", "Breaker", ">ms"],
    report.endpoints.map((endpoint) => [endpoint.id, badge(endpoint.state), milliseconds(endpoint.latency_ms)]),
    "None configured, so nothing is sent to an LLM."));
  show("budgets", table(["Budget", "", ">Spent"], report.budgets.map(budgetRow), "No endpoints, so nothing is spent."));
  show("changes", table(["Tool", "State"],
    report.changed_tools.map((tool) => [tool.id, badge(tool.blocked ? "blocked" : "changed")]),
    "No tool has changed since it was approved."));
  document.getElementById("problems").hidden = !report.problems.length;
  show("problems", ...report.problems.map(({ subject, problem, fix }) =>
    element("div", "", element("p", "", element("b", "", `${subject}: `), problem), advice("muted", fix))));
}

async function refresh() {
  const asked = period.value;
  try {
    const report = await ask(`api/overview?last=${asked}`);
    if (asked !== period.value) return;
    showHealth(report);
    if (report.metrics) showUsage(report.metrics);
  } catch (error) {
    show("summary", element("span", "error", error.message));
  }
}

async function tryRequest(event) {
  event.preventDefault();
  show("decision", element("p", "muted", "Routing…"));
  try {
    const decision = await ask("api/try", { method: "POST", body: document.getElementById("request").value });
    const call = decision.tool ? `${decision.tool.id} ${decision.arguments ? JSON.stringify(decision.arguments) : ""}` : "";
    const reason = decision.reason.replace("; no provider is configured", "");
    const rows = decision.candidates.slice(0, CANDIDATES_SHOWN).map((tool) =>
      [tool.id, badge(tool.risk), tool.description, tool.score.toFixed(2)]);
    show("decision",
      element("p", "", badge(decision.decided_by), " ", element("b", "", call), " ",
        element("span", "muted", `${reason} · ${milliseconds(decision.latency_ms)} ms`)),
      table(["Candidate", "Risk", "Description", ">Score"], rows, "No tool matches."));
  } catch (error) {
    show("decision", element("p", "error", error.message));
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, REFRESH_MS);
}

document.getElementById("try").addEventListener("submit", tryRequest);
period.addEventListener("change", refresh);
poll();
