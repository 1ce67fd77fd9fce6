// Draws the groups of charts in the element that holds this script.
((root) => {
  const groups = JSON.parse(root.querySelector("script").textContent);
  const buttons = [...root.querySelectorAll(".legend button")];
  const palette = [
    "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd",
    "#8c564b", "#e377c2", "#595959", "#b5a800", "#17becf",
    "#0b2f6b", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5",
    "#7a0177", "#00594a", "#b0b0b0", "#000000", "#9ecae1",
  ];
  const colour = (index) => palette[index % palette.length];
  const shade = { type: "rect", layer: "below", fillcolor: "#eceff3", line: { width: 0 }, x0: 0, y0: 0 };

  function draw(panel, chart) {
    const traces = chart.curves.map((y, index) => ({
      x: chart.x, y, mode: "lines",
      name: buttons[index].innerHTML, // Still escaped, because Plotly reads tags.
      line: { color: colour(index), width: 1.6 },
      hovertemplate: "%{y:.3f} at %{x:.2f}",
    }));
    const [left, below] = chart.shaded;
    const layout = {
      title: { text: chart.title, font: { size: 14 } },
      font: { family: "system-ui, sans-serif", size: 11 },
      margin: { l: 46, r: 10, t: 34, b: 40 },
      hoverlabel: { namelength: -1 },
      showlegend: false,
      shapes: [{ ...shade, x1: left, yref: "paper", y1: 1 }, { ...shade, x1: 1, y1: below }],
      xaxis: { title: { text: chart.xTitle }, range: [0, 1] },
      yaxis: chart.yTitle ? { title: { text: chart.yTitle }, range: [0, 1.02] } : { rangemode: "tozero" },
    };
    Plotly.newPlot(panel, traces, layout, { displayModeBar: false, responsive: true });
    return panel;
  }

  const panels = [...root.querySelectorAll(".charts")].flatMap((holder, at) =>
    groups[at].charts.map((chart) => draw(holder.appendChild(document.createElement("div")), chart)),
  );
  buttons.forEach((button, chosen) => {
    button.style.setProperty("--colour", colour(chosen));
    button.addEventListener("click", () => {
      const alone = button.getAttribute("aria-pressed") === "false";
      buttons.forEach((other) => other.setAttribute("aria-pressed", alone && other === button));
      const visible = buttons.map((_, index) => !alone || index === chosen);
      panels.forEach((panel) => Plotly.restyle(panel, { visible }));
    });
  });
})(document.currentScript.parentElement);
