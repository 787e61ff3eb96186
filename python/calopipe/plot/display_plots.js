// The display's plots, as plotly.js takes them. Plotly reads tags in text, so no name from a file goes in here.
// The buttons are listed because one of plotly's own would upload the plot.
const config = (...buttons) => ({responsive: true, displaylogo: false, modeBarButtons: [["toImage", ...buttons]]});
const MOST_SVG = 2000;    // points in the flat panels; more take WebGL
const MOST_SIZED = 5000;  // hits whose size shows their energy
const MOST_LINES = 3000;  // from hits to their parents

const pick = (values, rows) => Float32Array.from(rows, (row) => values[row]);

// The colour axis of a way of colouring. Times ignore their outer hundredths, so that a few late hits leave a scale.
function scaleOf(way, rows) {
  const values =
      Float32Array.from(rows, way.value).filter((value) => Number.isFinite(value) && (!way.log || value > 0)).sort();
  const at = (share) => values[Math.round(share * (values.length - 1))] ?? 1;
  const colorbar = {title: {text: way.label, side: "right"}, thickness: 12, len: 0.8};
  const scale = {colorscale: "Viridis", reversescale: true, colorbar};
  if (!way.log) return {...scale, cmin: at(0.01), cmax: at(0.99)};
  const cmin = Math.log10(at(0.02)), cmax = Math.log10(at(1)), steps = cmax - cmin < 2.5 ? [1, 2, 5] : [1];
  const ticks = Array.from({length: 24}, (_, k) => steps.map((step) => Number(`${step}e${k - 9}`))).flat();
  Object.assign(colorbar, {tickvals: ticks.map(Math.log10), ticktext: ticks.map(String)});
  return {...scale, cmin, cmax};
}

// Traces of hits, which `place` gives their coordinates. `meta.rows` leads from a point back to its hit.
function hitTraces(view, rows, place, size) {
  const trace = (part, marker) =>
      ({...place(part), mode: "markers", hoverinfo: "none", meta: {rows: Int32Array.from(part)}, marker});
  const {way, own} = view, classes = new Map([[GREY, []]]), valued = [];
  const {energy} = view.event.hits,
        most = energy && rows.reduce((top, hit) => Math.max(top, Math.abs(energy[hit]) || 0), 1e-30);
  const grown = (hit) => size * (0.55 + 1.45 * Math.cbrt((Math.abs(energy[hit]) || 0) / most));
  const sizes = (part) => (energy && rows.length <= MOST_SIZED ? part.map(grown) : size);
  for (const hit of rows) {
    const colour = way.colour ? way.colour(hit) : Number.isFinite(way.value(hit)) ? null : GREY;
    if (colour && !classes.has(colour)) classes.set(colour, []);
    (colour ? classes.get(colour) : valued).push(hit);
  }
  // Many hits are squares, which are quicker to draw.
  const plain = {
    symbol: rows.length > MOST_SIZED ? "square" : "circle",
    sizeref: place([]).type === "scatter3d" ? 0.5 : 1,  // plotly halves a list of sizes in 3D
    opacity: 1,
    line: {width: 0}
  };
  const traces = [...classes].map(([color, part]) => trace(part, {...plain, size: sizes(part), color}));
  const shade = (hit) => (way.log ? Math.log10(Math.max(way.value(hit), 1e-30)) : way.value(hit));
  traces.push(trace(valued, {...plain, size: sizes(valued), color: valued.map(shade), coloraxis: "coloraxis"}));
  for (const {symbol, scale, passes} of view.marks) {
    const line = {width: symbol.endsWith("open") ? 1.2 : 0};
    traces.push(trace(rows.filter(passes), {symbol, color: "black", size: size * scale, line}));
  }
  return traces.filter((each) => each.meta.rows.length);
}

