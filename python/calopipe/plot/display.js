// The display's page: controls, tables and the line about a hit. Names from files are only ever set as text.
const ROWS_AT_ONCE = 200;
const control = (id) => document.getElementById(id);
const state = {
  event: null,
  sides: [],
  choice: null
};  // a choice is a side, its chosen clusters, and their hits

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), {textContent: text}, properties);
}

function swatch(colour) {
  const box = element("i", "", {className: "swatch"});
  box.style.background = colour;
  return box;
}

function offer(select, options) {
  const before = select.value;
  select.replaceChildren(...options.map(([value, text]) => element("option", text, {value})));
  if (options.some(([value]) => String(value) === before)) select.value = before;
}

const digits = (value) => (Number.isFinite(value) ? String(Number(value.toPrecision(5))) : "–");
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function showHit(hit) {
  const {hits, rowName, layerNames, truths, truthTitle} = state.event;
  const lines = [[
    [rowName, hits.row[hit]],
    ["id", hits.id?.[hit]],
    ["layer", layerNames[hits.sampling[hit]]],
    ["energy", hits.energy && `${digits(hits.energy[hit])} MeV`],
    ["time", Number.isFinite(hits.time?.[hit]) ? `${digits(hits.time[hit])} ns` : undefined],
    ["x, y, z", `${[hits.x, hits.y, hits.z].map((axis) => digits(axis[hit])).join(", ")} mm`],
    [truthTitle, hits.truth?.[hit] >= 0 ? `${hits.truth[hit]} (${truths[hits.truth[hit]]})` : undefined],
  ]];
  for (const {own} of state.sides) {
    const {role, maximum, significance, density, distance, parent} = own.reasons;
    const roles = [role && about.roles[role[hit]], maximum?.[hit] && "local maximum", isShared(own, hit) && "shared"];
    const shares = sharesOf(own, hit).map(([cluster, weight]) => `${cluster} (weight ${digits(weight)})`);
    lines.push([
      [own.name, own.clusters.energy.length ? shares.join(", ") || "none" : undefined],
      ["role", roles.filter(Boolean).join(", ") || undefined],
      ["significance", significance && digits(significance[hit])],
      ["density", density && `${digits(density[hit])} MeV`],
      ["parent", parent?.[hit] >= 0 ? `${rowName} ${hits.row[parent[hit]]}` : undefined],
      ["at distance", Number.isFinite(distance?.[hit]) ? digits(distance[hit]) : undefined],
    ]);
  }
  control("hit").replaceChildren(...lines.map((facts) => {
    const line = element("div");
    for (const [name, text] of facts)
      if (text !== undefined) line.appendChild(element("span", text)).dataset.name = name;
    return line;
  }));
}

function tableColumns(own) {
  const fixed = (values, scale, decimals) => values && ((row) => (values[row] / scale).toFixed(decimals));
  const whole = (values) => values && ((row) => (values[row] < 0 ? "–" : values[row]));
  const {energy, et, eta, phi, x, y, size, parent, jet} = own.clusters;
  const place = state.event.planar && x && y ?
      [["x [mm]", fixed(x, 1, 1)], ["y [mm]", fixed(y, 1, 1)]] :
      [["ET [GeV]", fixed(et, 1000, 3)], ["η", fixed(eta, 1, 3)], ["φ", fixed(phi, 1, 3)]];
  const others = [["hits", whole(size)], [`parent in ${own.parents}`, whole(parent)], ["jet", whole(jet)]];
  return [["cluster", (row) => row], ["E [GeV]", fixed(energy, 1000, 3)], ...place, ...others].filter(
      ([, text]) => text);
}

// Lists all clusters, or beside another side's choice only those that share its hits.
function fillTable(side, chosen) {
  const columns = tableColumns(side.own), header = element("tr");
  header.append(...columns.map(([name]) => element("th", name)));
  const colourOf = clusterColours(chosen);
  const related = state.choice && state.choice.side !== side;
  const rows = related ? [...chosen].sort((a, b) => a - b) : Array.from(side.own.clusters.energy, (_, row) => row);
  const lines = rows.slice(0, side.listed).map((row) => {
    const line = element("tr", "", {tabIndex: 0, onclick: () => select(side, row)});
    line.onkeydown = (press) => press.key === "Enter" && select(side, row);
    line.setAttribute("aria-selected", chosen.has(row));
    line.append(...columns.map(([, text]) => element("td", text(row))));
    line.firstChild.prepend(swatch(chosen.has(row) ? colourOf(row) : state.choice ? GREY : cycle(row)));
    return line;
  });
  side.part("thead").replaceChildren(header);
  side.part("tbody").replaceChildren(...lines);
  side.part(".rows").hidden = !side.own.clusters.energy.length;
  side.part(".more").hidden = rows.length <= side.listed;
}

// Choosing a cluster again shows it with the others of its parent, and once more shows all.
function select(side, row) {
  const {parent, seed} = side.own.clusters, before = state.choice;
  let clusters = new Set([row]);
  if (before?.side === side && before.row === row) {
    clusters = new Set(Array.from(parent ?? [], (_, other) => other).filter((other) => parent[other] === parent[row]));
    if (clusters.size <= before.clusters.size) clusters = null;
  }
  state.choice = clusters && {side, row, clusters, hits: hitsOf(side.own, clusters)};
  if (clusters && seed[row] >= 0) {
    control("layer").value = state.event.hits.sampling[seed[row]];
    showHit(seed[row]);
  }
  draw();
}

// A side's own choice, or the clusters that share hits with the other side's.
function chosenOn(side) {
  const {choice} = state, {members} = side.own;
  if (!choice || choice.side === side) return choice?.clusters ?? new Set();
  return new Set(Array.from(members.cluster ?? []).filter((_, m) => choice.hits[members.hit[m]]));
}

