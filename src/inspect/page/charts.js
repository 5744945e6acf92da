// The flame chart and the arena, over one axis of time.
const BAR_HEIGHT = 19;
const AXIS_HEIGHT = 18;
const ARENA_HEIGHT = 96;
const zoom = { start: 0, end: timing?.duration || 1 };

// Gives each name the next of the hues, and then always the same.
function palette(...hues) {
  const given = new Map();
  return (name) => {
    if (!given.has(name)) given.set(name, hues[given.size % hues.length]);
    return given.get(name);
  };
}

const moduleHue = palette(30, 20, 40, 12, 46, 26);
const operatorHue = palette(208, 180, 232, 160, 255, 195);
const bufferHue = palette(165, 190, 145, 210);

class Chart {
  // `place` gives an item's top and height, and `describe` the lines of its tip.
  constructor(canvas, height, items, place, describe) {
    Object.assign(this, { canvas, height, items, place });
    canvas.style.height = `${height}px`;
    canvas.onmousemove = (event) => showTip(event, this.itemAt(event), describe);
    canvas.onmouseleave = (event) => showTip(event, null);
    canvas.onclick = (event) => this.itemAt(event) && choose(this.itemAt(event).module);
    canvas.ondblclick = (event) => this.itemAt(event) && zoomTo(this.itemAt(event));
  }

  x(time) {
    return ((time - zoom.start) / (zoom.end - zoom.start)) * this.width;
  }

  itemAt({ offsetX, offsetY }) {
    return this.items.find((item) => {
      if (offsetX < this.x(item.start) || offsetX > this.x(item.end)) return false;
      const [top, height] = this.place(item);
      return top <= offsetY && offsetY <= top + height;
    });
  }

  // `style` gives an item's hue, which is null for grey, and its label.
  draw(style) {
    const { canvas } = this;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const css = getComputedStyle(canvas);
    const [saturation, lightness] = ["--bar-saturation", "--bar-lightness"].map((name) => css.getPropertyValue(name));
    const ink = css.color;
    pen.font = `11px ${css.fontFamily}`;
    pen.textBaseline = "middle";
    for (const item of this.items) {
      if (item.end < zoom.start || item.start > zoom.end) continue;
      const left = Math.max(this.x(item.start), 0);
      const width = Math.min(this.x(item.end), this.width) - left;
      const [top, height] = this.place(item);
      const [hue, label] = style(item);
      pen.globalAlpha = isWithin(item.module, chosen) ? 1 : 0.45;
      pen.fillStyle = `hsl(${hue ?? 220} ${hue === null ? "8%" : saturation} ${lightness})`;
      pen.fillRect(left, top, width > 3 ? width - 1 : width, height > 3 ? height - 1 : height);
      if (width < 30 || height < 14) continue;
      pen.globalAlpha = Math.max(pen.globalAlpha, 0.7);
      pen.fillStyle = ink;
      pen.fillText(fitted(pen, visible(label), width - 8), left + 4, top + height / 2);
    }
    pen.globalAlpha = 1;
    pen.fillStyle = css.getPropertyValue("--quiet");
    return pen;
  }
}

function fitted(pen, label, room) {
  const width = pen.measureText(label).width;
  if (width <= room) return label;
  return label.slice(0, Math.max(Math.floor((label.length * room) / width) - 2, 1)) + "\u2026";
}

function showTip(event, item, describe) {
  const tip = byId("tip");
  tip.hidden = !item;
  if (!item) return;
  tip.replaceChildren(...describe(item).filter(Boolean).map((line) => element("div", "", line)));
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

function describeSpan(span) {
  const duration = span.end - span.start;
  const rate = span.flops && duration ? `, ${formatCount((1e9 * span.flops) / duration)}FLOP/s` : "";
  return [
    span.kind === "module" ? shownPath(span.name) : span.name,
    span.detail,
    `${formatTime(duration)}, ${formatShare(duration, timing.duration)}${rate}`,
    span.fusedIn && `fused in ${span.fusedIn}`,
  ];
}

function describeBuffer({ module, contents, bytes, offset, start, end }) {
  return [shownPath(module.path), contents, `${formatBytes(bytes)} at offset ${formatBytes(offset)}, for ${formatTime(end - start)}`];
}

function makeCharts() {
  const depth = spans.reduce((most, span) => Math.max(most, span.depth + 1), 1);
  const placeSpan = (span) => [AXIS_HEIGHT + span.depth * BAR_HEIGHT, BAR_HEIGHT];
  const scale = ARENA_HEIGHT / (overview.call.arena_bytes || 1);
  const placeBuffer = ({ offset, bytes }) => [ARENA_HEIGHT - (offset + bytes) * scale, Math.max(bytes * scale, 1)];
  return {
    flame: new Chart(byId("flame"), AXIS_HEIGHT + depth * BAR_HEIGHT, spans, placeSpan, describeSpan),
    arena: new Chart(byId("arena"), buffers.length ? ARENA_HEIGHT : 0, buffers, placeBuffer, describeBuffer),
  };
}

const charts = timing && makeCharts();

function drawAxis(pen, chart) {
  const rough = (zoom.end - zoom.start) / (chart.width / 110);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  for (let time = Math.ceil(zoom.start / step) * step; time < zoom.end; time += step) {
    if (chart.x(time) > chart.width - 50) break;
    pen.fillRect(chart.x(time), 2, 1, AXIS_HEIGHT - 6);
    pen.fillText(time ? formatTime(time) : "0", chart.x(time) + 5, 8);
  }
}

function drawCharts() {
  if (!charts || !byId("flame").clientWidth) return;
  const pen = charts.flame.draw((span) => {
    if (span.kind === "module") return [moduleHue(span.module.class), span.module.parent ? span.name : span.module.class];
    return [span.kind === "operator" ? operatorHue(span.name) : null, span.name.replace("aten::", "")];
  });
  drawAxis(pen, charts.flame);
  charts.arena.draw((buffer) => [bufferHue(buffer.module.class), buffer.module.path]);
}

function zoomTo({ start, end }) {
  Object.assign(zoom, { start, end: Math.max(end, start + 1) });
  byId("whole").disabled = start <= 0 && end >= timing.duration;
  drawCharts();
}

function zoomToModule(module) {
  const own = spans.filter((span) => span.kind !== "overhead" && isWithin(span.module, module));
  if (own.length) zoomTo({ start: own[0].start, end: own.reduce((end, span) => Math.max(end, span.end), 0) });
}

