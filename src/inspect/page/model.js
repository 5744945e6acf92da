// The data, and what all parts of the page use. Names from the model only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { overview, timing } = data;

// Spells out control characters and marks that reorder text.
function visible(text) {
  const spell = (c) => (c === "\n" ? "\\n" : "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
  return String(text).replace(/[\0-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]/g, spell);
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (child instanceof Node ? child : visible(child))));
  return made;
}

function meter(fraction) {
  const filled = element("span");
  filled.style.width = `${100 * fraction}%`;
  return element("span", "meter", filled);
}

function scaled(amount, step, units) {
  let unit = 0;
  for (; unit + 1 < units.length && amount >= step - 0.5; unit++) amount /= step;
  const decimals = unit === 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  return amount.toFixed(decimals) + units[unit];
}

const formatCount = (count) => scaled(count, 1000, ["", " k", " M", " G", " T"]);
const formatBytes = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const formatTime = (nanoseconds) => scaled(nanoseconds, 1000, [" ns", " \u00b5s", " ms", " s"]);
const formatShare = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const formatTensor = (tensor) => `${tensor.dtype}[${tensor.shape.join(", ")}]`;
const shownPath = (path) => path || "(top)";
// A file under code/ is the archive's own, and not its author's.
const fileName = (path) => (path.startsWith("code/") ? "code/\u2026/" : "") + path.split(/[\\/]/).pop();

const modules = [];
const modulesByPath = new Map();

function addModule(facts, parent) {
  const name = parent ? facts.path.slice(parent.path ? parent.path.length + 1 : 0) : shownPath(facts.path);
  const depth = parent ? parent.depth + 1 : 0;
  const module = { ...facts, name, parent, depth, index: modules.length, children: [], lines: [], time: 0 };
  parent?.children.push(module);
  modules.push(module);
  modulesByPath.set(module.path, module);
  return module;
}

// Adds one that the tree lacks, such as the second name of a module that has two.
function moduleAt(path, facts = { path, class: "", parameters: 0, bytes: 0 }) {
  if (modulesByPath.has(path) || !path) return modulesByPath.get(path) ?? root;
  return addModule(facts, moduleAt(path.slice(0, Math.max(path.lastIndexOf("."), 0))));
}

function isWithin(module, outer) {
  while (module.depth > outer.depth) module = module.parent;
  return module === outer;
}

const root = addModule(overview.modules[0], null);
for (const facts of overview.modules) moduleAt(facts.path, facts);
const nodes = data.nodes.map(([kind, scope, inputs]) => ({ kind, module: moduleAt(scope), inputs }));
for (const [scope, file, line, text] of data.lines) moduleAt(scope).lines.push({ file, line, text });
for (const [path, time] of timing?.modules ?? []) moduleAt(path).time = time;

const SPAN_KINDS = ["module", "operator", "overhead"];
const openSpans = [];
const spans = (timing?.spans ?? []).map(([kindNumber, name, detail, depth, start, duration, flops, fusedIn]) => {
  const kind = SPAN_KINDS[kindNumber];
  const module = kind === "module" ? moduleAt(name) : (openSpans[depth - 1] ?? root);
  openSpans[depth] = module;
  return { kind, name, detail, depth, start, end: start + duration, flops, fusedIn, module };
});
const buffers = (timing?.buffers ?? []).map(([start, end, offset, bytes, scope, contents]) => {
  return { start, end, offset, bytes, contents, module: moduleAt(scope) };
});

// The address holds the choice, so that links and the back button work.
let chosen = root;
const linkTo = (module) => `#${module.index}`;

