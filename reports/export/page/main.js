// The page's frame. The address after "#" names the view, so that Back and links work.

const tableTab = (kind, label, title = kind) =>
  profile.tables[kind] && { label, names: [kind], draw: () => tableView(kind, title) };

const TABS = [
  tableTab("function", "Functions"),
  tableTab("line", "Lines"),
  tableTab("loop", "Loops"),
  { label: "Data", names: ["data", "layout"],
    draw: (name, ...numbers) => name === "data" ? tableView(name, name) : layoutView(...numbers) },
  tableTab("instruction", "Instructions"),
  tableTab("thread", "Threads"),
  tableTab("process", "Processes"),
  tableTab("wait", "Waits"),
  tableTab("module", "Modules"),
  tableTab("calls", "Calls", "function"),
  { label: "Source", names: ["source", "assembly"], draw: codeView },
  { label: "Flame graph", names: ["flame"], draw: flameView },
  { label: "Timeline", names: ["time"], draw: timelineView },
  { label: "Roofline", names: ["roofline"], draw: rooflineView },
].filter(Boolean);

function summary(run) {
  const stalls = STALLS.filter(([key]) => run[key]);
  const isTile = (key) => run[key] && !STALLS.some(([stall]) => stall === key);
  return html("section.summary", {},
    run.columns.filter(isTile).map((key) => html("div.card.tile", { tabindex: 0, ...tipOf(() => helpOf(key)) },
      html("span", {}, profile.metrics[key].title),
      html("b", { "data-key": key }, figure(run, key)))),
    stalls.length > 0 && html("div.card.tile.wide", {}, stallBar(run),
      legend(stalls.map(([key, label]) => [key, `${label} ${textOf(run, key)}`]))));
}

// Code that was inlined or copied has the same advice in each place, which is given once.
function findingCards(findings) {
  return [...new Set(findings.map(({ advice }) => advice))].map((advice) => {
    const alike = findings.filter((finding) => finding.advice === advice);
    return html(`article.card.finding.${alike[0].verdict}`, {},
      alike.map((finding) => html("h2", {}, badge(finding),
        nameOf(finding, "source", { "data-focus": `finding-${findings.indexOf(finding)}` }),
        html("span.place", {}, `${finding.share} of the ${finding.whole}`))),
      html("p", {}, advice));
  });
}

// By history entry: where the reader was when they left it.
const places = new Map();

function placeIn(view) {
  const { scrollTop = 0, scrollLeft = 0 } = view.querySelector(".sheet") ?? {};
  return { page: scrollY, scrollTop, scrollLeft, focus: focusKey() };
}

function returnTo(view, place) {
  view.querySelector(".sheet")?.scrollTo(place.scrollLeft, place.scrollTop);
  scrollTo(0, place.page);
  return focusOn(place.focus);
}

function drawView(nav, view) {
  const [name, ...numbers] = (location.hash.slice(1) || profile.run.by).split("/");
  const shown = TABS.find(({ names }) => names.includes(name)) ?? TABS[0];
  hideTip();
  TABS.forEach((tab, i) => nav.children[i].setAttribute("aria-current", tab === shown));
  replace(view, shown.draw(name, ...numbers.map(Number)));
  const { offsetLeft, offsetWidth } = nav.children[TABS.indexOf(shown)];
  nav.scrollLeft = offsetLeft - (nav.clientWidth - offsetWidth) / 2;
}

// Returns the function that shows the view which the address names.
function viewer(nav, view) {
  let entry;
  return () => {
    const left = placeIn(view), followsLink = entry && !nav.contains(document.activeElement);
    const wasInView = view.contains(document.activeElement);
    places.set(entry, left);
    if (!history.state) history.replaceState(`${performance.timeOrigin} ${places.size}`, "");
    entry = history.state;
    drawView(nav, view);
    if (places.has(entry) && returnTo(view, places.get(entry))) return;
    if (!places.has(entry) && view.querySelector(".focus")) {
      view.querySelector(".focus").scrollIntoView({ block: "center" });
      scrollTo(0, Math.min(scrollY, view.offsetTop - nav.offsetHeight - 12));
    }
    if (followsLink && !(wasInView && focusOn(left.focus)) && !focusOn("start"))
      view.focus({ preventScroll: true });
  };
}

// Charts have the size of their window. A phone's keyboard changes only its height.
function followWidth(nav, view) {
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width === innerWidth || !view.querySelector("svg")) return;
    const place = placeIn(view);
    width = innerWidth;
    drawView(nav, view);
    returnTo(view, place);
  });
}

function start() {
  const { run } = profile, view = html("section.view", { tabindex: -1 });
  const nav = html("nav", {}, TABS.map(({ names, label }) =>
    html("a", { href: `#${names[0]}`, "data-focus": `tab-${names[0]}` }, label)));
  document.title = ["ipcprof", run.command].filter(Boolean).join(": ");
  fill(document.body, { onkeydown: ({ key }) => key === "Escape" && hideTip() }, [
    html("header", {}, html("div", {},
      html("h1", {}, html("b", {}, "ipcprof"),
        html("span", run.command ? { tabindex: 0, ...tipOf(() => run.command) } : {}, run.command)),
      html("ul", {}, run.facts.map((fact) => html("li", {}, fact))))),
    html("main", {}, summary(run), html("section.findings", {}, findingCards(profile.findings)),
      run.notes.map(note), nav, view,
      html("footer", {}, `~ marks an estimate, and - the unknown. ${MARGINS} Pale rows rest on few `,
        "samples. Point at a name or a heading, or reach it with Tab, to learn more.")),
    tip,
  ]);
  history.scrollRestoration = "manual";
  const showView = viewer(nav, view);
  addEventListener("hashchange", showView);
  followWidth(nav, view);
  showView();
}

start();
