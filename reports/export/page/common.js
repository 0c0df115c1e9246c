// What all views share. html.c joins the scripts into one, and page_data.c writes `profile`.
// Names come from the profiled program, so they only ever become text nodes, never markup.
"use strict";

const profile = JSON.parse(document.getElementById("profile").textContent);

// Attributes that start with "on" are listeners, and `style` is an object.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

// `selector` is a tag with any classes, such as "td.figure.thin".
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  return fill(document.createElement(tag), { class: classes.join(" ") || undefined, ...attributes },
    children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function replace(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

// A row holds each known figure as [value, text].
const valueOf = (row, key) => row[key]?.[0];
const textOf = (row, key) => row[key]?.[1] ?? "-";
const percent = (fraction) => `${100 * fraction}%`;
const note = (text) => html("p.note", {}, text);

function figure(row, key) {
  const margin = key === "cpi" && row.margin && html("small", {}, ` ±${row.margin}`);
  return [textOf(row, key), margin];
}

function helpOf(key) {
  const level = key === "cache_mpki" && profile.run.cache;
  return profile.metrics[key].help + (level ? ` Counted at ${level}.` : "");
}

function knownColumns({ columns, rows }) {
  return columns.filter((key) => key === "share" || rows.some((row) => row[key]));
}

function codeAddress(link, mode = "source") {
  return `#${mode}/${link[0]}/${link[mode === "source" ? 1 : 2]}`;
}

function nameOf(row, mode) {
  return html(row.link ? "a.name" : "span.name",
    { href: row.link && codeAddress(row.link, mode), title: row.function }, row.name);
}

function badge({ verdict, advice }) {
  return verdict && html(`span.badge.${verdict}`, { title: advice }, verdict);
}

// `choices` maps a value to its label.
function switcher(choices, chosen, choose) {
  const buttons = Object.entries(choices).map(([value, label]) => html("button", {
    "aria-pressed": value === chosen,
    onclick: ({ target }) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === target);
      choose(value);
    },
  }, label));
  return html("div.switch", {}, buttons);
}

function searchBox(placeholder, search) {
  return html("input", {
    type: "search", placeholder, "aria-label": placeholder,
    oninput: ({ target }) => search(target.value.toLowerCase()),
  });
}

function legend(items) {
  return html("div.legend", {},
    items.map(([colour, label]) => html("span", {}, html(`i.${colour}`), label)));
}

const STALLS = [
  ["retiring", "retiring"], ["bad_speculation", "bad speculation"], ["frontend_bound", "frontend"],
  ["backend_bound", "backend"], ["memory_bound", "of which memory"],
];

// The memory part is drawn apart from the rest of the backend, and the unknown stays empty.
function stallBar(row) {
  return html("div.stalls", {}, STALLS.filter(([key]) => row[key]).map(([key, label]) => {
    const inner = key === "backend_bound" ? valueOf(row, "memory_bound") ?? 0 : 0;
    return html(`i.${key}`, {
      style: { width: percent(Math.max(valueOf(row, key) - inner, 0)) },
      title: `${label} ${textOf(row, key)}`,
    });
  }));
}

const tip = html("div.tip", { hidden: "" });

// Listeners that show a row's name and these figures beside the pointer.
function tipFor(row, keys, remark) {
  return {
    onmouseenter: () => replace(tip, html("b", {}, row.name), html("p", {}, row.place),
      html("dl", {}, keys.filter((key) => row[key]).map((key) =>
        [html("dt", {}, profile.metrics[key].title), html("dd", {}, figure(row, key))])),
      html("p", {}, remark)),
    onmousemove: ({ clientX, clientY }) => {
      tip.hidden = false;
      tip.style.left = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24)}px`;
      const fits = clientY + tip.offsetHeight + 24 < innerHeight;
      tip.style.top = `${fits ? clientY + 16 : clientY - tip.offsetHeight - 12}px`;
    },
    onmouseleave: () => { tip.hidden = true; },
  };
}
