// The controls, legend and details around the canvas. Names reach the page only as text nodes.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const canvas = /** @type {HTMLCanvasElement} */ (byId("map"));
const map = new HeapCanvas(canvas, data);
const [tags, sites] = data.legends;
let legend = data.legends[data.colouring];

const STATES = ["live", "free", "free, not merged yet", "freed and held back", "damaged range"];
const [LIVE, HELD, DAMAGED] = [0, 3, 4];
const FLAGS = ["movable", "purgeable", "damaged guard"];
const DAMAGED_GUARD = 4;
const LEGEND_ROWS = 50;

/** @param {string} tag @param {string} className @param {...(Node | string)} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {() => void} action @param {string} title @param {...(Node | string)} children */
function button(action, title, ...children) {
  const made = element("button", "", ...children);
  made.onclick = action;
  made.title = title;
  return made;
}

/** @param {string} className @param {string} colour */
function painted(className, colour) {
  const made = element("i", className);
  made.style.background = colour;
  return made;
}

/** @param {[string, string]} entry */
const term = ([name, value]) => [element("dt", "", name), element("dd", "", value)];
/** @param {number} number */
const grouped = (number) => number.toLocaleString("en");
/** @param {string} colour */
const rgb = (colour) => parseInt(colour.slice(1), 16);

/** @param {number} bytes */
function rounded(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${["KiB", "MiB", "GiB"][power - 1]}` : `${bytes} B`;
}

/** @param {"epoch" | "time"} column @returns {(block: number) => boolean} */
function rangeTest(column) {
  const [from, to] = [input(`${column}-from`).value, input(`${column}-to`).value];
  if (!from && !to) return () => true;
  const [low, high, values] = [Math.max(0, Number(from)), to ? Number(to) : Infinity, data[column]];
  return (block) => values[block] >= low && values[block] <= high;
}

/** Colours every block by the current legend and filters, and redraws. */
function recolour() {
  const text = input("name").value.trim().toLowerCase();
  const [tagMatches, siteMatches] = [tags, sites].map(({ classes }) => classes.map(({ name }) => name.toLowerCase().includes(text)));
  const [inEpoch, inTime] = [rangeTest("epoch"), rangeTest("time")];
  const colours = legend.classes.map(({ colour }) => rgb(colour));
  const [free, held, out, damaged] = [data.colours.free, data.colours.held, data.colours.out, data.colours.damaged].map(rgb);
  const totals = legend.classes.map(() => ({ bytes: 0, blocks: 0 }));
  for (let block = 0; block < data.state.length; block++) {
    const state = data.state[block];
    let rank = state === LIVE ? 2 : state === HELD ? 1 : 0;
    let colour = state === LIVE ? out : state === HELD ? held : free;
    const named = tagMatches[tags.classOf[block]] || siteMatches[sites.classOf[block]];
    if (data.chosen[block] && named && inEpoch(block) && inTime(block)) {
      const index = legend.classOf[block];
      totals[index].bytes += data.size[block];
      totals[index].blocks++;
      rank = 3;
      colour = colours[index];
    }
    const harmed = state === DAMAGED || data.flags[block] & DAMAGED_GUARD;
    map.rank[block] = harmed ? 4 : rank;
    map.colour[block] = harmed ? damaged : colour;
  }
  showLegend(totals);
  map.draw();
}

/** @param {{bytes: number, blocks: number}[]} totals */
function showLegend(totals) {
  const shown = legend.order.filter((index) => totals[index].blocks);
  const byName = legend === tags || legend === sites;
  if (byName) shown.sort((a, b) => totals[b].bytes - totals[a].bytes);
  const bytes = totals.reduce((sum, total) => sum + total.bytes, 0);
  const blocks = totals.reduce((sum, total) => sum + total.blocks, 0);
  byId("total").textContent = `${rounded(bytes)} in ${grouped(blocks)} ${blocks === 1 ? "block" : "blocks"}`;
  const rows = shown.slice(0, LEGEND_ROWS).map((index) => {
    const { name, colour } = legend.classes[index];
    const share = painted("share", colour);
    share.style.width = `${(100 * totals[index].bytes) / bytes}%`;
    const toggle = () => {
      if (byName) input("name").value = input("name").value === name ? "" : name;
      recolour();
    };
    const title = `${name}\nbytes: ${grouped(totals[index].bytes)}, blocks: ${grouped(totals[index].blocks)}`;
    return button(toggle, title, painted("swatch", colour), element("span", "name", name), element("small", "", rounded(totals[index].bytes)), share);
  });
  if (shown.length > LEGEND_ROWS) rows.push(element("p", "", `and ${grouped(shown.length - LEGEND_ROWS)} more: filter by name`));
  byId("legend").replaceChildren(...rows);
  [...byId("colourings").children].forEach((choice, index) => (choice.ariaPressed = String(data.legends[index] === legend)));
}

/** @param {number} block @returns {[string, string][]} */
function describe(block) {
  const region = /** @type {Region} */ (data.regions.find(({ end }) => block < end));
  const state = data.state[block];
  /** @type {[string, string][]} */
  const lines = [
    ["address", addressText(region, data.offset[block] + data.lead[block])],
    ["state", [STATES[state], ...FLAGS.filter((_, bit) => data.flags[block] & (1 << bit))].join(", ")],
  ];
  if (state !== LIVE && state !== HELD) return [...lines, ["bytes", grouped(data.extent[block])]];
  lines.push(["bytes", `${grouped(data.size[block])} (${grouped(data.extent[block])} with overhead)`]);
  lines.push(["tag", tags.classes[tags.classOf[block]].name], ["call site", sites.classes[sites.classOf[block]].name]);
  for (const column of /** @type {const} */ (["epoch", "time", "sequence"])) {
    if (data[column][block] >= 0) lines.push([column, grouped(data[column][block])]);
  }
  const island = data.islands.find((island) => island.block === block);
  return island ? [...lines, ["island", island.cost]] : lines;
}

/** @param {MouseEvent} event @returns {[number, number]} */
function pointOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** @param {MouseEvent} event */
function showDetails(event) {
  const details = byId("details");
  const block = map.blockAt(...pointOf(event));
  details.hidden = block < 0;
  if (block < 0) return;
  details.replaceChildren(...describe(block).flatMap(term));
  const { offsetWidth, offsetHeight } = details;
  const above = event.clientY + 18 + offsetHeight > innerHeight;
  details.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - offsetWidth - 8))}px`;
  details.style.top = `${above ? event.clientY - 12 - offsetHeight : event.clientY + 18}px`;
}

