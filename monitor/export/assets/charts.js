// A model's charts. They share one time axis, one cursor and one zoom.

const EVIDENCE_FLOOR = -8;
const plots = new Map(); // by the id of their element
let charted = null; // the model that they show
let zoom = null; // [from, to], or null for all of it

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const hasValues = (values) => values.some((value) => value != null);
const floored = (evidence) => evidence.map((value) => value && Math.max(value, EVIDENCE_FLOOR));

function chartsOf(model) {
  const { series, calibration } = model;
  const line = (label, values, tone, dash) => ({ label, values, tone, dash });
  const charts = [
    {
      id: "coverage",
      title: "Coverage",
      height: 230,
      format: percent,
      tick: exactPercent,
      hint: `last ${count(calibration.gauge_span)} scored; the green band is what chance alone explains`,
      level: model.target,
      band: model.band,
      within: [0, 1],
      lines: [
        line("Adaptive", series.adaptive, "adaptive"),
        line("Served", series.served, "served"),
        line("Frozen", series.frozen, "frozen"),
      ],
    },
    {
      id: "width",
      title: calibration.sets ? "Set size" : "Interval width",
      hint: "the price of that coverage",
      lines: [
        line("Adaptive", series.width, "adaptive"),
        line("Frozen", series.frozen_width, "frozen", [5, 4]),
      ],
    },
    {
      id: "evidence",
      title: "Evidence of change",
      hint: "log scale; at 0 the exact test alarms (dots) and starts again",
      level: 0,
      levelTone: "page",
      showsAlarms: true,
      lines: [
        line("Predictions alone", floored(series.prediction_evidence), "faint"),
        line("Errors", floored(series.evidence), "adaptive"),
      ],
    },
    {
      id: "threshold",
      title: "Threshold q̂",
      hint: `on the ${calibration.score} score`,
      lines: [
        line("Adaptive", series.threshold, "adaptive"),
        line("Lower side", series.lower_threshold, "served"),
        line("Frozen", series.frozen_threshold, "frozen", [5, 4]),
      ],
    },
    {
      id: "alpha",
      title: "Working α",
      hint: "under the dashed line, it is making up for misses",
      level: +(1 - model.target).toFixed(10),
      levelTone: "muted",
      lines: [line("α", series.alpha, "adaptive")],
    },
  ];
  return charts.map((chart) => ({ ...chart, lines: chart.lines.filter(({ values }) => hasValues(values)) }));
}

function chartCards(model) {
  if (model.series.time.length < 2) {
    return h("section.card.muted", { id: "no-charts" }, "Charts start once the model's clock has moved on.");
  }
  const [first, ...rest] = chartsOf(model)
    .filter((chart) => chart.lines.length)
    .map((chart) =>
      card(`${chart.id}-card`, chart.title, chart.hint, h("div.plot", { id: `${chart.id}-plot` })),
    );
  first.querySelector("header").append(rangeButtons(model));
  first.append(
    h(
      "p.hint",
      "Adaptive is the monitor's own interval, frozen is the baseline's threshold left alone",
      hasValues(model.series.served) ? ", and served is what users got. " : ". ",
      "Shading marks episodes: ",
      h("span.swatch.page"),
      "paged, ",
      h("span.swatch.warning"),
      "warning. Drag to zoom.",
    ),
  );
  return [first, h("div.grid", { id: "charts" }, rest)];
}

function rangeButtons({ series: { time } }) {
  const useful = (span) => timed && span * 2 < time.at(-1) - time[0] && span > time.at(-1) - time.at(-6);
  const spans = [900, 3600, 86400, 604800, 2592000].filter(useful).slice(-3);
  const button = (text, span, pressed) =>
    h("button", { "data-action": "zoom", "data-value": span, "aria-pressed": pressed }, text);
  return h(
    "span.ranges",
    spans.map((span) => button(shortDuration(span), span, zoom?.span === span)),
    button("All", "", zoom === null),
  );
}