// The signs on top of the hits. With all clusters in view, only the leading ones get theirs.
function marksOf(own, isolated) {
  const {seed} = own.clusters, {maximum} = own.reasons, marks = [];
  const seeds = new Set(isolated ? seed : seed.slice(0, about.markedClusters));
  const which = seeds.size < seed.length && !isolated ? ` (first ${about.markedClusters} clusters)` : "";
  const add = (symbol, scale, sign, name, passes) => marks.push({symbol, scale, sign, name, passes});
  if (isolated && own.members.hit.some((hit, m) => own.members.hit[m + 1] === hit))
    add("circle-open", 1.15, "○", "shared", (hit) => isShared(own, hit));
  if (seed.some((hit) => hit >= 0))
    add("diamond-open", 2, "◇", `a cluster's seed${which}`, (hit) => seeds.has(hit) && !maximum?.[hit]);
  if (maximum) add("diamond", 1.7, "◆", `local maximum${which}`, (hit) => seeds.has(hit) && maximum[hit]);
  return marks;
}

// Lines from hits to their parents, as one trace with gaps.
function parentLines(view, rows, place) {
  const {parent} = view.own.reasons;
  if (!parent || !view.isolated || rows.length > MOST_LINES) return [];
  const shown = new Set(rows),
        ends = rows.filter((hit) => shown.has(parent[hit])).flatMap((hit) => [hit, parent[hit], -1]);
  return [{...place(ends), mode: "lines", hoverinfo: "skip", line: {color: "#999", width: 1}}];
}

// The jets to draw: all, or those of the chosen clusters.
function jetsOf({own, chosen, isolated}) {
  const all = Array.from(own.jets.pt ?? [], (_, jet) => jet);
  return isolated ? all.filter((jet) => [...chosen].some((cluster) => own.clusters.jet?.[cluster] === jet)) : all;
}

function jetAxes(view, rows) {
  const {x, y, z} = view.event.hits, {eta, phi} = view.own.jets, jets = jetsOf(view).slice(0, 10);
  if (view.isolated || !jets.length) return [];
  const lengths = Float32Array.from(rows, (hit) => Math.hypot(x[hit], y[hit], z[hit])).sort();
  const reach = lengths[Math.floor(0.9 * lengths.length)];
  const along = (part) => jets.flatMap((jet) => [0, (reach * part(jet)) / Math.cosh(eta[jet]), NaN]);
  const ends = {
    x: along((jet) => Math.cos(phi[jet])),
    y: along((jet) => Math.sin(phi[jet])),
    z: along((jet) => Math.sinh(eta[jet]))
  };
  return [{type: "scatter3d", ...ends, mode: "lines", hoverinfo: "skip", line: {color: "#555", width: 2}}];
}

const markerSize = (count) => (count > MOST_SIZED ? 1.5 : count > 500 ? 2.5 : 3.5);

function drawSpace(element, view, rows) {
  const {x, y, z} = view.event.hits;
  const place = (part) => ({type: "scatter3d", x: pick(x, part), y: pick(y, part), z: pick(z, part)});
  const traces = [
    ...hitTraces(view, rows, place, markerSize(rows.length)), ...parentLines(view, rows, place), ...jetAxes(view, rows)
  ];
  const axis = (name) => ({title: {text: `${name} [mm]`}, showspikes: false, nticks: 5});
  const spans = [x, y, z].map((values) => spanOf(pick(values, rows))), longest = Math.max(...spans, 1e-6);
  const [wide, high, long] =
      spans.map((span) => 1.5 * Math.max(span / longest, 0.15));  // true to scale, unless that is flat
  const scene = {
    xaxis: axis("x"),
    yaxis: axis("y"),
    zaxis: axis("z"),
    aspectratio: {x: wide, y: high, z: long},
    dragmode: "orbit",
    camera: {up: {x: 0, y: 1, z: 0}, eye: {x: -1.8, y: 0.6, z: 1}, center: {x: 0, y: -0.15, z: 0}},
  };
  const layout =
      {scene, showlegend: false, margin: {l: 0, r: 0, t: 0, b: 0}, coloraxis: view.scale, uirevision: view.subject};
  return Plotly.react(element, traces, layout, config("pan3d", "orbitRotation", "resetCameraLastSave3d"));
}

function spanOf(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values)
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return high > low ? high - low : 0;
}