function showScale() {
  byId("scale").textContent = `${rounded(map.rowBytes)} a row`;
}

/** @param {number} factor @param {number} x @param {number} y */
function zoom(factor, x = map.width / 2, y = map.height / 2) {
  if (data.regions.length) map.show(map.rowBytes / factor, map.placeAt(x, y), y);
  showScale();
}

function fit() {
  map.fit();
  showScale();
}

function fillPanels() {
  document.title = byId("title").textContent = data.title;
  byId("alerts").append(...data.alerts.map((alert) => element("p", "", alert)));
  byId("figures").append(...data.figures.map((figure) => element("div", "", ...term(figure))));
  for (const choice of data.legends) {
    const choose = () => {
      legend = choice;
      recolour();
    };
    byId("colourings").append(button(choose, `Colour by ${choice.name}`, choice.name));
  }
  const { free, out, held, damaged } = data.colours;
  for (const [colour, name] of [[free, "free"], [out, "filtered out"], [held, "held back"], [damaged, "damaged"]]) {
    byId("states").append(element("span", "", painted("swatch", colour), name));
  }
  const islands = data.islands.map(({ name, cost, at }, index) => {
    const visit = () => {
      map.show(map.fitBytes / 4, at, map.height / 2);
      showScale();
    };
    return button(visit, name, element("b", "badge", String(index + 1)), element("span", "name", name), element("small", "", cost));
  });
  byId("islands").append(...(islands.length ? islands : [element("p", "", "None.")]));
  for (const column of /** @type {const} */ (["epoch", "time"])) {
    const values = data[column].filter((value) => value >= 0);
    const [from, to] = [input(`${column}-from`), input(`${column}-to`)];
    from.disabled = to.disabled = !values.length;
    if (!values.length) continue;
    from.placeholder = String(values.reduce((a, b) => Math.min(a, b)));
    to.placeholder = String(values.reduce((a, b) => Math.max(a, b)));
  }
}

function listen() {
  /** A touchpad sends many small steps, so they are gathered into whole ones. */
  let wheel = 0;
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    wheel += event.deltaMode ? event.deltaY * 50 : event.deltaY;
    if (Math.abs(wheel) < 50) return;
    zoom(wheel < 0 ? 2 : 0.5, ...pointOf(event));
    wheel = 0;
    showDetails(event);
  }, { passive: false });
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (event.buttons) map.scrollTo(map.top - event.movementY / map.pitch);
    showDetails(event);
  };
  canvas.onpointerleave = () => (byId("details").hidden = true);
  canvas.onkeydown = (event) => {
    const page = map.height / map.pitch - 2;
    const rows = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (rows) map.scrollTo(map.top + rows);
    else if (factor && !event.ctrlKey && !event.metaKey) zoom(factor);
    else return;
    event.preventDefault();
  };
  byId("zoom-in").onclick = () => zoom(2);
  byId("zoom-out").onclick = () => zoom(0.5);
  byId("fit").onclick = fit;
  document.querySelectorAll("input").forEach((field) => (field.oninput = recolour));
  new ResizeObserver(() => {
    if (canvas.clientWidth !== map.width || canvas.clientHeight !== map.height) fit();
  }).observe(canvas);
}

fillPanels();
fit();
recolour();
listen();
