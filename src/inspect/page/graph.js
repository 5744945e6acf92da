// The chosen module's dataflow: its own operators, and one box for each call of a module under it.
const BOX = { width: 176, height: 38, gapX: 16, gapY: 18, margin: 14, letters: 24 };
const MOST_BOXES = 400;
const SMALLEST_SCALE = 0.75;

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function childToward(module, outer) {
  while (module.depth > outer.depth + 1) module = module.parent;
  return module === outer ? null : module;
}

// In the order of the code, so each comes after those that it reads.
function boxesOf(outer) {
  const outside = { kind: "input", isOutside: true, inputs: new Set() };
  const boxes = [outside];
  const boxOfNode = new Map();
  nodes.forEach((node, index) => {
    if (!isWithin(node.module, outer)) return;
    const child = childToward(node.module, outer);
    if (!child || boxOfNode.get(index - 1)?.child !== child) boxes.push({ child, kind: node.kind, inputs: new Set() });
    const box = boxes.at(-1);
    boxOfNode.set(index, box);
    for (const input of node.inputs.map((number) => boxOfNode.get(number) ?? outside)) {
      if (input !== box) box.inputs.add(input);
    }
  });
  return boxes.some((box) => box.inputs.has(outside)) ? boxes : boxes.slice(1);
}

// Each box goes below its inputs, and each level is centred. Returns the size of the drawing.
function layOut(boxes) {
  const levels = [];
  for (const box of boxes) box.level = Math.max(-1, ...[...box.inputs].map((input) => input.level)) + 1;
  // A box with no inputs sits just above its first reader, not at the top.
  for (const box of [...boxes].reverse()) {
    for (const input of box.inputs) input.lowest = Math.min(input.lowest ?? Infinity, box.level - 1);
  }
  for (const box of boxes) {
    if (!box.inputs.size) box.level = box.lowest ?? 0;
    (levels[box.level] ??= []).push(box);
  }
  const rows = levels.filter(Boolean);
  const pitch = BOX.width + BOX.gapX;
  const width = Math.max(...rows.map((row) => row.length)) * pitch + 2 * BOX.margin;
  const pull = (box) => [...box.inputs].reduce((sum, input) => sum + input.x, 0) / box.inputs.size || width;
  rows.forEach((row, level) => {
    row.sort((a, b) => pull(a) - pull(b));
    row.forEach((box, position) => {
      box.x = width / 2 + (position - (row.length - 1) / 2) * pitch;
      box.y = BOX.margin + level * (BOX.height + BOX.gapY);
    });
  });
  return { width, height: rows.length * (BOX.height + BOX.gapY) - BOX.gapY + 2 * BOX.margin };
}

// One that skips a level goes round the side.
function drawEdge(from, to) {
  const [top, bottom] = [from.y + BOX.height, to.y];
  const middle = (top + bottom) / 2;
  let d = `M${from.x} ${top} C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${bottom}`;
  if (bottom - top > BOX.gapY) {
    const side = Math.max(from.x, to.x) + (BOX.width + BOX.gapX) / 2 + 4;
    const [below, above] = [top + BOX.gapY / 2, bottom - BOX.gapY / 2];
    d = `M${from.x} ${top} Q${from.x} ${below} ${from.x + 12} ${below} H${side - 10} Q${side} ${below} ${side} ${below + 10}
         V${above - 10} Q${side} ${above} ${side - 10} ${above} H${to.x + 12} Q${to.x} ${above} ${to.x} ${bottom}`;
  }
  return svg("path", { class: "edge", d: `${d} m-3 -5 l3 5 l3 -5` });
}

function drawBox({ child, kind, isOutside, x, y }) {
  const short = (text) => (text.length > BOX.letters ? `${text.slice(0, BOX.letters - 1)}\u2026` : text);
  const label = (text, offset, name) => svg("text", { x, y: y + offset, class: name }, short(visible(text)));
  const frame = svg("rect", { x: x - BOX.width / 2, y, width: BOX.width, height: BOX.height, rx: child ? 6 : 19 });
  if (!child) return svg("g", { class: isOutside ? "box outside" : "box" }, svg("title", {}, visible(kind)), frame, label(kind.replace("aten::", ""), 23, ""));
  const title = svg("title", {}, visible(child.path));
  const tensors = outputRows(child).length === 1 ? child.outputs[0] : [];
  const lines = tensors.length === 1 ? [`${child.name} \u00b7 ${child.class}`, tensors[0].shape.join(" \u00d7 ")] : [child.name, child.class];
  return svg("a", { class: "box", href: linkTo(child) }, title, frame, label(lines[0], 16, ""), label(lines[1], 30, "detail"));
}

function drawGraph(module) {
  const all = boxesOf(module);
  const boxes = all.slice(0, MOST_BOXES);
  const view = byId("graph");
  if (!boxes.length) return view.replaceChildren(element("p", "quiet", "No tensor operators run here."));
  const { width, height } = layOut(boxes);
  const scale = Math.min(Math.max(view.clientWidth / width, SMALLEST_SCALE), 1);
  const size = { width: width * scale, height: height * scale, viewBox: `0 0 ${width} ${height}` };
  const edges = boxes.flatMap((box) => [...box.inputs].map((input) => drawEdge(input, box)));
  view.replaceChildren(svg("svg", size, ...edges, ...boxes.map(drawBox)));
  if (all.length > boxes.length) view.prepend(element("p", "quiet", `The first ${boxes.length} of ${all.length} boxes.`));
  view.scrollTo((size.width - view.clientWidth) / 2, 0);
}