function shownRange() {
  const { time } = charted.series;
  if (zoom?.span) return [time.at(-1) - zoom.span, time.at(-1)];
  return zoom ? [zoom.from, zoom.to] : [time[0], time.at(-1)];
}

/** Bring the charts into line with `model`, once their elements are in the document. */
function drawCharts(model) {
  charted = model;
  const charts = new Map((model ? chartsOf(model) : []).map((chart) => [`${chart.id}-plot`, chart]));
  const shape = (chart) =>
    JSON.stringify([colour("text"), chart?.level, chart?.lines.map((line) => line.label)]);
  for (const [id, plot] of plots) {
    if (plot.root.isConnected && plot.shape === shape(charts.get(id))) continue;
    plot.destroy();
    plots.delete(id);
  }
  for (const [id, chart] of charts) {
    const element = document.getElementById(id);
    if (!element) continue;
    const data = [model.series.time, ...chart.lines.map((line) => line.values)];
    if (!plots.has(id))
      plots.set(
        id,
        Object.assign(new uPlot(options(chart, element), data, element), { shape: shape(chart) }),
      );
    const plot = plots.get(id);
    plot.batch(() => {
      if (plot.width !== element.clientWidth)
        plot.setSize({ width: element.clientWidth, height: plot.height });
      plot.setData(data);
    });
  }
}

function options(chart, element) {
  const { format = number, tick = number } = chart;
  const axis = {
    stroke: colour("muted"),
    font: `11px ${colour("font")}`,
    ticks: { show: false },
    grid: { stroke: colour("grid"), width: 1 },
  };
  const latest = (plot, column) => plot.data[column].findLast((value) => value != null);
  return {
    width: element.clientWidth,
    height: chart.height ?? 150,
    padding: [10, 26, 0, 0],
    cursor: {
      y: false,
      sync: { key: "model" },
      drag: { setScale: false },
      bind: { dblclick: () => () => setZoom(null) },
    },
    scales: {
      x: { time: timed, range: shownRange },
      y: { range: (plot, low, high) => valueRange(chart, low, high) },
    },
    axes: [
      { ...axis, size: 26, space: 90, values: timeTicks },
      { ...axis, size: 52, space: 26, values: (plot, ticks) => ticks.map(tick) },
    ],
    series: [
      { label: "", value: (plot, time) => (time == null ? "Latest" : instant(time)) },
      ...chart.lines.map(({ label, tone, dash }, column) => ({
        label,
        dash,
        stroke: colour(tone),
        width: ["adaptive", "served"].includes(tone) && !chart.showsAlarms ? 1.5 : 1.1,
        points: { show: false },
        value: (plot, value, _, at) => format(at == null ? latest(plot, column + 1) : value),
      })),
    ],
    legend: { markers: { width: 0, fill: (plot, column) => colour(chart.lines[column - 1].tone) } },
    hooks: {
      drawClear: [(plot) => paint(plot, () => drawBackground(plot, chart))],
      draw: [drawMarks, drawAlarms].map((draw) => (plot) => paint(plot, () => draw(plot, chart))),
      setSelect: [zoomToSelection],
    },
  };
}

function timeTicks(plot, ticks, axis, space, step) {
  const year = { month: "short", year: "numeric" };
  const date = { day: "numeric", month: "short" };
  const time = { timeStyle: step < 60 ? "medium" : "short" };
  const atMidnight = (tick) => clock(tick) === "00:00:00";
  return ticks.map((tick) =>
    dated(step >= 28 * 86400 ? year : step >= 86400 || atMidnight(tick) ? date : time)(tick),
  );
}

function valueRange({ level, band, within = [-Infinity, Infinity] }, low, high) {
  const reach = band ? charted.band : 0;
  const values = [low, high, level - reach, level + reach].filter(Number.isFinite);
  if (!values.length) return [0, 1];
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = (most - least || Math.abs(most) || 1) * 0.08;
  return [Math.max(least - margin, within[0]), Math.min(most + margin, within[1])];
}

