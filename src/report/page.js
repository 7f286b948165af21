/* global page */
(() => {
  const { data, element, svg, duration, share } = page;
  const TERMS = [
    ["external_ns", "behind others", "var(--external)"],
    ["internal_ns", "behind itself", "var(--internal)"],
    ["throttled_ns", "stopped by its limit", "var(--throttled)"],
  ];
  const fleet = data.host_count > 1;
  const since = data.bars[0].since_ms;
  const until = data.bars[data.bars.length - 1].until_ms;

  const shorten = (name, most) => name.length <= most ? name
    : `${name.slice(0, Math.ceil(most / 2) - 1)}\u2026${name.slice(-Math.floor(most / 2))}`;
  const section = (id, title, note, ...content) => element("section", { id },
    element("h2", {}, title), note && element("p", { class: "faint" }, note), content);
  const scrolling = (node) => element("div", { class: "scroll" }, node);

  // Each column is [title, class, what a row shows there]; a false one is left out.
  function table(columns, rows) {
    const shown = columns.filter(Boolean);
    return scrolling(element("table", {},
      element("thead", {}, element("tr", {},
        shown.map(([title, style]) => element("th", { class: style, scope: "col" }, title)))),
      element("tbody", {}, rows.map((row) => element("tr", { id: row.id && `incident-${row.id}` },
        shown.map(([, style, cell]) => element("td", { class: style }, cell(row))))))));
  }

  // The timeline's measures, in the units of its viewBox.
  const WIDTH = 1190, LEFT = 230, RIGHT = 1180, TOP = 26, BASE = 176, LANES = 204, LANE = 17;
  const x = (ms) => LEFT + (RIGHT - LEFT) * (Math.min(Math.max(ms, since), until) - since) / (until - since);
  const across = (bar) => ({ x: x(bar.since_ms), width: x(bar.until_ms) - x(bar.since_ms) });
  const spanNs = (bar) => (bar.until_ms - bar.since_ms) * 1e6;
  const coverage = (bar) => Math.min(1, bar.recorded_ns / data.host_count / spanNs(bar));
  // A rate over what was recorded, so that a gap does not read as healthy.
  const cpus = (bar, ns) => bar.recorded_ns ? ns * data.host_count / bar.recorded_ns : 0;
  const lostNs = (bar) => TERMS.reduce((sum, [key]) => sum + bar[key], 0);
  const isSliver = (bar) => spanNs(bar) < 1e9 && data.bars.length > 1;
  const missingNs = (bar) => {
    const ns = (1 - coverage(bar)) * spanNs(bar);
    return !isSliver(bar) && (!bar.recorded_ns || ns > Math.max(0.9e9, spanNs(bar) / 100)) ? ns : 0;
  };

  function roundUp(value) {
    const power = 10 ** Math.floor(Math.log10(value));
    return power * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value * 0.999);
  }

  function drawAxes(most, bottom) {
    const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600,
      43200, 86400, 172800].map((seconds) => seconds * 1000);
    const least = Math.max((until - since) / 9, data.step_ms >= 10000 ? 60000 : 0);
    const every = steps.find((ms) => ms >= least && ms % data.step_ms === 0)
      ?? Math.ceil(least / data.step_ms) * data.step_ms;
    const rule = (x1, y1, x2, y2) => svg("line", { class: "rule", x1, y1, x2, y2 });
    return [
      [0, 0.5, 1].map((part) => {
        const y = BASE - part * (BASE - TOP);
        return [rule(LEFT, y, RIGHT, y), svg("text", { x: LEFT - 8, y: y + 4, "text-anchor": "end" },
          part ? `${Number((most * part).toPrecision(3))} CPU${most * part === 1 ? "" : "s"}` : "0")];
      }),
      data.bars.filter((bar) => bar.since_ms % every === 0).map((bar) => [
        rule(x(bar.since_ms), TOP, x(bar.since_ms), BASE + 4),
        svg("text", { x: Math.min(x(bar.since_ms), WIDTH - 34), y: BASE + 17, "text-anchor": "middle" },
          bar.tick)]),
      rule(LEFT, bottom, RIGHT, bottom)];
  }

  function drawBar(bar, most, bottom) {
    let y = BASE;
    const stack = TERMS.filter(([key]) => bar[key]).map(([key, , fill]) => {
      const height = (BASE - TOP) * cpus(bar, bar[key]) / most;
      y -= height;
      return svg("rect", { class: `term ${key}`, ...across(bar), y, height, fill });
    });
    const spots = bar.lanes.map(([lost, demand], lane) => lost > demand / 200 && svg("rect", {
      ...across(bar), y: LANES + lane * LANE, height: LANE - 2, fill: "var(--ink)",
      "fill-opacity": Math.min(1, 1.6 * lost / demand).toFixed(3) }));
    const hatch = (style, from, to) => svg("rect", { class: style, ...across(bar), y: from,
      height: to - from, fill: "url(#hatch)", opacity: 1 - 0.7 * coverage(bar) });
    const gap = missingNs(bar) > 0 && [hatch("gap", TOP, BASE), hatch(null, LANES, bottom)];
    return [stack, spots, gap];
  }

  function describeBar(bar, lane) {
    const lines = [bar.when];
    if (missingNs(bar) || !bar.recorded_ns)
      lines.push(bar.recorded_ns ? `${share(coverage(bar), 1)} of it was recorded` : "Not recorded");
    if (!bar.recorded_ns) return lines.join("\n");
    if (!bar.lanes[lane])
      return [...lines, `ran: ${duration(bar.run_ns)}`,
        ...TERMS.map(([key, name]) => `${name}: ${duration(bar[key])}`)].join("\n");
    const [lost, demand, culprit] = bar.lanes[lane];
    const { name } = data.waiters[lane];
    lines.push(demand ? `${name} lost ${duration(lost)}, ${share(lost, demand)} of its demand`
      : `${name} wanted no CPU`);
    if (culprit) lines.push(`mostly behind ${culprit}`);
    return lines.join("\n");
  }

  function showIncident(incident) {
    const row = document.getElementById(`incident-${incident.id}`);
    document.querySelector(".chosen")?.classList.remove("chosen");
    row.hidden = false;
    row.classList.add("chosen");
    row.scrollIntoView({ block: "center" });
  }

  function drawIncident(incident) {
    const from = x(Date.parse(incident.start));
    return page.tooltip(svg("rect", { class: "incident", x: Math.min(from, RIGHT - 4), y: 6,
      width: Math.max(4, x(Date.parse(incident.end)) - from), height: 10, rx: 2,
      onclick: () => showIncident(incident) }),
    () => `${incident.when}\n${incident.name} lost ${share(incident.ratio, 1)} for ${
      duration(incident.duration_ns)}`);
  }

  function timeline() {
    const lanes = data.waiters.slice(0, data.bars[0].lanes.length);
    const bottom = LANES + lanes.length * LANE;
    // The scale has a floor, so that a quiet window looks quiet.
    const most = roundUp(Math.max(0.1, ...data.bars.map((bar) => cpus(bar, lostNs(bar)))));
    const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${bottom + 2}`, role: "img",
      "aria-label": "CPU time lost over the window" },
    svg("pattern", { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse",
      patternTransform: "rotate(45)" }, svg("rect", { width: 2, height: 6, fill: "var(--other)" })),
    drawAxes(most, bottom),
    lanes.map(({ name }, lane) => [
      svg("rect", { class: "lane", x: LEFT, y: LANES + lane * LANE, width: RIGHT - LEFT, height: LANE - 2 }),
      svg("text", { class: "lane-name", x: LEFT - 8, y: LANES + lane * LANE + 12, "text-anchor": "end" },
        shorten(name, 34))]),
    svg("g", { "shape-rendering": "crispEdges" }, data.bars.map((bar) => drawBar(bar, most, bottom))),
    data.bars.map((bar) => page.tooltip(
      svg("rect", { class: "column", ...across(bar), y: TOP, height: bottom - TOP }), (event) => {
        const box = picture.getBoundingClientRect();
        return describeBar(bar, Math.floor(((event.clientY - box.top) * WIDTH / box.width - LANES) / LANE));
      })),
    data.incidents.length > 0 && svg("text", { x: LEFT - 8, y: 14, "text-anchor": "end" }, "incidents"),
    data.incidents.map(drawIncident));
    return section("timeline", "Timeline",
      `CPUs' worth of time lost, in steps of ${duration(data.step_ms * 1e6)}. In the lanes below, ` +
      "the stronger the mark, the more of its demand that workload lost.",
      page.legend([...TERMS.map(([, name, colour]) => [name, colour]), ["not recorded",
        "repeating-linear-gradient(135deg, var(--other) 0 2px, transparent 2px 4px)"]]),
      scrolling(picture));
  }

  function heatCell(waiter, culprit, ns) {
    // By the share of demand and not by the largest cell: something is always the largest.
    const heat = Math.min(1, Math.sqrt(ns / Math.max(waiter.demand_ns, 1) / 0.4));
    return page.tooltip(element("td", { class: heat > 0.75 ? "figure hot" : "figure",
      style: `background:color-mix(in srgb, var(--external) ${Math.round(100 * heat)}%, var(--panel))` },
    ns ? duration(ns) : ""),
    () => ns ? `${waiter.name} waited ${duration(ns)} behind ${culprit}:\n${
      share(ns, waiter.demand_ns)} of its demand, ${share(ns, waiter.external_ns)} of its waits behind others` : "");
  }

  function heatMap() {
    if (!data.waiters.length) return section("heat", "Who waited behind whom", "Nobody was seen to wait.");
    const rest = (waiter) => Math.max(0, waiter.behind_ns.reduce((left, ns) => left - ns, waiter.external_ns));
    const head = (name) => element("th", { scope: "col", title: name }, element("span", {}, shorten(name, 32)));
    const cut = data.waiter_count > data.waiters.length
      ? ` These are the first ${data.waiters.length} of ${data.waiter_count} that waited.` : "";
    return section("heat", "Who waited behind whom",
      "A row waited while a column ran. Victims are bold. Colour is the share of the row's demand, " +
      `and is full at 40%.${cut}`,
      scrolling(element("table", {},
        element("thead", {}, element("tr", {}, element("th"), data.culprits.map(head), head("all others"))),
        element("tbody", {}, data.waiters.map((waiter) => element("tr", {},
          element("th", { scope: "row", title: waiter.name, class: waiter.victim ? "victim" : null },
            shorten(waiter.name, 36)),
          waiter.behind_ns.map((ns, i) => heatCell(waiter, data.culprits[i], ns)),
          heatCell(waiter, "all others", rest(waiter))))))));
  }

  function filterIncidents(event) {
    const wanted = event.target.value.toLowerCase();
    for (const row of document.querySelectorAll("#incidents tbody tr"))
      row.hidden = !row.textContent.toLowerCase().includes(wanted);
  }

  function incidents() {
    if (!data.incidents.length) return section("incidents", "Incidents", "None was recorded in this window.");
    const cut = data.incident_count > data.incidents.length
      ? ` These are the worst ${data.incidents.length} of ${data.incident_count}.` : "";
    const harm = (one) => (one.ns ?? one.external_ns) - one.handoff_ns;
    const culprits = (incident) => incident.culprits
      .filter((culprit, i) => !i || harm(culprit) >= harm(incident) / 10)
      .map((culprit) => element("div", {}, `${culprit.name} `, element("span", { class: "faint" },
        share(harm(culprit), harm(incident)), culprit.realtime && ", real-time")));
    return section("incidents", "Incidents",
      `Seconds in which a workload waited behind others far more than it usually does.${cut}`,
      element("input", { id: "filter", type: "search", placeholder: "Filter by name or host",
        "aria-label": "Filter incidents", oninput: filterIncidents }),
      table([
        ["Start", "when", (incident) => incident.when],
        ["Lasted", "figure", (incident) => duration(incident.duration_ns) + (incident.ongoing ? " or more" : "")],
        fleet && ["Host", "when", (incident) => incident.host],
        ["Victim", "name", (incident) => incident.name],
        ["Lost", "figure", (incident) => duration(harm(incident))],
        ["Of demand", "figure", (incident) => share(incident.ratio, 1)],
        ["Who ran", "name", culprits],
      ], [...data.incidents].sort((a, b) => a.start.localeCompare(b.start))));
  }

  const offenders = () => data.offenders.length > 0 && section("offenders", "Offenders",
    "Time taken from victims, wherever it was a tenth or more of what one lost to others.", table([
      ["Workload", "name", (one) => one.name + (one.realtime ? " (real-time)" : "")],
      ["Took", "figure", (one) => duration(one.taken_ns)],
      fleet && ["Hosts", "figure", (one) => one.hosts],
      ["Victims", "figure", (one) => one.victims],
      ["Most from", "name", (one) => one.chief_victim],
    ], data.offenders));

  const victims = () => data.victims.length > 0 && section("victims", "Victims", null, table([
    ["Workload", "name", (one) => one.name],
    ["Lost", "figure", (one) => duration(one.lost_ns)],
    fleet && ["Hosts", "figure", (one) => `${one.victim_hosts} of ${one.hosts}`],
    ["Incidents", "figure", (one) => one.incidents],
    ["Verdict", null, (one) => one.verdict],
    ["Largest cause", "name", (one) => one.cause],
    fleet && ["Worst on", "when", (one) => one.worst_host],
  ], data.victims));

  const lostShare = (side) => side ? share(side.lost_ns, side.demand_ns) : "-";
  const changes = () => Boolean(data.baseline) && section("changes", "Beside the baseline",
    `${data.baseline}.${data.changes.length ? "" : " No workload fared much differently."}`,
    data.changes.length > 0 && table([
      ["Workload", "name", (one) => one.name],
      ["Lost then", "figure", (one) => lostShare(one.baseline)],
      ["Now", "figure", (one) => lostShare(one.window)],
      ["Change", "figure", (one) => element("span", { class: one.excess_ns > 0 ? "worse" : "better" },
        one.excess_ns > 0 ? "+" : "-", duration(Math.abs(one.excess_ns)))],
      ["Because of", "name", (one) => one.cause],
    ], data.changes));

  page.root.append(element("div", {},
    element("h1", {}, `CPU waits on ${fleet ? `${data.host_count} hosts` : data.host}`),
    element("p", { class: "faint", id: "window" }, `${data.window} (${duration((until - since) * 1e6)})`),
    element("p", { class: "summary" }, data.summary),
    data.caveats.map((caveat) => element("p", { class: "warning" }, caveat)),
    timeline(), changes(), heatMap(), offenders(), victims(), incidents(),
    data.answer && section("whole", "The window as a whole", null, element("pre", { id: "answer" }, data.answer)),
    element("footer", { class: "faint" },
      `Times are in ${data.zone}. Waits are CPU-seconds: one for each CPU, however many threads queued on it. `,
      !data.exact && "Part of this window was stored rounded, with small culprits added together. ",
      `Made by ${document.querySelector("meta[name=generator]").content}.`)));
})();
