// The charts. Plotly is large, so it is fetched after the page, when a chart first needs it.
import { html } from "./lit-html.js";

const [BLUE, GREY, GRID] = ["#2457c5", "#556070", "#e9ecf1"];
let library;

/** Plotly reads tags and entities in its labels. */
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const loaded = () => (library ??= new Promise((onload, fail) => {
  const onerror = () => fail((library = undefined));
  document.head.append(Object.assign(document.createElement("script"), { src: "static/plotly.js", onload, onerror }));
}));

/** Draws its `figure`, and again only when that has changed. */
customElements.define("plotly-chart", class extends HTMLElement {
  #drawn = "";

  set figure(figure) {
    const text = JSON.stringify(figure);
    if (text !== this.#drawn) loaded().then(() => this.#draw(figure), () => (this.#drawn = ""));
    this.#drawn = text;
  }

  async #draw({ traces, xaxis, yaxis, onpick, ...layout }) {
    if (!this.isConnected) return;
    const axis = { gridcolor: GRID, zeroline: false, automargin: true, ticklabelstandoff: 5, fixedrange: true };
    await Plotly.react(this, traces, {
      margin: { t: 8, r: 8, b: 8, l: 8 },
      font: { family: getComputedStyle(this).fontFamily, color: GREY },
      hoverlabel: { bgcolor: "white", bordercolor: GRID, font: { color: "#1b2433" } },
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, tickformat: ".0%", ...yaxis },
      ...layout,
    }, { responsive: true, displayModeBar: false });
    this.removeAllListeners?.("plotly_click");
    if (onpick) this.on?.("plotly_click", (event) => onpick(event.points[0].pointIndex));
  }

  disconnectedCallback() {
    globalThis.Plotly?.purge(this);
  }
});

const chart = (label, figure) => html`<plotly-chart role="img" aria-label=${label} .figure=${figure}></plotly-chart>`;

/** Support against confidence. Lift sets a point's size as well as its colour. */
export function scatter(points, onpick) {
  const logs = points.lift.map(Math.log2);
  const [least, most] = [Math.min(...logs), Math.max(...logs)];
  const ticks = [0, 1 / 3, 2 / 3, 1].map((part) => least + part * (most - least));
  const isWide = Math.max(...points.support) > 30 * Math.min(...points.support); // too wide for a label at 2 and 5
  const side = (items) => items.map(literal).join(" &amp; ");
  const colorbar = {
    title: { text: "Lift" },
    thickness: 10,
    outlinewidth: 0,
    tickvals: ticks,
    ticktext: ticks.map((tick) => `${(2 ** tick).toFixed(1)}×`),
  };
  const trace = {
    mode: "markers",
    x: points.support,
    y: points.confidence,
    customdata: points.lift,
    text: points.antecedent.map((items, row) => `${side(items)}<br>⇒ ${side(points.consequent[row])}`),
    hovertemplate: "<b>%{text}</b><br>confidence %{y:.0%}, support %{x:.1%}, lift %{customdata:.2f}<extra></extra>",
    marker: {
      color: logs,
      size: logs.map((log) => 5 + (7 * (log - least)) / (most - least || 1)),
      colorscale: [[0, "#f2c14e"], [0.5, "#2a9d8f"], [1, "#27247a"]],
      opacity: 0.85,
      line: { width: 0.5, color: "white" },
      colorbar,
    },
  };
  return chart("The support and confidence of the rules in the list", {
    traces: [trace],
    xaxis: { title: { text: "Support" }, type: "log", dtick: isWide ? 1 : "D2", tickformat: "~%" },
    yaxis: { title: { text: "Confidence" }, autorangeoptions: { clipmin: 0, clipmax: 1.03 } },
    onpick,
  });
}

/**
 * A rate term by term, with its interval, against a dashed line to compare it with.
 * A row has `term`, `rate`, `low`, `high` and `usual`. Where too few hold the rate for it to be shown, it may have
 * a `pooled` one instead. The terms whose rows are `marked` are shaded.
 */
export function trend(rows, names) {
  const [x, column] = [rows.map((row) => literal(row.term)), (key) => rows.map((row) => row[key] ?? null)];
  const reach = (key) => rows.map((row) => Math.abs(row[key] - row.rate));
  const error_y = { array: reach("high"), arrayminus: reach("low"), color: "#93abdf", thickness: 1.5, width: 0 };
  const shade = { type: "rect", yref: "paper", y0: 0, y1: 1, fillcolor: "#fdf2d7", line: { width: 0 }, layer: "below", name: names.marked };
  const marked = rows.flatMap((row, place) => (row.marked ? [place] : []));
  const step = Math.ceil(rows.length / (innerWidth < 640 ? 3 : 5));
  const tickvals = x.filter((_, place) => (rows.length - 1 - place) % step === 0); // The latest term is always named.
  return chart(`${names.rate} and ${names.usual.toLowerCase()}, term by term`, {
    traces: [
      { name: names.rate, x, y: column("rate"), error_y, mode: "lines+markers", line: { color: BLUE, width: 2.5 }, cliponaxis: false },
      { name: names.usual, x, y: column("usual"), mode: "lines", line: { color: GREY, dash: "dash" } },
      rows.some((row) => row.pooled) && { name: "Small terms pooled", x, y: column("pooled"), mode: "markers", marker: { color: BLUE, symbol: "circle-open" } },
    ].filter(Boolean),
    shapes: marked.map((place, nth) => ({ ...shade, x0: place - 0.5, x1: place + 0.5, showlegend: !nth })),
    xaxis: { type: "category", showgrid: false, tickangle: 0, tickvals, range: [-0.5, rows.length - 0.5] },
    yaxis: { rangemode: "tozero" },
    hovermode: "x unified",
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
  });
}