function zoomToSelection(plot) {
  const { left, width } = plot.select;
  if (width < 4) return;
  plot.setSelect({ width: 0, height: 0 }, false);
  if (plot.cursor.event) setZoom({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + width, "x") });
}

/** Draw inside the plotting area, and leave the canvas's settings as uPlot had them. */
function paint({ ctx, bbox }, draw) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  draw();
  ctx.restore();
}

function drawBackground(plot, chart) {
  const { ctx, bbox } = plot;
  const x = (time) => plot.valToPos(time, "x", true);
  const y = (value) => plot.valToPos(value, "y", true);
  const latest = charted.series.time.at(-1);
  // One path a severity, so that overlapping episodes do not darken.
  for (const severity of ["warning", "page"]) {
    ctx.beginPath();
    for (const episode of charted.episodes.filter((each) => worstSeverity(each) === severity)) {
      // Labels can open an episode after the latest prediction, which is where the charts end.
      const [from, to] = [episode.start, episode.end ?? Infinity].map((time) => x(Math.min(time, latest)));
      ctx.rect(Math.min(from, to - 2), bbox.top, Math.max(to - from, 2), bbox.height);
    }
    ctx.fillStyle = colour(`${severity}-shade`);
    ctx.fill();
  }
  if (chart.band) {
    const [top, bottom] = [y(chart.level + charted.band), y(chart.level - charted.band)];
    ctx.fillStyle = colour("ok-shade");
    ctx.fillRect(bbox.left, top, bbox.width, bottom - top);
  }
}

function drawMarks(plot, chart) {
  const { ctx, bbox } = plot;
  const dashed = (tone, ...ends) => {
    ctx.strokeStyle = ctx.fillStyle = colour(tone);
    ctx.beginPath();
    ctx.moveTo(...ends.slice(0, 2));
    ctx.lineTo(...ends.slice(2));
    ctx.stroke();
  };
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([4 * devicePixelRatio, 4 * devicePixelRatio]);
  if (chart.level != null) {
    const y = plot.valToPos(chart.level, "y", true);
    dashed(chart.levelTone ?? "ok", bbox.left, y, bbox.left + bbox.width, y);
  }
  Object.assign(ctx, {
    font: `${11 * devicePixelRatio}px ${colour("font")}`,
    textAlign: "left",
    textBaseline: "top",
  });
  let taken = 0; // labels are left out where they would overlap
  for (const { time, text } of marksOf(charted)) {
    const x = plot.valToPos(time, "x", true);
    if (x <= bbox.left) continue;
    dashed("mark", x, bbox.top, x, bbox.top + bbox.height);
    if (!chart.band || x < taken) continue;
    const width = ctx.measureText(text).width + 6 * devicePixelRatio;
    const flipped = x + width > bbox.left + bbox.width;
    ctx.fillText(text, flipped ? x - width : x + 4 * devicePixelRatio, bbox.top + 3 * devicePixelRatio);
    taken = x + width;
  }
}

/** An alarm resets the evidence between two samples, so the line itself seldom reaches the level. */
function drawAlarms(plot, chart) {
  if (!chart.showsAlarms) return;
  const { ctx } = plot;
  const { time, alarms } = charted.series;
  ctx.fillStyle = colour("page");
  time.forEach((sampled, at) => {
    if (!(alarms[at] > alarms[at - 1])) return;
    ctx.beginPath();
    ctx.arc(
      plot.valToPos(sampled, "x", true),
      plot.valToPos(0, "y", true),
      2 * devicePixelRatio,
      0,
      2 * Math.PI,
    );
    ctx.fill();
  });
}

function marksOf({ versions, notes }) {
  const byAge = versions.toSorted((one, other) => one.first_seen - other.first_seen);
  return [
    ...byAge.slice(1).map(({ name, first_seen }) => ({ time: first_seen, text: name.slice(0, 24) })),
    ...notes.filter(({ action }) => action !== "version").map(({ time, action }) => ({ time, text: action })),
  ].sort((one, other) => one.time - other.time);
}
