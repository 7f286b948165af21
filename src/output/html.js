"use strict";
/* exported page */
// What every page's script shares. Text only ever enters the document as text nodes.
const page = (() => {
  function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes ?? {})) {
      if (typeof value === "function") node.addEventListener(name.replace(/^on/, ""), value);
      else if (value !== null && value !== undefined) node.setAttribute(name, value);
    }
    if (node.matches("input, select")) node.setAttribute("autocomplete", "off");
    for (const child of children.flat(Infinity))
      if (child !== null && child !== undefined && child !== false) node.append(child);
    return node;
  }

  // element("td", {class: "figure", onclick: choose}, "text", child, [more, children])
  const element = (tag, attributes, ...children) =>
    fill(document.createElement(tag), attributes, children);
  const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  // As in the terminal: "850 ns", "1.5 us", "31 ms", "6.1 s", "4.5 min".
  function duration(ns) {
    const units = [["ns", 1, 999.5], ["us", 1e3, 999.5], ["ms", 1e6, 999.5], ["s", 1e9, 179.5],
      ["min", 60e9, 119.5], ["h", 3600e9, 71.5], ["d", 86400e9, Infinity]];
    if (!ns) return "0";
    const [suffix, size] = units.find(([, size, below]) => ns / size < below);
    return `${(ns / size).toFixed(size > 1 && ns / size < 9.95 ? 1 : 0)} ${suffix}`;
  }

  function share(part, whole) {
    if (!whole) return "-";
    const percent = (100 * part) / whole;
    if (part && percent <= 0.5) return "<1%";
    return part < whole && percent >= 99.5 ? ">99%" : `${percent.toFixed(0)}%`;
  }

  // Shows describe(event) beside the pointer or the keyboard's focus; nothing if that is empty.
  const box = element("div", { id: "tooltip", role: "tooltip", hidden: "" });
  document.body.append(box);
  function tooltip(node, describe) {
    function show(event, x, y) {
      box.textContent = describe(event) || "";
      box.hidden = !box.textContent;
      box.style.left = "0";
      box.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - box.offsetWidth - 20))}px`;
      box.style.top = `${y + 16 + box.offsetHeight < innerHeight ? y + 16 : y - box.offsetHeight - 8}px`;
    }
    node.addEventListener("mousemove", (event) => show(event, event.clientX, event.clientY));
    node.addEventListener("focusin", (event) => {
      const place = event.target.getBoundingClientRect();
      if (event.target.matches(":focus-visible")) show(event, place.left, place.bottom - 10);
    });
    for (const name of ["mouseleave", "focusout"]) node.addEventListener(name, () => { box.hidden = true; });
    return node;
  }

  // What the reader has chosen lives in the address alone, and draw() sets both the view and its
  // controls from it. So Back, a reload and a pasted link cannot leave the two out of step.
  const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(2)));
  let draw, drawn;
  function redraw() {
    const focused = document.activeElement?.id;
    drawn = location.hash;
    box.hidden = true;
    draw(chosen());
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
  function follow(drawer) {
    let width = innerWidth;
    draw = drawer;
    addEventListener("hashchange", () => location.hash !== drawn && redraw());
    addEventListener("resize", () => width !== (width = innerWidth) && redraw());
    // A browser puts old values back into controls just after this event.
    addEventListener("pageshow", (event) => event.persisted && setTimeout(redraw));
    redraw();
  }
  // An empty value is left out. Typing passes `inPlace`, so that Back does not undo one letter.
  function choose(changes, inPlace) {
    const kept = Object.entries({ ...chosen(), ...changes }).filter(([, value]) => value || value === 0);
    const hash = `#?${new URLSearchParams(kept)}`;
    if (inPlace) location.replace(hash);
    else location.hash = hash;
    redraw();
  }

  // legend([["behind others", "var(--external)"], ...])
  const legend = (entries) => element("p", { class: "legend faint" }, entries.map(
    ([text, colour]) => [element("span", {}, element("i", { style: `background:${colour}` }), text),
      " "]));

  return {
    data: JSON.parse(document.getElementById("data").textContent),
    root: document.getElementById("page"),
    element, svg, duration, share, tooltip, legend, follow, choose,
  };
})();
