/* global page */
// Every part is a sum of the same steps, over the chosen workload and range, so none can disagree.
(() => {
  const { data, element, svg, duration, share, choose, tooltip } = page;
  const MOST_LANES = 12, MOST_ROWS = 25, MOST_COLUMNS = 7, MOST_INCIDENT_ROWS = 100;
  // For each kind of cause: its colour, its name in the legend, and its words if it names nobody.
  const KINDS = {
    neighbors: ["var(--external)", "behind others", "many neighbours"],
    weight: ["var(--external)", null, "its low weight"],
    throttled: ["var(--throttled)", "stopped by a limit", "a CPU limit"],
    self: ["var(--internal)", "behind itself", "its own threads"],
    host: ["#9467bd", "kernel and interrupts", "the host"],
    unknown: ["var(--other)", "not known", "an unknown cause"],
    healthy: ["var(--run)", null, null],
  };
  const fleet = data.host_count > 1;
  const steps = data.steps.map((step) => ({ ...step, losses: step.victims.flatMap(
    ([name, demandNs, ...causes]) => causes.map(([kind, ns, culprit]) => ({
      workload: data.names[name], demandNs, kind, ns, cause: data.names[culprit] ?? KINDS[kind][2] }))) }));

  const sum = (losses) => losses.reduce((ns, loss) => ns + loss.ns, 0);
  // [[value, its losses, their sum]...], the largest first.
  function ranked(losses, key) {
    const groups = new Map();
    for (const loss of losses) (groups.get(loss[key]) ?? groups.set(loss[key], []).get(loss[key])).push(loss);
    return [...groups].map((group) => [...group, sum(group[1])]).sort((a, b) => b[2] - a[2]);
  }
  const stepAt = (ms) => Math.max(0, steps.findLastIndex((step) => step.since_ms <= ms));
  const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
  const section = (id, title, note, ...content) => element("section", { id },
    element("h2", { id: `${id}-title`, tabindex: -1 }, title),
    note && element("p", { class: "faint" }, note), content);
  const link = (id, onclick, ...text) => element("button", { id, class: "link", onclick }, text);
  const legend = (kinds) => page.legend(Object.entries(KINDS)
    .filter(([kind, [, name]]) => name && kinds.has(kind)).map(([, [colour, name]]) => [name, colour]));

  // Each column is [title, class, what a row shows there]; a false one is left out.
  function table(columns, rows, attributesOf = () => ({})) {
    const shown = columns.filter(Boolean);
    return element("div", { class: "scroll" }, element("table", {},
      element("thead", {}, element("tr", {},
        shown.map(([title, style]) => element("th", { class: style, scope: "col" }, title)))),
      element("tbody", {}, rows.map((row) => element("tr", attributesOf(row),
        shown.map(([, style, cell]) => element("td", { class: style }, cell(row))))))));
  }

  // What the reader has chosen, and all that lies within it.
  function viewOf(choices) {
    const within = (text, otherwise) => steps[Number(text)] ? Number(text) : otherwise;
    const from = within(choices.from, 0), to = Math.max(from, within(choices.to, steps.length - 1));
    const workload = choices.workload ?? "";
    const isChosen = (one) => !workload || one.workload === workload;
    const shown = steps.slice(from, to + 1).map((step) => ({ ...step, losses: step.losses.filter(isChosen) }));
    const since = shown[0].since_ms, until = shown.at(-1).until_ms;
    const losses = shown.flatMap((step) => step.losses);
    const moments = data.moments.filter((one) => isChosen(one) && one.until_ms > since && one.since_ms < until);
    return { from, to, workload, since, until, losses, moments, steps: shown,
      isWhole: shown.length === steps.length, victims: ranked(losses, "workload"),
      moment: data.moments.find((one) => one.id === choices.moment),
      place: (ms) => 100 * (Math.min(Math.max(ms, since), until) - since) / (until - since) };
  }

  function showMoment(moment) {
    const first = stepAt(moment.since_ms), last = stepAt(moment.until_ms - 1);
    const margin = Math.max(15, last - first);
    choose({ workload: moment.workload, moment: moment.id,
      from: Math.max(0, first - margin), to: Math.min(steps.length - 1, last + margin) });
    document.getElementById("moment-title").focus();
  }
  const showWorkload = (workload) => () => choose({ workload, moment: "" });
  const showRange = (from, to) => choose({ from, to, moment: "" });

  function headline(view) {
    const when = view.isWhole ? "" : ` from ${view.steps[0].since} to ${view.steps.at(-1).until}`;
    // Moments come worst first, and a sudden loss is worse than a job that is always at its limit.
    const sudden = view.moments.find((one) => one.incident?.unusual)?.workload;
    const worst = view.victims.find(([name]) => name === sudden) ?? view.victims[0];
    if (!worst)
      return element("p", { class: "summary" }, view.steps.some((step) => step.recorded_ns)
        ? `${view.workload ? `${view.workload} was not seen to be` : "No workload was seen to be"} short of CPU${when}.`
        : `Nothing was recorded${when}.`);
    const [name, losses, ns] = worst, [cause, , causeNs] = ranked(losses, "cause")[0];
    const others = view.victims.length - 1;
    const moment = view.moments.find((one) => one.workload === name);
    const lostIn = (step) => sum(step.losses.filter((loss) => loss.workload === name));
    const step = view.from + view.steps.indexOf(view.steps.reduce((a, b) => lostIn(b) > lostIn(a) ? b : a));
    return [
      element("p", { class: "summary" }, `${name} lost ${duration(ns)} of CPU time${when}, ${
        causeNs < ns ? share(causeNs, ns) : "all"} of it to ${cause}.`,
      others > 0 && ` ${count(others, "other workload")} lost some too.`),
      (!view.moment || view.moment !== moment) && element("p", {}, element("button", { id: "worst",
        onclick: () => moment ? showMoment(moment) : choose({ workload: name, from: step, to: step, moment: "" }),
      }, "Show its worst moment")),
    ];
  }

  const workloads = [...new Set([...ranked(steps.flatMap((step) => step.losses), "workload").map(([name]) => name),
    ...data.moments.map((one) => one.workload)])];
  const chooser = (id, onchange, options) => element("select", { id, onchange },
    options.map(([value, text]) => element("option", { value }, text)));
  const workloadChooser = chooser("workload", () => showWorkload(workloadChooser.value)(),
    [["", "All workloads"], ...workloads.map((name) => [name, name])]);
  const fromChooser = chooser("from", () => showRange(fromChooser.value, Math.max(fromChooser.value, toChooser.value)),
    steps.map((step, i) => [i, step.since]));
  const toChooser = chooser("to", () => showRange(Math.min(fromChooser.value, toChooser.value), toChooser.value),
    steps.map((step, i) => [i, step.until]));
  const controls = element("div", { id: "controls" },
    element("label", {}, "Workload ", workloadChooser), element("label", {}, "From ", fromChooser),
    element("label", {}, "to ", toChooser),
    element("button", { id: "reset", onclick: () => choose({ workload: "", from: "", to: "", moment: "" }) },
      "Show everything"));

  function stallTimeline(stall) {
    const describe = (phase) => phase.label + (phase.ran && `: ${phase.ran}`);
    const phases = stall.phases.map((phase) => ({ ...phase, ns: phase.to_ns - phase.from_ns, cause: describe(phase) }));
    return [
      element("h3", {}, stall.sentence),
      element("div", { id: "phases" }, phases.map((phase) => tooltip(element("div", {
        style: `left:${100 * phase.from_ns / stall.ns}%;width:${100 * phase.ns / stall.ns}%;background:${KINDS[phase.kind][0]}`,
      }, phase.ns > stall.ns / 5 && phase.cause),
      () => `${phase.cause}\n${duration(phase.ns)}, after ${duration(phase.from_ns)}, on CPU ${phase.cpu}`))),
      element("div", { class: "axis" }, [stall.when, duration(stall.ns / 2), duration(stall.ns)].map(
        (text) => element("span", {}, text))),
      page.legend(ranked(phases, "cause").slice(0, 6).map(
        ([cause, [{ kind }], ns]) => [`${cause}, ${duration(ns)}`, KINDS[kind][0]])),
    ];
  }

  const lasted = (moment) => duration((moment.until_ms - moment.since_ms) * 1e6) +
    (moment.incident?.goes_on ? " or more" : "");
  const causeOf = (incident) => incident.cause +
    (incident.cause_ns < incident.lost_ns * 0.95 ? ` (${share(incident.cause_ns, incident.lost_ns)})` : "");
  const changesNear = (since, until) =>
    data.setting_changes.filter((change) => change.time_ms >= since && change.time_ms < until);

  function momentInDetail({ moment }) {
    const { incident } = moment;
    const changes = changesNear(moment.since_ms - 60000, moment.until_ms + 2000)
      .filter((change) => change.host === moment.host).slice(-5);
    return section("moment", `${incident ? "Incident" : "Worst step"} at ${moment.when}${fleet ? ` on ${moment.host}` : ""}`,
      null,
      incident && element("p", {}, `Over ${lasted(moment)}, ${incident.name} lost ${duration(incident.lost_ns)}, ${
        share(incident.lost_ns, incident.demand_ns)} of the CPU time that it wanted, to ${causeOf(incident)}.`),
      changes.map((change) => element("p", { class: "warning" }, `${change.when}, ${change.name}: ${change.words}`)),
      moment.stall && stallTimeline(moment.stall),
      moment.answer && [element("p", { class: "faint" }, `In detail, ${moment.answer_of}:`),
        element("pre", { id: "answer", tabindex: 0 }, moment.answer)],
      Boolean(incident?.capture) && element("p", { class: "faint" }, "For schedblame --replay: ",
        element("code", {}, incident.capture)));
  }

  const spanNs = (step) => (step.until_ms - step.since_ms) * 1e6;
  const coverage = (step) => Math.min(1, step.recorded_ns / data.host_count / spanNs(step));
  const hasGap = (step) => (spanNs(step) >= 1e9 || steps.length === 1) &&
    (!step.recorded_ns || (1 - coverage(step)) * spanNs(step) > Math.max(0.9e9, spanNs(step) / 100));
  // A rate over what was recorded, so that a gap does not read as healthy.
  const cpus = (step, ns) => step.recorded_ns ? ns * data.host_count / step.recorded_ns : 0;

  function describeStep(step, losses) {
    const lines = [`${step.since} to ${step.until}`];
    if (hasGap(step)) lines.push(step.recorded_ns ? `${share(coverage(step), 1)} of it was recorded` : "Not recorded");
    if (losses.length) lines.push(`lost ${duration(sum(losses))}, ${share(sum(losses), losses[0].demandNs)} of its demand`);
    return [...lines, ...ranked(losses, "cause").map(([cause, , ns]) => `${duration(ns)} to ${cause}`)].join("\n");
  }

  // Marks that would touch become one, with their number. Each is {since_ms, until_ms}.
  function marks(view, items, make) {
    const least = 100 * 18 / Math.max(page.root.clientWidth - 48, 200), groups = [];
    for (const item of [...items].sort((a, b) => a.since_ms - b.since_ms)) {
      const left = Math.min(view.place(item.since_ms), 100 - least);
      const right = Math.max(view.place(item.until_ms), left + least), last = groups.at(-1);
      if (last && left < last.right + least / 9) {
        last.items.push(item);
        last.right = Math.max(last.right, right);
      } else {
        groups.push({ left, right, items: [item] });
      }
    }
    return element("div", { class: "marks" }, groups.map((group) =>
      make(group.items, `left:${group.left}%;width:${group.right - group.left}%`)));
  }

  function incidentMark(view, moments, style) {
    const [worst] = view.moments.filter((one) => moments.includes(one));
    const text = `${moments.length > 1 ? `${count(moments.length, "incident")}; the worst:\n` : ""}${
      worst.when}, ${lasted(worst)}\nlost ${duration(worst.incident.lost_ns)} to ${causeOf(worst.incident)}`;
    return tooltip(element("button", { id: `mark-${worst.id}`, style, "aria-label": text,
      class: `incident ${moments.includes(view.moment) ? "chosen" : ""}`, onclick: () => showMoment(worst),
    }, moments.length > 1 ? String(moments.length) : "!"), () => text);
  }

  // Dragging across any lane chooses a range, and a click one step.
  function selectable(view, picture) {
    const band = svg("rect", { class: "band", y: 0, height: 1, width: 0 });
    const indexAt = (event) => {
      const box = picture.getBoundingClientRect();
      const ms = view.since + (view.until - view.since) * (event.clientX - box.left) / box.width;
      return Math.min(Math.max(stepAt(ms), view.from), view.to);
    };
    const range = (event) => [first, indexAt(event)].sort((a, b) => a - b);
    let first = null;
    picture.append(band);
    picture.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      first = indexAt(event);
      picture.setPointerCapture(event.pointerId);
    });
    picture.addEventListener("pointermove", (event) => {
      if (first === null) return;
      const [from, to] = range(event);
      band.setAttribute("x", view.place(steps[from].since_ms));
      band.setAttribute("width", view.place(steps[to].until_ms) - view.place(steps[from].since_ms));
    });
    picture.addEventListener("pointerup", (event) => first !== null && showRange(...range(event)));
    return indexAt;
  }

  function lane(view, name, number, leastScale) {
    const own = view.steps.map((step) => step.losses.filter((loss) => loss.workload === name));
    // Each lane has its own scale, down to a tenth, so that a heavy loser does not flatten the rest.
    const most = Math.max(...view.steps.map((step, i) => cpus(step, sum(own[i]))));
    const picture = svg("svg", { viewBox: "0 0 100 1", preserveAspectRatio: "none", role: "img",
      "shape-rendering": "crispEdges", "aria-label": `CPU time that ${name || "workloads"} lost` },
    view.steps.map((step, i) => {
      const across = { x: view.place(step.since_ms), width: view.place(step.until_ms) - view.place(step.since_ms) };
      let y = 1;
      return [hasGap(step) && svg("rect", { class: "gap", ...across, y: 0, height: 1, opacity: 1 - 0.7 * coverage(step) }),
        ranked(own[i], "kind").map(([kind, , ns]) => {
          const height = cpus(step, ns) / Math.max(most, leastScale);
          return svg("rect", { class: `loss ${kind}`, ...across, y: y -= height, height, fill: KINDS[kind][0] });
        })];
    }));
    const indexAt = selectable(view, picture);
    const incidents = view.moments.filter((one) => one.incident && one.workload === name);
    return element("div", { class: view.workload ? "lane alone" : "lane" },
      element("div", { class: "axis" }, name ? link(`lane-${number}`, showWorkload(name), name) : "",
        own.flat().length > 0 && element("span", {}, `at most ${Number(most.toPrecision(2))} CPUs`)),
      incidents.length > 0 && marks(view, incidents, (moments, style) => incidentMark(view, moments, style)),
      tooltip(picture, (event) => describeStep(steps[indexAt(event)], own[indexAt(event) - view.from])));
  }

  const changesIn = (view) => changesNear(view.since, view.until).filter((change) => !view.workload ||
    change.name === change.cgroup || change.name.startsWith(view.workload) ||
    view.losses.some((loss) => change.name.startsWith(loss.cause)));

  function changeMark(changes, style) {
    const text = changes.slice(0, 8).map((change) => `${change.when}, ${change.name}: ${change.words}`).join("\n");
    return tooltip(element("button", { class: "change", style, "aria-label": text,
      onclick: () => document.getElementById("settings-title").focus() },
    changes.length > 1 ? String(changes.length) : "\u25c6"), () => text);
  }

  function timeline(view) {
    const names = [...new Set([...view.victims.map(([name]) => name), ...view.moments.map((one) => one.workload)])];
    // A sudden loss gets a lane before a larger one that is usual.
    const lanes = [...new Set([...view.moments.filter((one) => one.incident?.unusual).map((one) => one.workload), ...names])];
    const highest = Math.max(...view.steps.map((step) => cpus(step, ranked(step.losses, "workload")[0]?.[2] ?? 0)));
    const ticks = Math.min(view.steps.length, Math.max(2, Math.floor(page.root.clientWidth / 170)));
    const changes = changesIn(view).map((change) => ({ ...change, since_ms: change.time_ms, until_ms: change.time_ms }));
    return section("timeline", "Timeline",
      `CPU time lost, in steps of ${duration(data.step_ms * 1e6)}. Drag across it to choose a range. ` +
      `! is an incident${view.steps.some(hasGap) ? ", and grey was not recorded" : ""}.`,
      legend(new Set(view.losses.map((loss) => loss.kind === "weight" ? "neighbors" : loss.kind))),
      (lanes.length ? lanes : [view.workload]).slice(0, MOST_LANES).map((name, i) => lane(view, name, i, highest / 10)),
      element("div", { id: "ticks" }, Array.from({ length: ticks }, (_, i) => {
        const step = view.steps[Math.floor(i * view.steps.length / ticks)];
        return element("span", { style: `left:${view.place(step.since_ms)}%` }, step.since);
      })),
      changes.length > 0 && [marks(view, changes, changeMark), element("div", { class: "axis" }, "changes of CPU settings")],
      lanes.length > MOST_LANES && element("p", { class: "faint" },
        `These are the first ${MOST_LANES} of ${lanes.length}. Choose any of them at the top.`));
  }

  function heatMap(view) {
    const causes = ranked(view.losses, "cause"), most = ranked(view.victims[0][1], "cause")[0][2];
    const room = page.root.clientWidth < 900 ? 3 : MOST_COLUMNS;
    const named = causes.slice(0, causes.length > room + 1 ? room : undefined).map(([cause]) => cause);
    const parts = (losses) => [...named.map((cause) => losses.filter((loss) => loss.cause === cause)),
      ...causes.length > named.length ? [losses.filter((loss) => !named.includes(loss.cause))] : []];
    const cell = (losses, heat) => element("td", { class: "figure", style: heat && losses.length
      ? `background:color-mix(in srgb, ${KINDS[losses[0].kind][0]} ${
        Math.round(55 * Math.min(1, Math.sqrt(sum(losses) / most)))}%, var(--paper))` : null,
    }, losses.length > 0 && duration(sum(losses)));
    const row = (head, losses, heat) => element("tr", {}, element("th", { scope: "row", class: "name" }, head),
      cell(losses), parts(losses).map((part) => cell(part, heat)));
    const rest = view.victims.slice(MOST_ROWS);
    return section("heat", "Who lost CPU time, and to what",
      "Only time in which a workload was short of CPU counts: everyone delays everyone a little." +
      (view.steps.some((step) => step.has_more) ? " Each step has its 100 worst." : ""),
      element("div", { class: "scroll" }, element("table", {},
        element("thead", {}, element("tr", {}, ["Workload", "Lost", ...named, causes.length > named.length && "all else"]
          .filter(Boolean).map((title) => element("th", { scope: "col" }, title)))),
        element("tbody", {},
          view.victims.slice(0, MOST_ROWS).map(([name, losses], i) => row(link(`row-${i}`, showWorkload(name), name), losses, true)),
          rest.length > 0 && row(`${rest.length} more`, rest.flatMap(([, losses]) => losses))),
        view.victims.length > 1 && element("tfoot", {}, row("All", view.losses)))));
  }

  function incidents(view) {
    const all = view.moments.filter((one) => one.incident), kept = data.moments.filter((one) => one.incident).length;
    const rows = all.slice(0, MOST_INCIDENT_ROWS).sort((a, b) => a.since_ms - b.since_ms);
    const notes = [!all.length && "None was recorded.",
      rows.length < all.length && `These are the worst ${rows.length} of ${all.length}.`,
      kept < data.incident_count && `This page holds the worst ${kept} of the window's ${data.incident_count}.`];
    return section("incidents", "Incidents", notes.filter(Boolean).join(" "), all.length > 0 && table([
      ["Start", "when", (one) => link(`incident-${one.id}`, null, one.when)],
      ["Lasted", "figure", lasted],
      fleet && ["Host", "name", (one) => one.host],
      ["Workload", "name", (one) => one.incident.name],
      ["Lost", "figure", ({ incident }) => `${duration(incident.lost_ns)}, ${share(incident.lost_ns, incident.demand_ns)}`],
      ["Longest wait", "figure", ({ incident }) => incident.longest_wait_ns > 0 && duration(incident.longest_wait_ns)],
      ["To", "name", ({ incident }) => [causeOf(incident), !incident.unusual && element("span", { class: "faint" }, ", as usual")]],
    ], rows, (one) => ({ class: one === view.moment ? "chosen" : null, onclick: () => showMoment(one) })));
  }

  const settings = (changes) => changes.length > 0 && section("settings", "Changes of CPU settings", null, table([
    ["Seen", "when", (change) => change.when],
    fleet && ["Host", "name", (change) => change.host],
    ["Set on", "name", (change) => change.name],
    ["Change", "name", (change) => change.words],
  ], changes));

  function comparison(view) {
    const rows = data.changes.filter((one) => !view.workload || one.name === view.workload);
    const lostShare = (side) => side ? share(side.lost_ns, side.demand_ns) : "-";
    return section("changes", "The whole window beside the baseline",
      `${data.baseline}.${rows.length ? "" : " Nothing fared much differently."}`,
      rows.length > 0 && table([
        ["Workload", "name", (one) => one.name],
        ["Lost then", "figure", (one) => lostShare(one.baseline)],
        ["Now", "figure", (one) => lostShare(one.window)],
        ["Change", "figure", (one) => element("span", { class: one.excess_ns > 0 ? "worse" : "better" },
          one.excess_ns > 0 ? "+" : "-", duration(Math.abs(one.excess_ns)))],
        ["Because of", "name", (one) => one.cause],
      ], rows));
  }

  const top = element("div", { role: "status" }), parts = element("div");
  page.root.append(element("div", {},
    element("h1", {}, `CPU waits on ${fleet ? `${data.host_count} hosts` : data.host}`),
    element("p", { class: "faint", id: "window" },
      `${data.window} (${duration((steps.at(-1).until_ms - steps[0].since_ms) * 1e6)})`),
    top, data.caveats.map((caveat) => element("p", { class: "warning" }, caveat)), controls, parts,
    element("footer", { class: "faint" },
      `Times are in ${data.zone}. Waits are CPU-seconds: one for each CPU, however many threads queued on it. `,
      !data.exact && "Part of this window was stored rounded, with small culprits added together. ",
      `Made by ${document.querySelector("meta[name=generator]").content}.`)));

  page.follow((choices) => {
    const view = viewOf(choices);
    workloadChooser.value = view.workload;
    fromChooser.value = view.from;
    toChooser.value = view.to;
    top.replaceChildren(element("div", {}, headline(view)));
    parts.replaceChildren(element("div", {}, view.moment && momentInDetail(view), timeline(view),
      view.victims.length > 0 && heatMap(view), incidents(view), settings(changesIn(view)),
      Boolean(data.baseline) && view.isWhole && comparison(view)));
  });
})();
