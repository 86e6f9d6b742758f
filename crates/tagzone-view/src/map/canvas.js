// @ts-check
// Draws the heap as rows of addresses. A frame costs one pass over the visible blocks and pixels.
"use strict";

/**
 * @typedef {{region: number, offset: number}} Place
 * @typedef {{start: string, length: number, first: number, end: number}} Region
 * @typedef {{name: string, classes: {name: string, colour: string}[], classOf: number[], order: number[]}} Legend
 * @typedef {{name: string, cost: string, block: number, at: Place}} Island
 * @typedef {"offset"|"extent"|"lead"|"size"|"state"|"flags"|"chosen"|"sequence"|"time"|"epoch"} Column
 * @typedef {Record<Column, number[]> & {
 *   title: string, alerts: string[], figures: [string, string][], colouring: number,
 *   colours: Record<"free"|"held"|"damaged"|"out", string>,
 *   regions: Region[], legends: Legend[], islands: Island[], fault: Place | null,
 * }} Data
 */

const GUTTER_PAD = 10;
const TOP_PAD = 18;
const RIGHT_PAD = 12;
const LEAST_ROW_BYTES = 64;
const FONT = "11px ui-monospace, monospace";
const GROUND = "#0e131c";

/** @param {Region} region @param {number} offset */
const addressText = (region, offset) => `0x${(BigInt(region.start) + BigInt(offset)).toString(16)}`;

class HeapCanvas {
  /** @param {HTMLCanvasElement} canvas @param {Data} data */
  constructor(canvas, data) {
    this.canvas = canvas;
    this.data = data;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.strip = document.createElement("canvas");
    /** Each block's colour, as 0xRRGGBB. */
    this.colour = new Uint32Array(data.offset.length);
    /** Which block shows where several share a pixel: the highest. Free blocks have 0. */
    this.rank = new Uint8Array(data.offset.length);
    /** For each visible row, the block at each pixel, or -1. @type {Int32Array[]} */
    this.owners = [];
    /** Each region's first row, and then one past the last. @type {number[]} */
    this.firstRows = [];
    this.width = this.height = this.left = this.columns = this.top = 0;
    this.rowBytes = this.fitBytes = LEAST_ROW_BYTES;
    this.pitch = 16;
  }

