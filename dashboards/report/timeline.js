// A tree's timeline, and its zoom.

const OUTCOMES = ["completed", "replayed", "exhausted", "cancelled", "failed", "refused"];
const CALL = "#27538f";
// A finger on the chart must scroll the page, so there the buttons alone zoom.
const canDrag = !matchMedia("(any-pointer: coarse)").matches;

function colourOf(outcome) {
  const style = getComputedStyle(document.documentElement);
  return style.getPropertyValue(`--${OUTCOMES.includes(outcome) ? outcome : "unfinished"}`);
}

function shortLabel(text, length) {
  const letters = [...text];
  return plain(letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text);
}

function drawTimeline(card, width) {
  const { agents, calls, unit } = dataIn(card);
  const of = (kind) => calls.filter((call) => call.kind === kind);
  const outcomes = Map.groupBy(agents, (agent) => agent.outcome);
  const traces = [
    ...[...outcomes].flatMap(([outcome, those]) => agentTraces(outcome, those)),
    bars(of("model").filter(lasts), "model call", CALL, 0.26),
    // A transcript logs only when a call ended, so such a call has no length to draw.
    marks(of("model").filter((call) => !lasts(call)), "model call", CALL, "line-ns-open", "❘"),
    marks(of("tool"), "tool call", "#fff", "diamond", "◇"),
    marks(of("denied"), "denied tool call", colourOf("refused"), "diamond", "◆"),
  ];
  const end = Math.max(...[...agents, ...calls].map((each) => each.end)) || 1;
  const whole = [-end / 50, end * 1.02];
  return draw(card.querySelector(".timeline"), traces, {
    width,
    height: 44 + 24 * agents.length,
    barmode: "overlay",
    dragmode: canDrag && "zoom",
    meta: { whole },
    shapes: markedBands(card),
    xaxis: {
      ticksuffix: ` ${unit}`, tickformat: ",~g", range: [...whole], automargin: true, tickangle: 0,
      showgrid: true, zeroline: false,
    },
    yaxis: {
      tickvals: agents.map((each) => each.row),
      ticktext: agents.map((each) => shortLabel(each.name, width < 500 ? 13 : 30)),
      range: [agents.length - 0.4, -0.6], automargin: true, fixedrange: true, showgrid: false,
      zeroline: false,
    },
  });
}

const lasts = (item) => item.end > item.start;

function agentTraces(outcome, agents) {
  const colour = colourOf(outcome);
  const instant = agents.filter((agent) => !lasts(agent));
  const [symbol, sign] = outcome === "refused" ? ["x", "✖"] : ["square", "■"];
  return [bars(agents.filter(lasts), outcome, colour, 0.72), marks(instant, outcome, colour, symbol, sign)];
}

function markedBands(card) {
  return [...card.querySelectorAll(".marked [data-row]")].map(({ dataset }) => ({
    type: "rect", xref: "paper", x0: 0, x1: 1, y0: dataset.row - 0.5, y1: Number(dataset.row) + 0.5,
    fillcolor: "rgba(240,195,106,0.4)", line: { width: 0 }, layer: "below",
  }));
}

function placed(items, name) {
  const hovertext = items.map((each) => lines(each.text));
  return { name, y: items.map((each) => each.row), hovertext, hoverinfo: "text" };
}

function bars(items, name, color, width) {
  return {
    ...placed(items, name), type: "bar", orientation: "h", width,
    marker: { color, line: { color, width: 1 } }, // The outline keeps the shortest visible.
    base: items.map((each) => each.start), x: items.map((each) => each.end - each.start),
  };
}

function marks(items, name, color, symbol, sign) {
  const isTick = symbol === "line-ns-open";
  const outline = { "line-ns-open": 2, x: 0 }[symbol] ?? 1;
  return {
    ...placed(items, name), type: "scatter", mode: "markers", x: items.map((each) => each.start),
    meta: { sign, colour: color === "#fff" ? "inherit" : color },
    marker: { color, symbol, size: isTick ? 13 : 7, line: { color: INK, width: outline } },
  };
}

// Scales the stretch of time on show and shifts it by a part of itself, never past the tree's ends.
function zoom(chart, { scale = 1, shift = 0 }) {
  const [first, last] = chart.layout.meta.whole;
  const [from, to] = chart.layout.xaxis.range;
  const length = Math.min((to - from) * scale, last - first);
  const wanted = (from + to - length) / 2 + shift * length;
  const start = Math.max(first, Math.min(wanted, last - length));
  Plotly.relayout(chart, { "xaxis.range": [start, start + length] });
}