// A panel in x and y, or in eta and phi. A chosen cluster is kept whole where phi turns round.
function plane(view, rows, flat, title) {
  const {x, y, eta, phi} = view.event.hits, middle = view.isolated && rows.length ? phi[rows.at(-1)] : 0;
  const turned = (angle) => angle - 2 * Math.PI * Math.round((angle - middle) / (2 * Math.PI));
  const place = (part) =>
      (flat ? {x: pick(x, part), y: pick(y, part)} : {x: pick(eta, part), y: pick(phi, part).map(turned)});
  return {rows, place, turned, flat, title, labels: flat ? ["x [mm]", "y [mm]"] : ["η", "φ [rad]"]};
}

// CLUE's decision plot. A hit without a parent in reach stands in a row above the others.
function decisions(view, rows) {
  const {density, distance} = view.own.reasons;
  const top = 1.15 * (distance.reduce((most, value) => (value < Infinity && value > most ? value : most), 0) || 1);
  const place = (part) =>
      ({x: pick(density, part), y: pick(distance, part).map((value) => (value === Infinity ? top : value))});
  return {rows, place, top, title: "top row: no parent in reach", labels: ["density [MeV]", "distance to parent"]};
}

function jetShapes(view, panel, layout) {
  const {pt, eta, phi, radius} = view.own.jets;
  for (const [rank, jet] of jetsOf(view).slice(0, 50).entries()) {
    const x = eta[jet], y = panel.turned(phi[jet]), r = radius[jet];
    layout.shapes.push({
      type: "circle",
      x0: x - r,
      x1: x + r,
      y0: y - r,
      y1: y + r,
      line: {color: "black", width: rank < 6 ? 2.5 : 0.8}
    });
    const text = `jet ${jet}: ${(pt[jet] / 1000).toFixed(0)} GeV`;
    if (rank < 6)
      layout.annotations.push(
          {x, y: y + r, text, showarrow: false, yanchor: "bottom", bgcolor: "#ffffffcc", font: {size: 11}});
  }
}

// All flat panels are one figure, since a browser allows a page few WebGL contexts.
function drawPlanes(element, view, rows, layerRows, stacked) {
  const flatLayer = layerRows.length > 1 && spanOf(pick(view.event.hits.z, layerRows)) < 1e-3;
  const panels = [
    plane(view, rows, view.event.planar, "all layers"),
    plane(view, layerRows, view.event.planar || flatLayer, "the chosen layer")
  ];
  if (view.own.reasons.density && view.own.reasons.distance) panels.push(decisions(view, rows));
  const grid = {
    rows: stacked ? panels.length : 1,
    columns: stacked ? 1 : panels.length,
    pattern: "independent",
    xgap: 0.3,
    ygap: 0.1 * panels.length
  };
  const layout = {
    grid,
    showlegend: false,
    margin: {l: 55, r: 34, t: 26, b: 42},
    modebar: {orientation: "v"},
    shapes: [],
    annotations: [],
    hovermode: "closest",
    coloraxis: {...view.scale, showscale: false},
    uirevision: view.subject,
  };
  const traces = panels.flatMap((panel, k) => {
    const [x, y] = ["x", "y"].map((axis) => axis + (k ? k + 1 : ""));
    const axis = (text) => ({title: {text, standoff: 4}, zeroline: false, showline: true, linecolor: "#999"});
    const square = panel.flat || (view.isolated && !panel.top);
    layout[x.replace("x", "xaxis")] = {...axis(panel.labels[0]), type: panel.top ? "log" : "linear"};
    layout[y.replace("y", "yaxis")] = {...axis(panel.labels[1]), scaleanchor: square ? x : undefined};
    layout.annotations.push(
        {xref: `${x} domain`, yref: `${y} domain`, x: 0, y: 1, yanchor: "bottom", text: panel.title, showarrow: false});
    const place = (part) => ({
      type: rows.length > MOST_SVG / panels.length ? "scattergl" : "scatter",
      xaxis: x,
      yaxis: y,
      ...panel.place(part)
    });
    const lines = k === 1 ? parentLines(view, panel.rows, place) : [];
    return [...lines, ...hitTraces(view, panel.rows, place, 2 * markerSize(panel.rows.length))];
  });
  if (!panels[0].flat) jetShapes(view, panels[0], layout);
  return Plotly.react(element, traces, layout, config("zoom2d", "pan2d", "autoScale2d"));
}
