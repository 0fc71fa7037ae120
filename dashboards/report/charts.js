// What the charts share, and the chart of spend over time.

const SERIES = ["#3b7dd8", "#e8923a", "#2fa58f", "#b569c4", "#c9b032", "#d9627a"];
const RESTS = { none: "#6e7781", others: "#c3c9d0" };
const INK = "#1b2129";
const PRINT_WIDTH = 670;

// Plotly reads tags, links and entities in every label, so all text from a log goes through this.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const lines = (texts) => texts.filter(Boolean).map(plain).join("<br>");
const dataIn = (element) => JSON.parse(element.querySelector("script.data").textContent);

// The legend is the page's own list, which wraps above the chart where Plotly's would cover it.
function draw(chart, traces, layout) {
  const drawn = traces.filter((trace) => trace.x.length);
  const keys = new Map(drawn.map((trace) => [trace.name, trace]).reverse());
  const named = drawn.filter((trace) => keys.get(trace.name) === trace);
  chart.parentNode.querySelector(".legend").replaceChildren(...named.map(legendItem));
  const common = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 8, r: 16, t: 8, b: 8 },
    hoverlabel: { bgcolor: "#fff", bordercolor: RESTS.none, font: { color: INK }, align: "left" },
    hovermode: "closest",
    showlegend: false,
    dragmode: false,
  };
  return Plotly.react(chart, drawn, { ...common, ...layout }, { displayModeBar: false, showTips: false });
}

function legendItem({ name, marker, meta }) {
  const [item, sign] = [document.createElement("li"), document.createElement("span")];
  sign.textContent = meta?.sign ?? "■";
  sign.style.color = meta?.colour ?? marker.color;
  item.append(sign, name);
  return item;
}

function drawSpend(card, width) {
  const { periods, gaps, series: choices } = dataIn(card);
  const series = choices[card.querySelector("select").value];
  const chart = card.querySelector(".chart");
  const place = (period) => periods.indexOf(period);
  const bars = series.map((each, index) => ({
    type: "bar",
    name: each.name,
    x: each.periods.map(place),
    y: each.usd,
    width: 0.85, // Left to itself, Plotly widens a bar to fill the gap to the next.
    hovertext: each.periods.map((period, at) => lines([each.name, period, each.shown[at]])),
    hoverinfo: "text",
    marker: { color: RESTS[each.rest] ?? SERIES[index] },
  }));
  const ticks = periods.map((_, index) => index);
  const step = Math.ceil(periods.length / Math.max(1, Math.floor(width / 130)));
  const tickvals = ticks.filter((index) => index % step === 0);
  const padding = Math.max(0, 8 - periods.length) / 2 + 0.6;
  const top = Math.max(...periods.map((period) => heightOf(series, period)));
  listSeries(card, series);
  return draw(chart, [...bars, gapMarks(gaps, series, place)], {
    width,
    height: 260,
    barmode: "relative",
    xaxis: {
      tickvals, ticktext: tickvals.map((index) => periods[index]), ticks: "outside", tickangle: 0,
      range: [-padding, periods.length - 1 + padding], automargin: true, fixedrange: true,
      zeroline: false, showgrid: false,
    },
    yaxis: {
      tickprefix: "$", tickformat: top >= 0.1 && top < 10 ? ",.2f" : ",~f", rangemode: "tozero",
      automargin: true, fixedrange: true,
    },
  });
}

function heightOf(series, period) {
  return series.reduce((sum, each) => sum + (each.usd[each.periods.indexOf(period)] ?? 0), 0);
}

// A triangle stands on each bar that is short of the truth, even on one of no height.
function gapMarks(gaps, series, place) {
  return {
    type: "scatter",
    mode: "markers",
    name: "more, of unknown cost",
    meta: { sign: "△" },
    x: gaps.map(place),
    y: gaps.map((period) => heightOf(series, period)),
    cliponaxis: false,
    hovertext: gaps.map((period) => lines([period, "has work of unknown cost"])),
    hoverinfo: "text",
    marker: { symbol: "triangle-up-open", size: 11, color: "#b87800", line: { width: 2 } },
  };
}

function listSeries(card, series) {
  for (const cell of card.querySelectorAll("[data-period]")) {
    const { period } = cell.dataset;
    const present = series.filter((each) => each.periods.includes(period));
    cell.textContent = present.map((each) => `${each.name} ${each.shown[each.periods.indexOf(period)]}`).join(", ");
  }
}
