// Everything around the one model: the verdict, the fleet, the replay's summary and the daemon's health.

const tokenButton = () => h("button", { "data-action": "ask-token" }, "Enter token");

/** The one line to read first, as [status, text]. */
function verdict({ models, unowned, daemon }) {
  const named = (status) => {
    const found = models.filter((model) => model.status === status);
    return found.length === 1 ? found[0].name : found.length && plural(found.length, "model");
  };
  const own = [...daemon.problems, ...unowned].map((problem) => problem.severity);
  const total = plural(models.length, "model");
  if (named("page")) return ["page", `Paging for ${named("page")}`];
  if (own.includes("page")) return ["page", "The monitor needs attention"];
  if (named("warning")) return ["warning", `Warning for ${named("warning")}`];
  if (own.length) return ["warning", "No model alerts, but the monitor has a warning"];
  if (!daemon.shards.length) return ["warming", "Standing by"];
  if (!models.length) return ["warming", "Waiting for the first prediction"];
  if (models.every((model) => model.status === "warming")) return ["warming", `${total} warming up`];
  return ["ok", `No alerts on ${total}`];
}

function verdictSection(data) {
  const [status, text] = verdict(data);
  const tally = Object.keys(STATUS_NAMES).map((name) => [
    name,
    data.models.filter((model) => model.status === name).length,
  ]);
  const words = { page: "paging", warning: "warning", ok: "OK", warming: "warming" };
  return h(
    "section.stack",
    { id: "verdict" },
    h(
      "header.title",
      h(`span.light.${status}`),
      h("h1", text),
      data.models.length > 1 &&
        h(
          "span.tally",
          tally.map(([name, amount]) => amount > 0 && badge(name, `${count(amount)} ${words[name]}`)),
        ),
    ),
    data.daemon.problems.map(({ severity, text }) => h(`p.callout.${severity}`, text)),
  );
}

function fleetCard({ models }, shown, filter) {
  const rows = models.filter((model) => model.name.toLowerCase().includes(filter.toLowerCase()));
  const section = card(
    "fleet",
    "Models",
    "worst first",
    table(
      "fleet",
      [
        STATUS_COLUMN,
        ["Model", (row) => [modelLink(row.name), alertNames(row)], "name"],
        ["Target", (row) => exactPercent(row.target), "number"],
        ...STREAM_COLUMNS,
        ["Pending", (row) => count(row.pending), "number"],
        ["Coverage trend", trendLine, "last"],
      ],
      rows,
      8,
      (row) => (row.name === shown ? "selected" : ""),
    ),
    !rows.length && h("p.muted", "No model's name has that in it."),
  );
  if (models.length > 8) {
    section.querySelector("header").append(
      h("input", {
        id: "filter",
        type: "search",
        placeholder: "Filter by name",
        "aria-label": "Filter models by name",
      }),
    );
  }
  return section;
}

function trendLine({ trend, target }) {
  const [width, height] = [110, 24];
  const values = trend.filter((value) => value != null);
  const [low, high] = [Math.min(target - 0.06, ...values), Math.max(target + 0.04, ...values)];
  const y = (value) => (2 + ((high - value) / (high - low)) * (height - 4)).toFixed(1);
  const points = values.map((value, at) => `${((at * width) / (values.length - 1)).toFixed(1)},${y(value)}`);
  return (
    values.length > 1 &&
    h(
      "svg.trend",
      { width, height, role: "img", "aria-label": "Coverage so far" },
      h("line", { x2: width, y1: y(target), y2: y(target) }),
      h("path", { d: `M${points.join("L")}` }),
    )
  );
}

function pagingSection({ report: { title, start, end, episodes }, models }) {
  const judged = models.some((model) => model.coverage.scored > 0);
  const pages = episodes.filter((episode) => worstSeverity(episode) === "page");
  const times = (amount) => ["", "once", "twice"][amount] || `${count(amount)} times`;
  const span = duration(end - start);
  const answer = pages.length
    ? `You would have been paged ${times(pages.length)} in ${span}`
    : judged
      ? `You would not have been paged in ${span}`
      : "Too few labels to judge";
  const rate = pages.length > 1 ? `That is one page every ${duration((end - start) / pages.length)}. ` : "";
  const warnings = episodes.length - pages.length;
  const byAlert = [...Map.groupBy(episodes, (episode) => episode.alert)];
  return h(
    "section.stack",
    { id: "paging" },
    h("header.title", h(`span.light.${pages.length ? "page" : judged ? "ok" : "warming"}`), h("h1", answer)),
    h(
      "p.lead",
      rate,
      warnings ? `${plural(warnings, "warning")} opened without paging. ` : "No warning opened. ",
      muted(`Replay of ${title}, ${day(start)} to ${day(end)}.`),
    ),
    byAlert.length > 0 &&
      card(
        "timeline",
        "Alerts over the replay",
        "an episode notifies once, however long it lasts",
        table(
          "timeline",
          [
            ["Alert", ([alert]) => alert, "tight"],
            ["Pages", ([, own]) => count(own.filter((episode) => pages.includes(episode)).length), "number"],
            [
              "Warnings",
              ([, own]) => count(own.filter((episode) => !pages.includes(episode)).length),
              "number",
            ],
            [
              "Time open",
              ([, own]) => percent(end > start ? timeOpen(own, end) / (end - start) : null),
              "number",
            ],
            [
              h("span.ends", h("span", day(start)), h("span", day(end))),
              ([, own]) => timeline(own, start, end),
              "wide",
            ],
          ],
          byAlert,
          10,
        ),
      ),
  );
}