// With a choice, the hits in no cluster that are drawn are those near it.
function nearChoice() {
  const {x, y, z} = state.event.hits, {rows} = choose(x.length, (hit) => state.choice.hits[hit]);
  const boxes = [x, y, z].map((axis) => pick(axis, rows).sort()), margin = Math.max(...boxes.map(spanOf)) / 4;
  return (hit) => [x, y, z].every(
             (axis, k) => axis[hit] >= boxes[k][0] - margin && axis[hit] <= boxes[k].at(-1) + margin);
}

function describe(side, view, drawn) {
  const {own, chosen, way} = view, count = own.clusters.energy.length;
  const which = chosen.size === 1 ? `cluster ${[...chosen][0]}` : plural(chosen.size, "cluster");
  const clusters = view.isolated ? `${which} of ${count}, ` : count ? `${plural(count, "cluster")}, ` : "";
  side.part("h2").textContent = `${own.name}: ${clusters}${plural(drawn.all, "hit")}`;
  side.part(".thinned").textContent = drawn.all > drawn.rows.length ?
      `Thinned to the ${drawn.rows.length.toLocaleString("en")} most energetic. Choose a cluster or a layer for more.` :
      "";
  const key = (way.key ?? []).map(([colour, name]) => [swatch(colour), name]);
  const signs = view.marks.map(({sign, name}) => [`${sign} `, name]);
  side.part(".key").replaceChildren(...[...key, ...signs].map((parts) => {
    const entry = element("span");
    entry.append(...parts);
    return entry;
  }));
}

async function drawSide(side) {
  const {event, choice} = state, {own} = side, chosen = chosenOn(side), isolated = Boolean(choice);
  const ways = colourings(event, own, chosen);
  const inside = isolated ? hitsOf(own, chosen) : own.label.map((label) => label >= 0);
  const near = isolated && control("others").checked ? nearChoice() : () => control("others").checked;
  const passes = (hit) => inside[hit] || choice?.hits[hit] || (own.label[hit] < 0 && near(hit));
  const layer = Number(control("layer").value), count = event.hits.x.length;
  const drawn = choose(count, passes),
        inLayer = choose(count, (hit) => event.hits.sampling[hit] === layer && passes(hit));
  const way = ways[control("colour").value] ?? {colour: () => GREY};
  const subject = `${control("event").value} ${choice?.row} ${chosen.size}`;  // plotly keeps a zoom while this stays
  const view = {
    event,
    own,
    chosen,
    isolated,
    way,
    subject,
    marks: marksOf(own, isolated),
    scale: way.value && scaleOf(way, drawn.rows)
  };
  describe(side, view, drawn);
  fillTable(side, chosen);
  await drawSpace(side.part(".space"), view, drawn.rows);
  await drawPlanes(side.part(".planes"), view, drawn.rows, inLayer.rows, state.sides.length === 1);
  for (const plot of side.listening ? [] : [side.part(".space"), side.part(".planes")])
    plot.on("plotly_hover", ({points: [point]}) => point.data.meta && showHit(point.data.meta.rows[point.pointNumber]));
  side.listening = true;
}

// Drawings take turns. The body's data-drawn counts those that are done.
let drawing = Promise.resolve();
function draw() {
  control("all").disabled = !state.choice;
  drawing = drawing
                .then(async () => {
                  for (const side of state.sides) await drawSide(side);
                  document.body.dataset.drawn = Number(document.body.dataset.drawn ?? 0) + 1;
                })
                .catch((error) => (control("hit").textContent = `The display failed: ${error}`));
}

function newSide() {
  const section = document.querySelector("main").appendChild(control("side").content.firstElementChild.cloneNode(true));
  const side = {part: (selector) => section.querySelector(selector)};
  side.part(".more").onclick = () => {
    side.listed *= 5;
    fillTable(side, chosenOn(side));
  };
  return side;
}

function openEvent() {
  const event = (state.event = about.events[control("event").value]), kept = event.hits.x.length;
  complete(event);
  state.choice = null;
  document.querySelector("main").classList.toggle("two", event.clusterings.length > 1);
  state.sides =
      event.clusterings.map((own, k) => Object.assign(state.sides[k] ?? newSide(), {own, listed: ROWS_AT_ONCE}));
  offer(
      control("colour"),
      [...new Set(state.sides.flatMap(({own}) => Object.keys(colourings(event, own))))].map((way) => [way, way]));
  offer(control("layer"), event.layerOrder.map((layer) => [layer, event.layerNames[layer]]));
  if (kept) control("layer").value = event.hits.sampling[0];
  control("others").checked = kept <= MOST_DRAWN || !event.clusterings[0].clusters.energy.length;
  const thinned = `Thinned: this page holds ${kept.toLocaleString("en")} of the event's ${
      plural(event.allHits, "hit")}, and leaves out the weakest.`;
  const notes = about.notes.map((note) => `${note[0].toUpperCase()}${note.slice(1)}.`);
  control("notes").textContent = [...notes, ...(kept < event.allHits ? [thinned] : [])].join(" ");
  control("hit").textContent =
      "Point at a hit, or choose a cluster in the table. Drag to turn the 3D view, and scroll to zoom.";
  draw();
}

await unpack();
document.querySelector("h1").textContent = about.title;
offer(control("event"), about.events.map((event, k) => [k, event.title]));
control("event").onchange = openEvent;
for (const id of ["colour", "layer", "others"]) control(id).onchange = draw;
control("all").onclick = () => {
  state.choice = null;
  draw();
};
openEvent();
