// One model in detail.

const worstSeverity = (episode) => (episode.paged == null ? episode.severity : "page");
const growth = ({ width, frozen_width }) => (width != null && frozen_width ? width / frozen_width : null);

function modelSection(model, data) {
  const { calibration } = model;
  const facts = [
    calibration.score && `${calibration.score} score`,
    `${calibration.method} method`,
    `${count(calibration.window_size)} scores in the window`,
    `as of ${moment(model.time || null)}`,
  ];
  const joinFailing = model.alerts.includes("JoinFailing");
  return h(
    "section.stack",
    { id: "model" },
    h(
      "header.title",
      { id: "model-title" },
      h("h2", model.name),
      statusBadge(model),
      h("span.hint", facts.filter(Boolean).join(" · ")),
    ),
    model.active.length > 0 &&
      h(
        "div.stack",
        { id: "active" },
        model.active.map((episode, position) => (position ? aside(episode) : callout(episode))),
      ),
    joinFailing && joinCard(model, data),
    calibration.warming ? warmingCard(model) : tiles(model, data),
    chartCards(model),
    model.episodes.length > 0 && episodesCard(model),
    model.segments.length > 0 && segmentsCard(model),
    model.classes.length > 0 && classesCard(model),
    calibration.targets.length > 1 && targetsCard(model),
    model.versions.length > 0 && versionsCard(model),
    !joinFailing && joinCard(model, data),
    model.notes.length > 0 &&
      card(
        "notes",
        "Changes",
        null,
        table(
          "notes",
          [
            ["When", (note) => moment(note.time), "tight"],
            ["What", (note) => note.text],
          ],
          model.notes.toReversed(),
          5,
        ),
      ),
  );
}

function callout(episode) {
  const times = [
    episode.changed != null && `changed about ${moment(episode.changed)}`,
    `opened ${moment(episode.start)}`,
    episode.end != null && `closed ${moment(episode.end)}`,
  ];
  return h(
    `article.callout.${episode.severity}`,
    h(
      "header",
      badge(episode.severity),
      h("strong", episode.alert),
      episode.segment && h("span", "in ", h("b", episode.segment)),
      h("span.hint", times.filter(Boolean).join(" · ")),
    ),
    h("p.summary", episode.summary),
    episode.next_step[0] !== "" && h("p", h("b", "Next: "), withCode(episode.next_step)),
  );
}

/** A lesser episode takes one line until asked, so that the charts stay near the top. */
function aside(episode) {
  const id = `${episode.alert} ${episode.segment} ${episode.start}`;
  if (expanded.has(id)) return callout(episode);
  return h(
    `article.callout.aside.${episode.severity}`,
    badge(episode.severity),
    h("strong", episode.alert),
    h("span.grows", episode.summary),
    episode.end != null && h("span.hint", "closed"),
    h("button", { "data-action": "expand", "data-value": id }, "More"),
  );
}

function warmingCard({ calibration, join }) {
  return card(
    "warming",
    "Warming up",
    null,
    h(
      "p",
      `${plural(calibration.window_size, "label")} scored so far, and ${plural(join.predictions.pending, "prediction")} `,
      "waiting for one. That is too few for a threshold, so there is no coverage yet.",
    ),
  );
}

function tile(label, value, note, tone = "") {
  return h("div.tile", h("div.hint", label), h(`div.figure.${tone}`, value), h("div.hint", note));
}