/** Seconds in which at least one of these episodes was open. */
function timeOpen(episodes, end) {
  let [total, reached] = [0, -Infinity];
  for (const episode of episodes.toSorted((one, other) => one.start - other.start)) {
    total += Math.max((episode.end ?? end) - Math.max(episode.start, reached), 0);
    reached = Math.max(reached, episode.end ?? end);
  }
  return total;
}

function timeline(episodes, start, end) {
  const share = (seconds) => (100 * seconds) / (end - start || 1);
  const bar = (episode) =>
    h(
      `rect.${worstSeverity(episode)}`,
      {
        x: `${Math.min(share(episode.start - start), 99.6)}%`,
        height: "100%",
        rx: 2,
        width: `${Math.max(share((episode.end ?? end) - episode.start), 0.4)}%`,
      },
      h("title", `${episode.model} ${episode.segment}\n${moment(episode.start)}\n${episode.summary}`),
    );
  const pagesOnTop = episodes.toSorted(
    (one, other) => (worstSeverity(one) === "page") - (worstSeverity(other) === "page"),
  );
  return h("svg.timeline", pagesOnTop.map(bar));
}

function emptyCard({ daemon }) {
  if (!daemon)
    return card("empty", "No model", null, h("p", "The replay held no prediction that could be used."));
  if (!daemon.shards.length) {
    return card(
      "empty",
      "This process owns no shard",
      null,
      h("p", "Its models appear here once it has taken one over."),
    );
  }
  if (daemon.shards.some((shard) => shard.broker_up != null)) {
    return card(
      "empty",
      "Send a first event",
      "models appear by themselves",
      h("p", "Produce a message like this to the predictions topic, and its label to the labels topic:"),
      h("pre", '{"id": "1", "model": "eta", "prediction": 12.5}\n{"id": "1", "label": 14}'),
      h(
        "p",
        "If the topics already hold records, ",
        h("code", "conformal-monitor check --config FILE"),
        " shows how they are read.",
      ),
    );
  }
  const post = (path, body) =>
    `curl ${new URL(path, location.href)} -H 'Content-Type: application/json' \\\n  -d '${body}'`;
  return card(
    "empty",
    "Send a first event",
    "models appear by themselves",
    h("p", "Post a prediction, and its label whenever you learn it:"),
    h(
      "pre",
      post("v1/predictions", '{"id": "1", "model": "eta", "prediction": 12.5}'),
      "\n",
      post("v1/labels", '{"id": "1", "label": 14}'),
    ),
    h(
      "p",
      "If the monitor has a token, add ",
      h("code", '-H "Authorization: Bearer $TOKEN"'),
      ". To watch real data first, run ",
      h("code", "conformal-monitor demo"),
      ".",
    ),
  );
}

function rejectedCard({ rejected: { counts, latest }, raw }) {
  return (
    counts.length > 0 &&
    card(
      "rejected",
      "Rejected records",
      "of all models, newest first",
      h(
        "p.tally",
        counts.map(([kind, reason, amount]) => badge("warming", `${plural(amount, kind)}: ${reason}`)),
      ),
      latest.length > 0 &&
        table(
          "rejected",
          [
            ["When", (row) => [instant(row.time), h("div.hint", row.origin)], "tight"],
            ["Record", (row) => [row.kind, h("div.hint", row.model)], "name"],
            [
              "Reason",
              (row) => [
                h("b", row.reason),
                row.message && `: ${row.message}`,
                row.excerpt && h("div", h("code", row.excerpt)),
              ],
              "prose",
            ],
          ],
          latest,
          5,
        ),
      !raw && h("p", "The records themselves need the token. ", tokenButton()),
    )
  );
}

function healthCard({ version, started, now, shards }) {
  const broker = ({ broker_up, partitions }) =>
    broker_up == null
      ? "HTTP"
      : broker_up
        ? `Kafka, ${plural(partitions, "partition")}`
        : badge("page", "Kafka is down");
  const kafka = shards.some((shard) => shard.broker_up != null);
  return card(
    "health",
    "Monitor",
    `version ${version}, up for ${duration(now - started)}`,
    shards.length > 0 &&
      table(
        "health",
        [
          ["Shard", (shard) => shard.name, "name"],
          ["Input", broker],
          ["Store", (shard) => (shard.store_ok ? bytes(shard.store_bytes) : badge("page", "Failing"))],
          ["Models", (shard) => count(shard.models), "number"],
          kafka && ["Records behind", (shard) => count(shard.lag), "number"],
          kafka && [
            "Lost to retention",
            (shard) => h(`span.${shard.lost ? "low" : ""}`, count(shard.lost)),
            "number",
          ],
          ["Last checkpoint", ({ committed }) => (committed ? ago(now - committed) : NONE), "number"],
        ],
        shards,
      ),
  );
}
