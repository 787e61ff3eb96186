// The display's data: unpacks what page.py stored, and chooses the hits to draw and their colours.
const about = JSON.parse(document.getElementById("about").textContent);
const MOST_DRAWN = 10000;  // hits in one view
const GREY = "#c4c4c4";
const ROLE_COLOURS = [GREY, "#56b4e9", "#0072b2", "#d55e00", GREY, "#0072b2"];

async function unpack() {
  const packed = await fetch("data:;base64," + document.getElementById("numbers").textContent);
  const buffer = await new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  const types = {f4: Float32Array, i4: Int32Array, u8: BigUint64Array};
  for (const event of about.events) {
    const groups = event.clusterings.flatMap((own) => [own.clusters, own.members, own.reasons, own.jets]);
    for (const group of [event.hits, ...groups])
      for (const [name, [type, first, length]] of Object.entries(group))
        group[name] = new types[type](buffer, first, length);
  }
}

// Adds each hit's direction. For each clustering, adds its first member and the cluster that holds most of it.
function complete(event) {
  const hits = event.hits;
  if (hits.eta) return;
  hits.eta = hits.x.map((x, i) => Math.asinh(hits.z[i] / Math.hypot(x, hits.y[i])));
  hits.phi = hits.x.map((x, i) => Math.atan2(hits.y[i], x));
  if (!event.clusterings.length)
    event.clusterings.push({name: "hits", clusters: {energy: [], seed: []}, members: {hit: []}, reasons: {}, jets: {}});
  for (const own of event.clusterings) {
    own.first = new Int32Array(hits.x.length).fill(-1);
    for (let m = own.members.hit.length - 1; m >= 0; m--) own.first[own.members.hit[m]] = m;
    own.label = own.first.map((m) => (m < 0 ? -1 : own.members.cluster[m]));
  }
}

// The clusters that hold a hit, as pairs of row and weight, the largest weight first.
function sharesOf(own, hit) {
  const shares = [];
  for (let m = own.first[hit]; m >= 0 && own.members.hit[m] === hit; m++)
    shares.push([own.members.cluster[m], own.members.weight[m]]);
  return shares;
}

const isShared = (own, hit) => own.first[hit] >= 0 && own.members.hit[own.first[hit] + 1] === hit;

// A flag for each hit of these clusters.
function hitsOf(own, clusters) {
  const flags = new Uint8Array(own.first.length);
  own.members.hit.forEach((hit, m) => (flags[hit] |= clusters.has(own.members.cluster[m])));
  return flags;
}

// The hits that pass, the most important last so that they lie on top, and how many passed before thinning.
function choose(count, passes) {
  const rows = [];
  let all = 0;
  for (let hit = 0; hit < count; hit++)
    if (passes(hit) && all++ < MOST_DRAWN) rows.push(hit);
  return {rows: rows.reverse(), all};
}

const cycle = (row) => (row < 0 ? GREY : about.colours[row % about.colours.length]);

// The colour of each cluster. Several that are chosen take the colours in turn, so that neighbours differ.
function clusterColours(chosen) {
  const turns = new Map([...chosen].sort((a, b) => a - b).map((row, turn) => [row, turn]));
  return (row) => (chosen.size < 2 ? cycle(row) : cycle(turns.get(row) ?? -1));
}

// The ways to colour a clustering's hits. Each has `colour` and `key` for classes, or `value` and `label` for a scale.
function colourings(event, own, chosen = new Set()) {
  const {hits} = event, {reasons, clusters} = own, ways = {};
  const byRow = (name, count, row) => ({
    colour: (hit) => cycle(row(hit)),
    key: [...about.colours.slice(0, count).map((colour, k) => [colour, name(k)]), [GREY, "none"]],
  });
  const numbered = (noun, count) => (k) =>
      `${noun} ${k}` + (count > k + about.colours.length ? `, ${k + about.colours.length}, …` : "");
  const through = (column) => (hit) => (own.label[hit] < 0 ? -1 : column[own.label[hit]]);
  const size = (values) => (hit) => Math.abs(values[hit]);
  const count = clusters.energy.length;
  if (count) ways.cluster = byRow(numbered("cluster", count), count, (hit) => own.label[hit]);
  if (chosen.size) {
    const colourOf = clusterColours(chosen), listed = [...chosen].sort((a, b) => a - b).slice(0, 12);
    const key = [...listed.map((row) => [colourOf(row), `cluster ${row}`]), [GREY, "none"]];
    ways.cluster = {colour: (hit) => colourOf(sharesOf(own, hit).find(([row]) => chosen.has(row))?.[0] ?? -1), key};
  }
  if (hits.energy) ways.energy = {value: size(hits.energy), label: "|energy| [MeV]", log: true};
  if (reasons.significance) ways.significance = {value: size(reasons.significance), label: "|significance|", log: true};
  if (reasons.density) ways.density = {value: size(reasons.density), label: "density [MeV]", log: true};
  if (hits.time?.some(Number.isFinite)) ways.time = {value: (hit) => hits.time[hit], label: "time [ns]"};
  if (reasons.role)
    ways.role = {
      colour: (hit) => ROLE_COLOURS[reasons.role[hit]],
      key: [...new Set(reasons.role)].sort().map((role) => [ROLE_COLOURS[role], about.roles[role]]),
    };
  if (clusters.parent) ways.parent = byRow(numbered(own.parents, count), count, through(clusters.parent));
  if (clusters.jet) ways.jet = byRow(numbered("jet", own.jets.pt.length), own.jets.pt.length, through(clusters.jet));
  if (hits.truth) {
    const more = event.truths.length > about.colours.length ? ", …" : "";
    ways.truth = byRow(
        (k) => `${event.truthTitle} ${k} (${event.truths[k]})${more}`, event.truths.length, (hit) => hits.truth[hit]);
  }
  return ways;
}
