/* global page */
// A flame graph that hangs from its root. Each frame is striped by the states of its time.
(() => {
  const { data, element, duration, share } = page;
  const ROW_PX = 20;
  const NARROWEST_PX = 1;
  const NARROWEST_NAME_PX = 24;
  const FUNCTION_ROWS = 40;
  const TITLES = {
    oncpu: "on CPU",
    interruptible: "blocked",
    uninterruptible: "blocked (uninterruptible)",
    runqueue: "run queue",
    preempted: "preempted",
    idle: "waiting for work",
  };
  // The page treats waiting for work as one more state.
  for (const stack of data.stacks) if (stack.idle) stack.state = "idle";
  data.states_ns.idle = data.idle_ns || null;
  if (data.idle_ns) data.states_ns.interruptible -= data.idle_ns;
  const measured = Object.keys(TITLES).filter((state) => data.states_ns[state] !== null);
  const shown = new Set(measured);
  const total = (ns) => measured.reduce((sum, state) => sum + (shown.has(state) && ns[state] || 0), 0);
  const addTime = (ns, stack) => { ns[stack.state] = (ns[stack.state] ?? 0) + stack.total_ns; };
  const framesOf = (actor) => [...actor.user, ...actor.kernel].map((at) => data.functions[at]);

  const workloads = new Set(data.stacks.map((stack) => stack.workload).filter(Boolean));

  const wakerName = ({ comm, workload }) =>
    `${comm ?? "[interrupt]"}${workload ? ` in ${workload}` : ""}`;

  function pathOf(stack) {
    const id = stack.tid ?? stack.pid;
    const path = [{ name: id ? `${stack.comm} (${id})` : stack.comm, kind: "thread" },
      ...framesOf(stack)];
    if (workloads.size > 1) path.unshift({ name: stack.workload ?? "[other]", kind: "thread" });
    if (!stack.waker) return path;
    return [...path, { name: "[woken by]", kind: "label" },
      { name: wakerName(stack.waker), kind: "thread" }, ...framesOf(stack.waker)];
  }

  const allNodes = [];
  function newNode(frame, parent) {
    allNodes.push({ number: allNodes.length, frame, parent, children: new Map(), ns: {}, stacks: [] });
    return allNodes.at(-1);
  }
  const root = newNode({ name: "all", kind: "thread" }, null);
  for (const stack of data.stacks) {
    let node = root;
    addTime(root.ns, stack);
    for (const frame of pathOf(stack)) {
      const key = frame.module === undefined ? frame.name : frame;
      if (!node.children.has(key)) node.children.set(key, newNode(frame, node));
      node = node.children.get(key);
      addTime(node.ns, stack);
    }
    node.stacks.push(stack);
  }

  function stripes(ns) {
    let at = 0;
    const stops = measured.filter((state) => shown.has(state) && ns[state]).map((state) =>
      `var(--${state}) ${at}% ${at += (100 * ns[state]) / total(ns)}%`);
    return stops.length ? `linear-gradient(to right, ${stops.join(",")})` : "var(--rule)";
  }

  let zoomed = root;
  const zoom = (node) => node !== zoomed && page.choose({ zoom: node.number || "" });
  const nodes = new WeakMap();
  const search = element("input", {
    id: "search", type: "search", placeholder: "Search functions and threads",
    "aria-label": "Search", oninput: () => page.choose({ search: search.value }, true),
  });
  const matched = element("span", { id: "matched", class: "faint", role: "status" });
  const reset = element("button", { id: "reset", onclick: () => zoom(root) }, "Reset zoom");
  const graph = element("div", {
    id: "graph", onclick: (event) => nodes.has(event.target) && zoom(nodes.get(event.target)),
    onkeydown: moveFocus,
  });
  const chosen = element("h2", { id: "chosen" });
  const details = element("div", { id: "details" });
  const functions = element("div", { id: "functions", class: "scroll" });

  // A match inside a match is counted once.
  function matchedTime(node, matches) {
    if (matches(node)) return total(node.ns);
    return [...node.children.values()].reduce((sum, child) => sum + matchedTime(child, matches), 0);
  }

  function drawGraph() {
    const wanted = search.value.toLowerCase();
    const matches = (node) => node !== root && node.frame.name.toLowerCase().includes(wanted);
    const whole = total(zoomed.ns);
    const graphPx = Math.max(graph.clientWidth, 1);
    const least = (NARROWEST_PX * whole) / graphPx;
    const frames = document.createDocumentFragment();
    let rows = 0;

    function place(node, row, left, width, more) {
      const box = element("button", {
        class: `frame ${node.frame.kind} ${more} ${wanted && matches(node) ? "match" : ""}`,
        id: `frame-${node.number}`, "aria-label": node.frame.name, "data-row": row,
        tabindex: node === zoomed ? 0 : -1,
        style: `top:${row * ROW_PX}px;left:${100 * left}%;width:${100 * width}%;` +
          `background:${stripes(node.ns)}`,
      }, width * graphPx < NARROWEST_NAME_PX ? "" : node.frame.name);
      nodes.set(box, node);
      frames.append(box);
      rows = Math.max(rows, row + 1);
    }

    function placeTree(node, row, before) {
      place(node, row, before / whole, total(node.ns) / whole, "");
      for (const child of [...node.children.values()].sort((a, b) => total(b.ns) - total(a.ns))) {
        if (total(child.ns) >= least) placeTree(child, row + 1, before);
        before += total(child.ns);
      }
    }

    const ancestors = [];
    for (let node = zoomed.parent; node; node = node.parent) ancestors.unshift(node);
    ancestors.forEach((node, row) => place(node, row, 0, 1, "ancestor"));
    if (whole) placeTree(zoomed, ancestors.length, 0);
    graph.replaceChildren(whole ? frames : element("p", {}, "No time in the chosen states."));
    graph.style.height = `${Math.max(rows, 2) * ROW_PX}px`;
    graph.classList.toggle("searching", Boolean(wanted));
    const found = !wanted ? 0 : ancestors.some(matches) ? whole : matchedTime(zoomed, matches);
    matched.textContent = wanted && `${duration(found)} matches, ${share(found, whole)}${
      zoomed === root ? "" : ` of ${zoomed.frame.name}`}`;
    reset.disabled = zoomed === root;
  }

  // The graph is one stop for Tab, and the arrows move within it.
  function moveFocus(event) {
    const node = nodes.get(event.target);
    const row = [...graph.querySelectorAll(`[data-row="${event.target.dataset.row}"]`)];
    const next = {
      ArrowUp: () => document.getElementById(`frame-${node.parent?.number}`),
      ArrowDown: () => nodes.get(event.target.nextSibling)?.parent === node && event.target.nextSibling,
      ArrowLeft: () => row[row.indexOf(event.target) - 1],
      ArrowRight: () => row[row.indexOf(event.target) + 1],
    }[event.key];
    if (!next || event.altKey) return;
    event.preventDefault();
    if (next()) next().focus();
  }

  function stacksBelow(node, found = []) {
    for (const stack of node.stacks) found.push(stack);
    for (const child of node.children.values()) stacksBelow(child, found);
    return found;
  }

  const figure = (text) => element("td", { class: "figure" }, text);
  const bar = (px, background) =>
    element("td", {}, element("div", { class: "bar", style: `width:${px}px;background:${background}` }));

  function histogram(state, stacks) {
    const counts = new Map();
    let waits = 0, longest = 0;
    for (const stack of stacks.filter((each) => each.state === state)) {
      for (const { from_ns: from, count } of stack.histogram)
        counts.set(from, (counts.get(from) ?? 0) + count);
      waits += stack.count;
      longest = Math.max(longest, stack.longest_ns);
    }
    const fullest = Math.max(...counts.values());
    return element("table", {},
      element("caption", {}, `${TITLES[state]}: ${duration(zoomed.ns[state])} in ` +
        `${waits.toLocaleString("en")} wait${waits === 1 ? "" : "s"}, longest ${duration(longest)}`),
      [...counts].sort(([a], [b]) => a - b).map(([from, count]) => element("tr", {},
        figure(`${duration(from)} to ${duration(2 * from || 256)}`),
        figure(count.toLocaleString("en")), bar((160 * count) / fullest, `var(--${state})`))));
  }

  function drawFunctions(stacks) {
    const own = new Map();
    for (const stack of stacks) {
      const frame = framesOf(stack).findLast((each) => each.kind === "application");
      if (frame && !own.has(frame)) own.set(frame, {});
      if (frame) addTime(own.get(frame), stack);
    }
    const states = measured.filter((state) => shown.has(state));
    const ranked = [...own].sort(([, a], [, b]) => total(b) - total(a)).slice(0, FUNCTION_ROWS);
    const find = (name) => () => {
      page.choose({ search: name });
      search.focus();
    };
    functions.replaceChildren(element("table", {},
      element("tr", {}, element("th", {}, "function"),
        ["time", ...states.map((state) => TITLES[state]), ""].map((title) =>
          element("th", { class: "figure" }, title))),
      ranked.map(([frame, ns]) => element("tr", {},
        element("td", { title: frame.module },
          element("button", { onclick: find(frame.name) }, frame.name)),
        figure(duration(total(ns))), states.map((state) => figure(share(ns[state] ?? 0, total(ns)))),
        bar((200 * total(ns)) / total(ranked[0][1]), stripes(ns))))));
  }

  function draw(choices) {
    const node = allNodes[Number(choices.zoom)] ?? root;
    for (const state of measured) {
      shown[choices[state] ? "delete" : "add"](state);
      document.getElementById(`show-${state}`).checked = shown.has(state);
    }
    if (search.value !== (choices.search ?? "")) search.value = choices.search ?? "";
    zoomed = total(node.ns) ? node : root;
    const stacks = stacksBelow(zoomed).filter((stack) => shown.has(stack.state));
    drawGraph();
    chosen.textContent = zoomed === root ? "Waits" : `Waits under ${zoomed.frame.name}`;
    details.replaceChildren(...measured
      .filter((state) => state !== "oncpu" && shown.has(state) && zoomed.ns[state])
      .map((state) => histogram(state, stacks)));
    drawFunctions(stacks);
  }

  page.tooltip(graph, (event) => {
    const node = nodes.get(event.target);
    return node && [node.frame.name, node.frame.module || (node.frame.kind === "kernel" && "kernel"),
      `${duration(total(node.ns))}, ${share(total(node.ns), total(root.ns))} of all`,
      ...measured.filter((state) => shown.has(state) && node.ns[state])
        .map((state) => `${TITLES[state]}: ${duration(node.ns[state])}`)].filter(Boolean).join("\n");
  });

  const toggle = (state) => element("label", {},
    element("input", {
      type: "checkbox", id: `show-${state}`,
      onchange: (event) => page.choose({ [state]: event.target.checked ? "" : "hidden" }),
    }),
    element("i", { style: `background:var(--${state})` }),
    `${TITLES[state]} ${duration(data.states_ns[state])}`);

  page.root.append(
    element("h1", {}, document.title),
    element("p", { class: "faint" }, `${data.host}, ${duration(data.interval_ns)} up to ` +
      `${data.time.slice(0, 19).replace("T", " ")} UTC. Width is time, added over threads; ` +
      "callers are above. Click a frame to zoom, or use the arrows and Enter. Esc zooms out."),
    ...data.notes.map((note) => element("p", { class: "warning" }, note)),
    element("div", { id: "controls" }, measured.map(toggle)),
    element("div", { id: "finder" }, search, reset, matched),
    graph, chosen, details,
    element("h2", {}, "Application functions"),
    element("p", { class: "faint" },
      "Time in each function, and in the C library and the kernel on its behalf."),
    functions);
  addEventListener("keydown", (event) => event.key === "Escape" && zoom(root));
  page.follow(draw);
})();
