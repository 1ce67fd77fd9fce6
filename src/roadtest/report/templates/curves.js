const data = JSON.parse(document.getElementById("charts").textContent);
const palette = [
  "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd",
  "#8c564b", "#e377c2", "#595959", "#b5a800", "#17becf",
];
const colour = (index) => palette[index % palette.length];
const shade = { type: "rect", layer: "below", fillcolor: "#eceff3", line: { width: 0 } };

function draw(panel, chart, isPrecision) {
  const traces = chart.curves.map((y, index) => ({
    y, x0: 0, dx: 0.01, mode: "lines", name: data.classes[index],
    line: { color: colour(index), width: 1.6 },
    hovertemplate: "%{y:.3f} at recall %{x:.2f}",
  }));
  const shapes = [{ ...shade, x0: 0, x1: data.minRecall, yref: "paper", y0: 0, y1: 1 }];
  if (isPrecision) shapes.push({ ...shade, x0: 0, x1: 1, y0: 0, y1: data.minPrecision });
  const layout = {
    title: { text: chart.title, font: { size: 14 } },
    font: { family: "system-ui, sans-serif", size: 11 },
    margin: { l: 46, r: 10, t: 34, b: 40 },
    hoverlabel: { namelength: -1 },
    showlegend: false,
    shapes,
    xaxis: { title: { text: "Recall" }, range: [0, 1] },
    yaxis: isPrecision ? { title: { text: "Precision" }, range: [0, 1.02] } : { rangemode: "tozero" },
  };
  Plotly.newPlot(panel, traces, layout, { displayModeBar: false, responsive: true });
  return panel;
}

const panels = ["precision", "errors"].flatMap((kind) =>
  data[kind].map((chart) => {
    const panel = document.getElementById(kind).appendChild(document.createElement("div"));
    return draw(panel, chart, kind === "precision");
  }),
);

const buttons = [...document.querySelectorAll(".legend button")];
buttons.forEach((button, chosen) => {
  button.style.setProperty("--colour", colour(chosen));
  button.addEventListener("click", () => {
    const alone = button.getAttribute("aria-pressed") === "false";
    buttons.forEach((other) => other.setAttribute("aria-pressed", alone && other === button));
    const visible = buttons.map((_, index) => !alone || index === chosen);
    panels.forEach((panel) => Plotly.restyle(panel, { visible }));
  });
});
