// Building and updating the document. Text only ever enters it as text nodes.

const SVG_TAGS = new Set(["svg", "path", "rect", "line", "title"]);
const expanded = new Set(); // ids of the tables and episodes that are shown in full

/** h("td.number", {title: "..."}, children...). Children that are null or false are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value != null) node.setAttribute(name, value);
    }
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

/** Make `node`'s children like `wanted`'s in place, so that a refresh keeps focus, selection and scroll. */
function morph(node, wanted) {
  const next = [...wanted.childNodes];
  const keyed = new Map([...node.children].filter((child) => child.id).map((child) => [child.id, child]));
  for (const [id, child] of keyed) if (!next.some((each) => each.id === id)) child.remove();
  next.forEach((child, position) => {
    const here = node.childNodes[position];
    const old = child.id ? keyed.get(child.id) : !here?.id && here;
    if (!old || old.nodeName !== child.nodeName) return void node.insertBefore(child, here ?? null);
    if (old !== here) node.insertBefore(old, here);
    if (old.nodeType === Node.TEXT_NODE) return void (old.data !== child.data && (old.data = child.data));
    for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of child.attributes)
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    if (!old.classList.contains("plot")) morph(old, child); // a chart owns what is inside it
  });
  while (node.childNodes.length > next.length) node.lastChild.remove();
}

function card(id, title, hint, ...body) {
  return h("section.card", { id }, h("header", h("h3", title), hint && h("span.hint", hint)), body);
}

/** `columns` are [heading, row => cell, class]; a false one is left out. Rows past `limit` wait behind a button. */
function table(id, columns, rows, limit = 8, rowClass = () => "") {
  const shown = expanded.has(id) ? rows : rows.slice(0, limit);
  const kept = columns.filter(Boolean);
  return [
    h(
      "div.scroll",
      h(
        "table",
        h(
          "thead",
          h(
            "tr",
            kept.map(([heading, , style = ""]) => h(`th.${style}`, { scope: "col" }, heading)),
          ),
        ),
        h(
          "tbody",
          shown.map((row) =>
            h(
              `tr.${rowClass(row)}`,
              kept.map(([, cell, style = ""]) => h(`td.${style}`, cell(row))),
            ),
          ),
        ),
      ),
    ),
    rows.length > limit &&
      h(
        "button.more",
        { "data-action": "expand", "data-value": id },
        expanded.has(id) ? "Show fewer" : `Show all ${count(rows.length)}`,
      ),
  ];
}

const STATUS_NAMES = { page: "Page", warning: "Warning", ok: "OK", warming: "Warming" };
const badge = (status, text = STATUS_NAMES[status]) => h(`span.badge.${status}`, text);
// Coverage that is low, though not for long enough to alert, is not shown as green.
const statusBadge = ({ status, coverage }) =>
  status === "ok" && coverage.low ? badge("warming", "No alert") : badge(status);
const muted = (...text) => h("span.muted", text);
const modelLink = (name) => h("a", { href: `#model=${encodeURIComponent(name)}` }, name);
const withCode = (parts) => parts.map((part, position) => (position % 2 ? h("code", part) : part));
const coverageCell = ({ recent, low }) =>
  h(`span.${low ? "low" : ""}`, { title: low ? "Lower than chance explains" : null }, percent(recent));