function tiles(model, { report }) {
  const target = model.calibration.targets[0];
  const coverage = (name, label) => {
    const { recent, overall, low } = target.intervals[name] ?? {};
    if (overall == null) return null;
    if (report) return tile(label, percent(overall), `overall; ${percent(recent)} at the end`);
    return tile(label, percent(recent), `${percent(overall)} overall`, low ? "low" : "");
  };
  const [ratio, worstClass] = [growth(model), model.classes[0]];
  return h(
    "div.tiles",
    { id: "tiles" },
    tile("Target", exactPercent(model.target), `${count(target.intervals.adaptive.scored)} scored`),
    coverage("served", "Served coverage"),
    coverage("adaptive", "Adaptive coverage"),
    coverage("frozen", "Frozen coverage"),
    target.risk != null &&
      tile("False-negative rate", percent(target.risk), `target ${exactPercent(1 - model.target)}`),
    tile(
      model.calibration.sets ? "Set size" : "Interval width",
      number(model.width),
      ratio == null ? "no baseline yet" : `${ratio.toFixed(2)}× the frozen one`,
    ),
    worstClass?.coverage.low &&
      tile("Worst class", percent(worstClass.coverage.recent), worstClass.name, "low"),
    target.infinite > 0 && tile("Infinite intervals", count(target.infinite), "left out of the width", "low"),
    tile("Exact test alarms", count(model.tests.alarms), "most raise no alert"),
  );
}

function episodesCard({ episodes }) {
  return card(
    "episodes",
    "Episodes",
    "newest first",
    table(
      "episodes",
      [
        ["Severity", (episode) => badge(worstSeverity(episode)), "tight"],
        ["Alert", (episode) => [episode.alert, episode.segment && h("div.hint", episode.segment)], "tight"],
        ["Opened", (episode) => moment(episode.start), "tight"],
        ["Lasted", ({ start, end }) => (end == null ? h("b", "still open") : duration(end - start)), "tight"],
        ["What happened", (episode) => episode.summary, "prose"],
      ],
      episodes,
      6,
    ),
  );
}

const COVERAGE_COLUMNS = [
  ["Coverage", (row) => coverageCell(row.coverage), "number"],
  ["Overall", (row) => percent(row.coverage.overall), "number"],
];
const SCORED_COLUMN = ["Scored", (row) => count(row.coverage.scored), "number"];
const THRESHOLD_COLUMN = ["q̂", (row) => number(row.threshold), "number"];
const STATUS_COLUMN = ["Status", statusBadge, "tight"];
const STREAM_COLUMNS = [
  ...COVERAGE_COLUMNS,
  ["Frozen", (row) => coverageCell(row.frozen), "number"],
  [
    "Width",
    (row) => [number(row.width), growth(row) != null && muted(` ${growth(row).toFixed(2)}×`)],
    "number",
  ],
  SCORED_COLUMN,
];
const alertNames = (row) => row.alerts.length > 0 && h("div.hint", row.alerts.join(", "));

function segmentsCard({ segments, join }) {
  const pooled = join.pooled
    ? `; ${plural(join.pooled, "prediction")} past the stream cap went to __other__`
    : "";
  const scored = sum(segments.map(({ coverage }) => coverage.scored));
  const covered = sum(segments.map(({ coverage }) => coverage.scored * coverage.overall));
  const together = scored ? `; together they cover ${percent(covered / scored)} overall` : "";
  return card(
    "segments",
    "Segments",
    `worst first${together}${pooled}`,
    table(
      "segments",
      [
        STATUS_COLUMN,
        ["Segment", (row) => [row.name, alertNames(row)], "name"],
        ...STREAM_COLUMNS,
        THRESHOLD_COLUMN,
      ],
      segments,
    ),
  );
}

function classesCard({ classes, calibration: { unknown_class_labels: unknown } }) {
  const perClass = classes.some((row) => row.threshold != null);
  const strangers = unknown ? `; ${plural(unknown, "label")} named a class that the model did not list` : "";
  return card(
    "classes",
    "Classes",
    `those with most labels, worst first${strangers}`,
    table(
      "classes",
      [
        ["Class", (row) => row.name, "name"],
        ...COVERAGE_COLUMNS,
        SCORED_COLUMN,
        perClass && THRESHOLD_COLUMN,
      ],
      classes,
    ),
    !perClass &&
      classes[0].coverage.low &&
      h(
        "p.hint",
        "One threshold covers the model as a whole, not each class. Set ",
        h("code", "per_class = true"),
        " to cover each.",
      ),
  );
}

