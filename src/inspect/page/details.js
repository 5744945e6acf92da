// The figures and tables of the chosen module, and of the whole model.
const MOST_ROWS = 200;

function showFigures(id, figures) {
  const items = figures.filter(([, value]) => value);
  byId(id).replaceChildren(...items.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
}

// `classes` has one for each column.
function table(title, classes, rows) {
  if (!rows.length) return [];
  const makeLine = (cells) => element("tr", "", ...cells.map((cell, column) => element("td", classes[column], cell)));
  const parts = [element("h3", "", title), element("table", "", ...rows.slice(0, MOST_ROWS).map(makeLine))];
  if (rows.length > MOST_ROWS) parts.push(element("p", "quiet", `and ${rows.length - MOST_ROWS} more`));
  return parts;
}

function placeOf(location) {
  return Object.assign(element("span", "", fileName(location)), { title: visible(location) });
}

function outputRows({ outputs = [] }) {
  const counts = new Map();
  for (const tensors of outputs) {
    const shapes = tensors.map(formatTensor).join(", ") || "no tensors";
    counts.set(shapes, (counts.get(shapes) ?? 0) + 1);
  }
  return [...counts].map(([shapes, count]) => [shapes, outputs.length > 1 ? `${count} of ${outputs.length} calls` : ""]);
}

function operatorRows(module) {
  const times = new Map();
  for (const span of spans) {
    if (span.kind !== "operator" || !isWithin(span.module, module)) continue;
    times.set(span.name, (times.get(span.name) ?? 0) + span.end - span.start);
  }
  const slowest = [...times].sort((a, b) => b[1] - a[1]).slice(0, 8);
  return slowest.map(([name, time]) => [name, formatTime(time), formatShare(time, module.time), meter(time / (module.time || 1))]);
}

function sourceRows({ lines }) {
  lines.sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  return lines.map(({ file, line, text }) => [placeOf(`${file}:${line}`), text]);
}

function showModule(module) {
  const crumbs = [module.name];
  for (let above = module.parent; above; above = above.parent) {
    crumbs.unshift(Object.assign(element("a", "", above.name + (above.parent ? "." : " ")), { href: linkTo(above) }));
  }
  byId("path").replaceChildren(element("span", "", ...crumbs));
  byId("class").textContent = visible(module.class);
  showFigures("figures", [
    ["Time", module.time && formatTime(module.time)],
    ["Of the call", module.time && formatShare(module.time, timing.duration)],
    ["FLOPs", module.flops && formatCount(module.flops)],
    ["Activations", module.activation_bytes && formatBytes(module.activation_bytes)],
    ["Parameters", module.parameters.toLocaleString("en")],
    ["Weights", module.bytes && formatBytes(module.bytes)],
  ]);
  drawGraph(module);
  byId("facts").replaceChildren(
    ...table("Output", ["code", "number"], outputRows(module)),
    ...table("Source lines", ["place", "code"], sourceRows(module)),
    ...table("Slowest operators", ["code", "number", "number", "number"], operatorRows(module)),
  );
}

function showModel() {
  const placed = (title, findings, describe) => {
    const rows = findings.map((each) => [...describe(each), shownPath(each.scope), placeOf(each.source)]);
    return table(title, ["code", "", "", "place"], rows);
  };
  const change = (each) => [each.attribute, `${each.in_place ? "written in place" : "set"} by ${each.method}`];
  const trained = overview.state.filter((each) => each.only_in_training);
  byId("model").replaceChildren(
    element("h2", "", "The whole model"),
    ...overview.notes.map((note) => element("p", "quiet", note)),
    ...table("Methods", ["code"], overview.methods.map((method) => [method.signature])),
    ...placed("Unsupported operators", overview.unsupported, (each) => [each.operator, ""]),
    ...table("Code that does not compile", ["code", ""], overview.errors.map((each) => [each.method, each.message.replaceAll("\n", " ")])),
    ...placed("State that calls change", overview.state.filter((each) => !each.only_in_training), change),
    ...table("State in training mode", [""], trained.length ? [[`${trained.length} changes, such as to ${trained[0].attribute}`]] : []),
    ...placed("Baked-in devices", overview.devices, (each) => [each.device, each.used_by]),
    ...placed("Baked-in shapes", overview.shapes, (each) => [each.shape, each.used_by]),
    ...table("Extra files", ["code", "number"], overview.extra_files.map((file) => [file.name, formatBytes(file.bytes)])),
  );
}

