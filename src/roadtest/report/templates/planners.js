// Plots each mode's scores against closed loop's, in the element that holds this script.
((root) => {
  const asText = (name) => Object.assign(document.createElement("p"), { textContent: name }).innerHTML;
  const charts = JSON.parse(root.querySelector("script").textContent);
  const panels = charts.map(() => root.appendChild(document.createElement("div")));
  charts.forEach((chart, at) => {
    const traces = [
      { ...chart.fit, mode: "lines", line: { color: "#8792a3", dash: "dash" }, hoverinfo: "skip" },
      {
        ...chart.points, mode: "markers", marker: { color: "#1f6fd0", size: 9, opacity: 0.8 },
        text: chart.names.map(asText), hovertemplate: "%{text}<br>%{x:.3f}, %{y:.3f}<extra></extra>",
      },
    ];
    const layout = {
      title: { text: chart.title, font: { size: 14 } },
      font: { family: "system-ui, sans-serif", size: 11 },
      margin: { l: 50, r: 10, t: 34, b: 40 },
      showlegend: false,
      xaxis: { title: { text: "EPDMS" } },
      yaxis: { title: { text: "Closed-loop score" } },
    };
    Plotly.newPlot(panels[at], traces, layout, { displayModeBar: false, responsive: true });
  });
})(document.currentScript.parentElement);