function targetsCard({ calibration }) {
  const rows = calibration.targets.map((target) => ({ ...target, coverage: target.intervals.adaptive }));
  return card(
    "targets",
    "Targets",
    "charts and alerts follow the first",
    table(
      "targets",
      [
        ["Target", (row) => exactPercent(row.target)],
        ...COVERAGE_COLUMNS,
        ["Width", (row) => number(row.width), "number"],
        THRESHOLD_COLUMN,
      ],
      rows,
    ),
  );
}

function versionsCard({ versions }) {
  const share = (total, { scored }) => (scored ? total / scored : null);
  return card(
    "versions",
    "Versions",
    "judged against the same threshold; a lower score is better",
    table(
      "versions",
      [
        ["Version", (row) => row.name || muted("unnamed"), "name"],
        ["First seen", (row) => moment(row.first_seen), "tight"],
        ["Last seen", (row) => moment(row.last_seen), "tight"],
        ["Predictions", (row) => count(row.predictions), "number"],
        ["Scored", (row) => count(row.scored), "number"],
        ["Coverage", (row) => percent(share(row.covered, row)), "number"],
        ["Mean score", (row) => number(share(row.score_sum, row)), "number"],
      ],
      versions.toSorted((one, other) => other.first_seen - one.first_seen),
    ),
  );
}

function joinCard(model, data) {
  const { join } = model;
  const outcomes = (title, counts, received) =>
    h(
      "div",
      h("h4", title),
      h(
        "dl",
        Object.entries(counts).map(([outcome, amount]) =>
          h(`div.${amount ? "" : "muted"}`, h("dt", outcome), h("dd", count(amount))),
        ),
      ),
      received > 0 && h("p.hint", `Latest ${ago(data.daemon.now - received)}`),
    );
  const unmatched = join.labels.waiting + join.labels.orphaned;
  const suspect = model.alerts.includes("JoinFailing") || (unmatched > 0 && unmatched >= join.labels.matched);
  return card(
    "join",
    "Join",
    "every record ends in exactly one outcome",
    suspect && sampleIds(join, data.raw),
    h(
      "div.columns",
      outcomes("Predictions", join.predictions, data.daemon && model.prediction_received),
      outcomes(
        ["Labels ", muted(`of the source ${join.source}`)],
        join.labels,
        data.daemon && model.label_received,
      ),
      timed && sum(join.delay_counts) > 0 && delayBars(join),
    ),
  );
}

function sampleIds(join, raw) {
  if (!raw) return h("p.samples", "Sample ids of both sides need the token. ", tokenButton());
  const side = (title, ids) =>
    h(
      "div",
      h("h4", title),
      ids.length ? ids.map((id) => h("div", h("code", JSON.stringify(id)))) : muted("None lately"),
    );
  return h(
    "div.columns.samples",
    side("Ids of recent predictions", join.prediction_ids),
    side("Ids of labels that found none", join.label_ids),
  );
}

function delayBars({ delay_bounds: bounds, delay_counts: counts, delay_sum }) {
  const edges = ["0", ...bounds.map(shortDuration)];
  const rows = counts
    .map((amount, at) => [
      at < bounds.length ? `${edges[at]} – ${edges[at + 1]}` : `over ${edges[at]}`,
      amount,
    ])
    .slice(counts.findIndex(Boolean), counts.findLastIndex(Boolean) + 1);
  const bar = (amount) =>
    h("svg.bar", h("rect", { width: `${(100 * amount) / Math.max(...counts)}%`, height: "100%", rx: 2 }));
  return h(
    "div",
    h("h4", "Label delay ", muted(`mean ${duration(delay_sum / sum(counts))}`)),
    h(
      "dl",
      rows.map(([label, amount]) =>
        h("div.delay", h("dt", label), bar(amount), h("dd", percent(amount / sum(counts)))),
      ),
    ),
  );
}
