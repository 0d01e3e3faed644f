// What all plots share: plotly's settings, and the colours of the style sheet.

const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export const axis = (settings) => ({
  automargin: true,
  gridcolor: colour("rule"),
  linecolor: colour("rule"),
  zeroline: false,
  ...settings,
});

const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.offsetParent) Plotly.Plots.resize(target);
});

export function plot(node, traces, layout) {
  const font = { family: getComputedStyle(node).fontFamily, size: 11, color: colour("faint") };
  const common = {
    font,
    showlegend: false,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 48, r: 8, t: 12, b: 36 },
    hovermode: "closest",
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("faint"),
      font: { ...font, size: 12, color: colour("ink") },
    },
  };
  resizer.observe(node);
  return Plotly.newPlot(node, traces, { ...common, ...layout }, CONFIG);
}

export function removePlot(node) {
  resizer.unobserve(node);
  Plotly.purge(node);
}