  /** Takes the canvas's size anew, and shows the whole heap. */
  fit() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = FONT;
    const last = this.data.regions.at(-1);
    this.left = Math.ceil(this.context.measureText(last ? addressText(last, last.length) : "").width) + GUTTER_PAD;
    this.columns = Math.max(1, this.width - this.left - RIGHT_PAD);
    const room = this.height - TOP_PAD;
    const longest = this.data.regions.reduce((most, region) => Math.max(most, region.length), 0);
    this.setRowBytes(LEAST_ROW_BYTES);
    while (this.rows() > room / 13 && this.rowBytes < longest) this.setRowBytes(this.rowBytes * 2);
    this.fitBytes = this.rowBytes;
    this.pitch = Math.max(13, Math.min(32, Math.floor(room / this.rows())));
    this.scrollTo(0);
  }

  /** @param {number} bytes */
  setRowBytes(bytes) {
    this.rowBytes = bytes;
    let row = 0;
    // An empty row parts the regions.
    this.firstRows = [0, ...this.data.regions.map((region) => (row += Math.ceil(region.length / bytes) + 1))];
  }

  rows() {
    return Math.max(1, this.firstRows[this.data.regions.length] - 1);
  }

  /** @param {number} row the row, perhaps with a fraction, to put at the top */
  scrollTo(row) {
    this.top = Math.max(0, Math.min(row, this.rows() - (this.height - TOP_PAD) / this.pitch));
    this.draw();
  }

  /** @param {number} y */
  rowAt(y) {
    return Math.floor(this.top + (y - TOP_PAD) / this.pitch);
  }

  /** @param {number} row */
  rowTop(row) {
    return Math.round(TOP_PAD + (row - this.top) * this.pitch);
  }

  /** @param {number} row @returns {Place} the start of the row, in the nearest region */
  rowStart(row) {
    const region = Math.max(0, this.firstRows.slice(0, -1).findLastIndex((first) => first <= row));
    return { region, offset: (row - this.firstRows[region]) * this.rowBytes };
  }

  /** @param {number} x @param {number} y @returns {Place} */
  placeAt(x, y) {
    const { region, offset } = this.rowStart(this.rowAt(y));
    return { region, offset: offset + (Math.max(0, x - this.left) / this.columns) * this.rowBytes };
  }

  /** @param {Place} place */
  rowOf({ region, offset }) {
    return this.firstRows[region] + Math.floor(offset / this.rowBytes);
  }

  /** Zooms, and puts `place` at the height `y`. @param {number} rowBytes @param {Place} place @param {number} y */
  show(rowBytes, place, y) {
    this.setRowBytes(Math.max(LEAST_ROW_BYTES, Math.min(this.fitBytes, rowBytes)));
    this.scrollTo(this.rowOf(place) + 0.5 - (y - TOP_PAD) / this.pitch);
  }

  /** The block under a point, or a more telling one within two pixels, or -1. @param {number} x @param {number} y */
  blockAt(x, y) {
    const owners = this.owners[this.rowAt(y) - Math.floor(this.top)] ?? [];
    const near = [0, -1, 1, -2, 2].map((step) => owners[Math.floor(x - this.left) + step] ?? -1);
    return near.reduce((best, block) => (block >= 0 && (best < 0 || this.rank[block] > this.rank[best]) ? block : best));
  }

  /** The block to show at each pixel of a row. @param {Region} region @param {number} start */
  rasterise(region, start) {
    const { offset, extent } = this.data;
    const owners = new Int32Array(this.columns).fill(-1);
    const scale = this.columns / this.rowBytes;
    const end = Math.min(start + this.rowBytes, region.length);
    let [low, high] = [region.first, region.end];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (offset[middle] <= start) low = middle + 1;
      else high = middle;
    }
    for (let block = Math.max(region.first, low - 1); block < region.end && offset[block] < end; block++) {
      const stop = Math.min(end, offset[block] + extent[block]);
      if (stop <= start) continue;
      const first = Math.floor(Math.max(0, offset[block] - start) * scale);
      const last = Math.max(first + 1, Math.floor((stop - start) * scale));
      for (let x = first; x < last; x++) {
        const other = owners[x];
        if (other < 0 || (this.rank[block] - this.rank[other] || extent[block] - extent[other]) > 0) owners[x] = block;
      }
    }
    return owners;
  }

  draw() {
    const { context, data, columns } = this;
    const first = Math.floor(this.top);
    const count = data.regions.length && Math.min(this.rows() - first, Math.ceil(this.height / this.pitch) + 1);
    context.clearRect(0, 0, this.width, this.height);
    if (count <= 0) return;
    const starts = Array.from({ length: count }, (_, row) => this.rowStart(first + row));
    this.owners = starts.map(({ region, offset }) => this.rasterise(data.regions[region], offset));
    this.paintStrip();
    context.imageSmoothingEnabled = false;
    context.font = FONT;
    context.textAlign = "right";
    context.textBaseline = "middle";
    context.fillStyle = "#7d8aa0";
    starts.forEach(({ region, offset }, row) => {
      if (offset >= data.regions[region].length) return;
      const y = this.rowTop(first + row);
      context.drawImage(this.strip, 0, row, columns, 1, this.left, y, columns, this.pitch - 2);
      if ((offset / this.rowBytes) % (this.pitch < 24 ? 4 : 2) === 0) {
        context.fillText(addressText(data.regions[region], offset), this.left - GUTTER_PAD, y + this.pitch / 2);
      }
    });
    data.islands.forEach((island, index) => this.pin(island.at, "#ffffff", String(index + 1)));
    if (data.fault) this.pin(data.fault, "#ffc9c4", "!");
  }

  /** Paints each visible row one pixel high, to be stretched. */
  paintStrip() {
    const image = new ImageData(this.columns, this.owners.length);
    const pixels = new DataView(image.data.buffer);
    this.owners.forEach((owners, row) => {
      for (let x = 0; x < owners.length; x++) {
        const block = owners[x];
        if (block < 0) continue;
        const edge = x >= 3 && x + 1 < owners.length && owners[x - 3] === block && owners[x + 1] !== block;
        pixels.setUint32((row * owners.length + x) * 4, (this.colour[block] << 8) | (edge ? 0x80 : 0xff));
      }
    });
    this.strip.width = image.width;
    this.strip.height = image.height;
    this.strip.getContext("2d")?.putImageData(image, 0, 0);
  }

  /** @param {Place} place @param {string} colour @param {string} mark */
  pin(place, colour, mark) {
    const { context } = this;
    const x = this.left + ((place.offset % this.rowBytes) / this.rowBytes) * this.columns + 0.5;
    const y = this.rowTop(this.rowOf(place));
    context.beginPath();
    context.arc(x, y - 9, 8.5, 0.72 * Math.PI, 0.28 * Math.PI);
    context.lineTo(x, y + 3);
    context.closePath();
    context.strokeStyle = GROUND;
    context.lineWidth = 3;
    context.stroke();
    context.fillStyle = colour;
    context.fill();
    context.fillStyle = GROUND;
    context.font = "bold 11px system-ui, sans-serif";
    context.textAlign = "center";
    context.fillText(mark, x, y - 8);
  }
}
