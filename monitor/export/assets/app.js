// The page's state, its refresh loop and what the controls do.

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;
const root = document.getElementById("app");
const embedded = document.getElementById("data").textContent;
const state = {
  data: embedded ? JSON.parse(embedded) : null,
  failure: "", // why the latest refresh failed
  updated: null,
  filter: "",
  token: "", // in memory only
  askingToken: false,
  tokenRefused: false,
};
timed = state.data?.report.timed ?? true;
let request = null;
let timer = null;

const chosenModel = () => new URLSearchParams(location.hash.slice(1)).get("model");

function shownModel() {
  const details = state.data?.details ?? [];
  return details.find((model) => model.name === chosenModel()) ?? details[0];
}

/** With no choice made, follow the worst model while any alerts, and otherwise stay with the one on show. */
function modelToFetch() {
  return chosenModel() ?? (state.data?.models[0]?.alerts.length ? null : shownModel()?.name);
}

async function fetchData(signal) {
  const model = modelToFetch();
  const response = await fetch(`v1/page${model == null ? "" : `?model=${encodeURIComponent(model)}`}`, {
    cache: "no-store",
    headers: state.token ? { Authorization: `Bearer ${state.token}` } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
  });
  const data = response.ok ? await response.json() : null;
  if (state.token && (data ? !data.raw : response.status === 401)) {
    Object.assign(state, { token: "", askingToken: true, tokenRefused: true });
    return fetchData(signal);
  }
  if (!data) throw new Error(`It answered with status ${response.status}.`);
  return data;
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController());
  try {
    const data = await fetchData(signal);
    // After an upgrade, this script may not understand the new data.
    if (state.data && state.data.daemon.version !== data.daemon.version) location.reload();
    Object.assign(state, { data, failure: "", updated: Date.now() / 1000 });
  } catch (error) {
    if (signal.aborted) return; // a newer request took over
    state.failure = error.name === "Error" ? error.message : "It does not answer.";
  }
  timer = setTimeout(refresh, REFRESH_MS);
  render();
}

function render() {
  const { data, failure } = state;
  const model = shownModel();
  if (model?.name !== charted?.name) zoom = null;
  morph(
    root,
    h(
      "div",
      topBar(),
      h(
        "main.stack",
        { id: "main" },
        failure && unreachable(),
        state.askingToken && tokenForm(),
        data && h(`div.stack.${failure ? "stale" : ""}`, { id: "content" }, content(data, model)),
      ),
    ),
  );
  drawCharts(model);
  if (!embedded)
    showInTab(...(failure ? ["page", "Monitor unreachable"] : data ? verdict(data) : ["warming", "Loading"]));
}

function content(data, model) {
  const missing = chosenModel() != null && !data.models.some(({ name }) => name === chosenModel());
  return [
    data.report ? pagingSection(data) : !state.failure && verdictSection(data),
    data.unowned.length > 0 && h("div.stack", { id: "unowned" }, data.unowned.map(callout)),
    missing && h("p.callout.warning", { id: "missing" }, `There is no model named ${chosenModel()} here.`),
    data.models.length > 1 && fleetCard(data, model.name, state.filter),
    model ? modelSection(model, data) : emptyCard(data),
    rejectedCard(data),
    data.daemon && healthCard(data.daemon),
  ];
}

function topBar() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const status = embedded
    ? "Replay report"
    : state.updated
      ? `Updated ${clock(state.updated)}`
      : "Connecting";
  return h(
    "nav",
    { id: "bar" },
    h("a.brand", { href: "#" }, "conformal-monitor"),
    h("span.hint", timed ? `${status} · times in ${zone}` : status),
    h("button", { "data-action": "theme" }, isDark() ? "Light" : "Dark"),
  );
}

function unreachable() {
  const age = state.updated && ` What is below is from ${clock(state.updated)}, and says nothing about now.`;
  return h(
    "section.callout.page",
    { id: "unreachable", role: "alert" },
    h("h1", "The monitor is unreachable"),
    h("p", state.failure, age, " This page keeps trying."),
  );
}

function tokenForm() {
  return h(
    "form.card.token",
    { id: "token" },
    h("label", { for: "token-value" }, "Bearer token"),
    h("input", { id: "token-value", type: "password", autocomplete: "off", required: "", pattern: "[ -~]+" }),
    h("button", "Show records"),
    state.tokenRefused
      ? h("span.low", { role: "alert" }, "That token was refused.")
      : h("span.hint", "It is forgotten when you leave the page."),
  );
}

function showInTab(status, text) {
  const dot = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r=".8" fill="${colour(status)}"/></svg>`;
  const icon = document.querySelector("link[rel=icon]");
  const address = `data:image/svg+xml,${encodeURIComponent(dot)}`;
  if (icon.href !== address) icon.href = address;
  document.title = `${text} · conformal-monitor`;
}

function setZoom(range) {
  zoom = range;
  render();
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => document.documentElement.classList.contains("dark");

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  render();
}

const ACTIONS = {
  expand: (id) => (expanded.delete(id) || expanded.add(id)) && render(),
  zoom: (span) => setZoom(span ? { span: Number(span) } : null),
  theme: () => setDark(!isDark()),
  "ask-token": () => {
    state.askingToken = true;
    render();
    document.getElementById("token-value").focus();
  },
};

root.addEventListener("click", ({ target }) => {
  const { action, value } = target.closest("[data-action]")?.dataset ?? {};
  ACTIONS[action]?.(value);
});
root.addEventListener("input", ({ target }) => {
  if (target.id !== "filter") return;
  state.filter = target.value;
  render();
});
root.addEventListener("submit", (event) => {
  event.preventDefault();
  const token = document.getElementById("token-value").value.trim();
  Object.assign(state, { token, askingToken: false, tokenRefused: false });
  refresh();
});
addEventListener("hashchange", async () => {
  expanded.clear();
  await (embedded ? render() : refresh());
  if (chosenModel() != null) document.getElementById("model-title")?.scrollIntoView({ block: "nearest" });
});
systemDark.addEventListener("change", ({ matches }) => setDark(matches));
new ResizeObserver(() => requestAnimationFrame(() => drawCharts(charted))).observe(root);

setDark(systemDark.matches);
if (!embedded) {
  // A background tab's timers are slowed, so what it shows on return may be old.
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
}
