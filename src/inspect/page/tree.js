// The module tree. Only the rows in view exist, so its size does not matter.
const ROW_HEIGHT = 26;
const ROWS_AT_FIRST = 60;
const tree = { rows: [], open: new Set(), matches: null };

// Opens whole levels for as long as the tree stays short.
function openFirstLevels() {
  let count = 1;
  for (let level = [root]; level.length; ) {
    const next = level.flatMap((module) => module.children);
    count += next.length;
    if (count > ROWS_AT_FIRST && level[0] !== root) break;
    for (const module of level) tree.open.add(module);
    level = next;
  }
}

function reveal(module) {
  for (let above = module.parent; above; above = above.parent) tree.open.add(above);
}

function searchTree(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (module) => words.every((word) => `${module.path} ${module.class}`.toLowerCase().includes(word));
  tree.matches = words.length ? new Set(modules.filter(fits)) : null;
  tree.matches?.forEach(reveal);
  byId("tree").scrollTop = 0;
  listRows();
}

function listRows() {
  const kept = new Set();
  for (let module of tree.matches ?? []) {
    for (; module && !kept.has(module); module = module.parent) kept.add(module);
  }
  tree.rows = [];
  const add = (module) => {
    if (tree.matches && !kept.has(module)) return;
    tree.rows.push(module);
    if (tree.open.has(module)) module.children.forEach(add);
  };
  add(root);
  byId("matches").textContent = tree.matches ? `${tree.matches.size} found` : "Module";
  byId("rows").style.height = `${tree.rows.length * ROW_HEIGHT}px`;
  drawRows();
}

function toggle(module) {
  if (!tree.open.delete(module)) tree.open.add(module);
  listRows();
}

function makeRow(module, position) {
  const [amount, whole] = timing ? [module.time, root.time] : [module.parameters, root.parameters];
  const twist = element("span", "twist");
  const row = element(
    "div",
    tree.matches?.has(module) ? "row match" : "row",
    twist,
    element("span", "name", module.name),
    element("span", "kind", module.class),
    element("span", "amount", amount ? (timing ? formatTime : formatCount)(amount) : ""),
    meter(amount / (whole || 1)),
  );
  Object.assign(row, { id: `row-${module.index}`, title: visible(module.path) });
  row.setAttribute("role", "treeitem");
  row.setAttribute("aria-level", module.depth + 1);
  row.setAttribute("aria-selected", module === chosen);
  if (module.children.length) row.setAttribute("aria-expanded", tree.open.has(module));
  row.style.top = `${position * ROW_HEIGHT}px`;
  row.style.paddingLeft = `${8 + 13 * module.depth}px`;
  row.onclick = (event) => (event.target === twist && module.children.length ? toggle(module) : choose(module));
  return row;
}

function drawRows() {
  const view = byId("tree");
  const first = Math.floor(view.scrollTop / ROW_HEIGHT);
  const shown = tree.rows.slice(first, first + Math.ceil(view.clientHeight / ROW_HEIGHT) + 1);
  byId("rows").replaceChildren(...shown.map((module, offset) => makeRow(module, first + offset)));
  view.setAttribute("aria-activedescendant", `row-${chosen.index}`);
}

function showChosenRow() {
  reveal(chosen);
  listRows();
  const view = byId("tree");
  const top = tree.rows.indexOf(chosen) * ROW_HEIGHT;
  if (top >= 0) view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW_HEIGHT - view.clientHeight));
  drawRows();
}

function onTreeKey(event) {
  const at = tree.rows.indexOf(chosen);
  const isOpen = tree.open.has(chosen) && chosen.children.length > 0;
  const go = (module) => module && choose(module);
  const action = {
    ArrowDown: () => go(tree.rows[at + 1]),
    ArrowUp: () => go(tree.rows[at - 1]),
    ArrowRight: () => (isOpen ? go(tree.rows[at + 1]) : toggle(chosen)),
    ArrowLeft: () => (isOpen ? toggle(chosen) : go(chosen.parent)),
    Home: () => go(tree.rows[0]),
    End: () => go(tree.rows.at(-1)),
    Enter: () => zoomToModule(chosen),
  }[event.key];
  if (!action || event.altKey) return;
  event.preventDefault();
  action();
}

