"use strict";
/* global page */
(() => {
  const { data, root, element, duration, share, tooltip } = page;
  const ROWS_SHOWN = 8;
  const colour = (cause) => `var(--cause-${cause})`;
  const swatch = (cause) => element("i", { class: "swatch", style: `background:${colour(cause)}` });
  const ranked = (causes) => Object.entries(causes).filter(([, ns]) => ns).sort(
    (a, b) => b[1] - a[1]);
  const count = (number, noun) =>
    `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  const secondsInto = (ns) => (Math.floor(Math.max(0, ns - data.start_ns) / 1e6) / 1e3).toFixed(3);
  const threadName = ({ tid, host_tid: hostTid, comm }) =>
    `${tid === null ? `host thread ${hostTid}` : `thread ${tid}`} ${comm ?? ""}`;

  function describe(who) {
    if (who.handler || !who.host_tid) return who.handler ?? who.name;
    return `${who.name} (${who.cgroup ? `${who.process}, ` : ""}${threadName(who)})`;
  }

  // A title that starts with # heads a column of figures.
  function table(id, titles, rows) {
    const style = (column) => ({ class: titles[column].startsWith("#") ? "figure" : "name" });
    return element("div", { class: "scroll" }, element("table", { id },
      element("tr", {}, titles.map((title, i) => element("th", style(i), title.replace("#", "")))),
      rows.map((row) => element("tr", {}, row.map((cell, i) => element("td", style(i), cell))))));
  }

  function block(cause, startNs, ns, totalNs, text, detail) {
    const place = `left:${(100 * startNs) / totalNs}%;width:${(100 * ns) / totalNs}%`;
    const node = element("div", { style: `${place};background:${colour(cause)}` },
      ns / totalNs > 0.007 * text.length ? text : null);
    return tooltip(node, () => detail);
  }

  function causeBar(causes, totalNs) {
    let startNs = 0;
    return element("div", { class: "bar" }, ranked(causes).map(([cause, ns]) => {
      const text = `${data.labels[cause]}: ${duration(ns)}, ${share(ns, totalNs)}`;
      startNs += ns;
      return block(cause, startNs - ns, ns, totalNs, text, text);
    }));
  }

  function overview() {
    const tile = (label, text) => element("div", { class: "tile" }, label, element("b", {}, text));
    const causes = ranked(data.causes_ns).map(([cause, ns]) => [
      [swatch(cause), data.labels[cause]], duration(ns), share(ns, data.total_ns),
      data.episodes_by_main_cause[cause].toLocaleString("en")]);
    const { tainted_ns: taintedNs, tainted_episodes: tainted } = data.health;
    if (tainted)
      causes.push(["not explained", duration(taintedNs), share(taintedNs, data.total_ns), tainted]);
    const runners = data.ran.slice(0, ROWS_SHOWN).map((who) => [
      who.handler ?? who.name, who.process ?? "", duration(who.ns), share(who.ns, data.total_ns)]);
    const restNs = data.ran.slice(ROWS_SHOWN).reduce((sum, who) => sum + who.ns, 0);
    if (restNs)
      runners.push([count(data.ran.length - ROWS_SHOWN, "other"), "", duration(restNs),
        share(restNs, data.total_ns)]);
    return [
      element("div", { class: "tiles" },
        tile("waits", data.episodes.toLocaleString("en")), tile("in all", duration(data.total_ns)),
        ["p50", "p90", "p99", "longest"].map((key) => tile(key, duration(data[`${key}_ns`])))),
      causeBar(data.causes_ns, data.total_ns),
      element("div", { class: "columns" },
        element("section", {}, element("h2", {}, "Causes"),
          table("causes", ["Cause", "#Time", "#Share", "#Waits led"], causes)),
        element("section", {}, element("h2", {}, "Who ran while it waited"),
          table("runners", ["Workload", "Process", "#Time", "#Share"], runners))),
    ];
  }

  function path(episode) {
    const beginnings = {
      wakeup: "woken by", new_thread: "created by", preemption: "switched out while runnable",
      earlier: "already waiting at the start", unseen: "start not seen",
    };
    const phases = episode.timeline.map((phase) => {
      const ns = phase.end_ns - phase.start_ns;
      return block(phase.cause, phase.start_ns, ns, episode.total_ns, duration(ns),
        `${data.labels[phase.cause]}: ${duration(ns)}, ${share(ns, episode.total_ns)}\n` +
        `after ${duration(phase.start_ns)}, on CPU ${phase.cpu}\nran: ${describe(phase.ran)}`);
    });
    return element("div", { class: "path" },
      element("div", { class: "end", id: "waker" }, element("small", {}, beginnings[episode.began]),
        episode.waker && describe(episode.waker)),
      element("div", { class: "track" }, element("div", { class: "bar", id: "phases" }, phases),
        element("div", { class: "axis" }, [0, 0.5, 1].map(
          (part) => element("span", {}, duration(part * episode.total_ns))))),
      element("div", { class: "end" }, element("small", {},
        `${episode.unfinished ? "still waiting" : "switched in"} on CPU ${episode.cpu}`),
      threadName(episode)));
  }

  function hierarchy(episode) {
    const { levels, lost_level: lostLevel, truncated } = episode.hierarchy;
    const limitLevel = episode.proof.find((step) => step.cause === "throttled")?.state.level;
    const limitNs = (level) => (level.level === limitLevel ? episode.causes_ns.throttled : 0);
    const costNs = (level) => level.lost_ns + limitNs(level);
    const worstNs = Math.max(...levels.map(costNs));
    if (lostLevel === null && limitLevel === undefined) return null;
    const decisions = (level) => [[level.ineligible, data.labels.eevdf_ineligible],
      [level.later_deadline, data.labels.eevdf_deadline], [level.other, "other"]]
      .filter(([number]) => number).map(([number, label]) => `${number} ${label}`).join(", ");
    return [
      element("h3", {}, "Where it lost, from its own queue to the root"),
      element("div", { class: "chain" }, levels.map((level) => element(
        "div", { class: costNs(level) === worstNs ? "level lost" : "level" },
        element("small", {}, `level ${level.level}, the queue of`), element("b", {}, level.queue),
        limitNs(level) > 0 && element("small", {}, `its limit took ${duration(limitNs(level))}`),
        level.lost_ns > 0 && element("small", {}, `${level.entity} lost ${duration(level.lost_ns)}`,
          decisions(level) && ` (decisions: ${decisions(level)})`),
        costNs(level) === 0 && element("small", {}, "nothing lost here")))),
      truncated && element("p", { class: "faint" }, "Levels above the eighth are not read."),
    ];
  }

  const proofs = (episode, steps) => steps.map((step) => [
    element("h3", {}, swatch(step.cause), data.labels[step.cause],
      `: ${duration(episode.causes_ns[step.cause])}`,
      element("span", { class: "evidence faint" }, step.evidence)),
    element("div", { class: "chain proof" }, ["observed", "rule", "decision", "effect"].map(
      (key, i) => element("div", { class: "step" }, element("small", {}, `${i + 1}. ${key}`),
        step[key]))),
  ]);

  function explanation(episode) {
    if (episode.tainted)
      return element("p", { class: "warning" }, "A boundary was lost, so it is not explained.");
    const major = episode.proof.filter(
      (step) => episode.causes_ns[step.cause] >= episode.total_ns / 20);
    const minor = episode.proof.slice(major.length);
    return [
      path(episode),
      page.legend(ranked(episode.causes_ns).map(([cause, ns]) => [
        `${data.labels[cause]} ${duration(ns)}, ${share(ns, episode.total_ns)}`, colour(cause)])),
      episode.timeline_truncated && element("p", { class: "warning" },
        "It had too many phases to keep, so short ones are joined and called after the longest. " +
        "The totals are exact."),
      hierarchy(episode),
      proofs(episode, major),
      minor.length > 0 && element("details", {},
        element("summary", {}, count(minor.length, "smaller cause")), proofs(episode, minor)),
      element("details", {}, element("summary", {}, count(episode.timeline.length, "phase")),
        table("timeline", ["#After", "#For", "#CPU", "Cause", "Ran"], episode.timeline.map(
          (phase) => [duration(phase.start_ns), duration(phase.end_ns - phase.start_ns), phase.cpu,
            [swatch(phase.cause), data.labels[phase.cause]], describe(phase.ran)]))),
    ];
  }

  function episodes() {
    const kept = [...data.kept].sort((a, b) => b.total_ns - a.total_ns);
    const view = element("div", { id: "episode" });
    const title = (episode) => [(episode.unfinished ? ">" : "") + duration(episode.total_ns),
      episode.tainted ? "not explained" : data.labels[ranked(episode.causes_ns)[0]?.[0] ?? "fair"],
      threadName(episode),
      `at ${secondsInto(episode.wake_ns)} s`].join(" \u00b7 ");
    const step = (by) => () =>
      page.choose({ wait: Math.min(Math.max(select.selectedIndex + by, 0), kept.length - 1) });
    const select = element("select", { "aria-label": "Wait", onchange: step(0) },
      kept.map((episode) => element("option", {}, title(episode))));
    page.follow(({ wait }) => {
      select.selectedIndex = kept[Number(wait)] ? Number(wait) : 0;
      view.replaceChildren(element("div", {}, explanation(kept[select.selectedIndex])));
    });
    return [
      element("h2", {}, "One wait"),
      element("p", { class: "faint" }, kept.length < data.episodes
        ? `${kept.length} of ${count(data.episodes, "wait")}: the slowest, and the slowest that ` +
          "each cause led." : "Every wait, the slowest first."),
      element("div", { class: "chooser" }, select,
        element("button", { onclick: step(-1) }, "Slower"),
        element("button", { id: "faster", onclick: step(1) }, "Faster")),
      view,
    ];
  }

  root.append(element("div", {},
    element("h1", {}, `Why ${data.target} waited`),
    element("p", { class: "faint" }, [data.host, data.start_time.replace(/T(.{8}).*/, " $1 UTC"),
      duration(data.duration_ns), `Linux ${data.kernel}, ${data.scheduler.toUpperCase()}`,
      data.losses ? null : "nothing lost"].filter(Boolean).join(" \u00b7 ")),
    data.losses && element("p", { class: "warning" }, data.losses),
    data.left_out && element("p", {}, data.left_out),
    data.episodes ? [overview(), episodes()]
      : element("p", {}, `No wait was seen. ${data.no_waits}`)));
})();
