function show(module) {
  chosen = module;
  showChosenRow();
  showModule(module);
  drawCharts();
}

function choose(module) {
  show(module);
  location.hash = linkTo(module);
}

const addressed = () => modules[Number(location.hash.slice(1))] ?? root;

function showHeader() {
  document.title = `${visible(data.title)} \u00b7 Relight`;
  byId("title").textContent = visible(data.title);
  byId("measure").textContent = timing ? "Time" : "Parameters";
  showFigures("totals", [
    ["Modules", overview.modules.length.toLocaleString("en")],
    ["Parameters", formatCount(root.parameters)],
    ["Weights", formatBytes(root.bytes + overview.constant_bytes)],
    ["Unsupported", new Set(overview.unsupported.map((each) => each.operator)).size],
    ["FLOPs", timing && formatCount(root.flops)],
    ["Arena", timing && formatBytes(overview.call.arena_bytes)],
    ["One call", timing && formatTime(timing.duration)],
  ]);
  if (!timing) return;
  byId("charts").hidden = false;
  const cut = timing.is_cut_short ? " Only the start of the call is drawn." : "";
  byId("time-note").textContent = `Click to choose a module, double-click to zoom.${cut}`;
  byId("arena-note").textContent = buffers.length
    ? `Each buffer's place in ${formatBytes(overview.call.arena_bytes)}, for as long as it lives.`
    : "This call keeps nothing there.";
}

function listen() {
  const search = byId("search");
  search.oninput = () => searchTree(search.value);
  search.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    const first = tree.rows.find((module) => tree.matches?.has(module));
    if (first) choose(first);
    byId("tree").focus();
  };
  document.onkeydown = (event) => {
    if (event.target === search) return;
    if (event.key === "Escape") byId("whole").click();
    if (event.key !== "/") return;
    event.preventDefault();
    search.focus();
  };
  byId("tree").onscroll = drawRows;
  byId("tree").onkeydown = onTreeKey;
  byId("whole").onclick = () => zoomTo({ start: 0, end: timing.duration });
  window.onhashchange = () => addressed() !== chosen && show(addressed());
  new ResizeObserver(drawRows).observe(byId("tree"));
  new ResizeObserver(drawCharts).observe(byId("charts"));
  matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
}

showHeader();
showModel();
openFirstLevels();
show(addressed());
listen();
