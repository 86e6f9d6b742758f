// Acts on the map page as a user does, through events, and reads back what is on the screen.

/** Replaces the page by the result, for `--dump-dom`. @param {() => unknown} script */
function publish(script) {
  let result;
  try {
    result = script();
  } catch (error) {
    result = { error: String(error) };
  }
  document.documentElement.textContent = `[${encodeURIComponent(JSON.stringify(result))}]`;
}

/** @param {string} selector */
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);

/** @param {string} id @param {string} value */
function type(id, value) {
  input(id).value = value;
  input(id).dispatchEvent(new Event("input"));
}

/** @param {string} selector @param {number} index */
const click = (selector, index = 0) => /** @type {HTMLElement} */ (document.querySelectorAll(selector)[index]).click();

/** Where an offset into a region is drawn. @param {Place} place @returns {{clientX: number, clientY: number}} */
function pointAt(place) {
  const { left, top } = canvas.getBoundingClientRect();
  return {
    clientX: left + map.left + ((place.offset % map.rowBytes) / map.rowBytes) * map.columns,
    clientY: top + map.rowTop(map.rowOf(place)) + map.pitch / 2,
  };
}

/** @param {Place} place */
function hover(place) {
  canvas.dispatchEvent(new PointerEvent("pointermove", pointAt(place)));
  return byId("details").hidden ? null : texts("#details dd");
}

/** @param {Place} place @param {number} deltaY */
const turnWheel = (place, deltaY) => canvas.dispatchEvent(new WheelEvent("wheel", { ...pointAt(place), deltaY }));

/** @param {Place} place */
function colourAt(place) {
  const [x, y] = pointOf(/** @type {MouseEvent} */ (pointAt(place)));
  return `#${new DataView(map.context.getImageData(x, y, 1, 1).data.buffer).getUint32(0).toString(16).padStart(8, "0").slice(0, 6)}`;
}
