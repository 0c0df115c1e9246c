// A function's source or assembly, with the figures of each line.

const LONGEST_WHOLE_LISTING = 300;
const NEAR_ENTRIES = 8;

function entryRow(entry, columns, most) {
  const heat = entry.kind === "heading" ? 0 : (valueOf(entry, "share") ?? 0) / most;
  const row = html(`tr.${entry.kind}.${entry.thin ? "thin" : ""}`, {},
    columns.map((key) => html("td.figure", { "data-key": key }, entry.share && figure(entry, key))),
    html("td.text", {}, html("span.lead", {}, entry.lead), entry.text,
      entry.remark && html("span.remark", {}, entry.remark)));
  if (heat > 0) row.style.setProperty("--heat", 0.05 + 0.3 * heat);
  return row;
}

// In a long listing, each stretch that is far from any sample folds into one row.
function listingRows({ rows: entries }, columns, focus) {
  const most = entries.reduce((high, entry) => Math.max(high, valueOf(entry, "share") ?? 0), 0);
  const open = entries.map(({ kind }) =>
    kind === "heading" || entries.length <= LONGEST_WHOLE_LISTING);
  entries.forEach((entry, index) => {
    if (valueOf(entry, "share") > 0 || index === focus)
      open.fill(true, Math.max(index - NEAR_ENTRIES, 0), index + NEAR_ENTRIES + 1);
  });

  const rows = [];
  for (let index = 0; index < entries.length;) {
    if (open[index]) {
      rows.push(entryRow(entries[index], columns, most));
      if (index++ === focus) rows.at(-1).classList.add("focus");
      continue;
    }
    const next = open.indexOf(true, index);
    const folded = entries.slice(index, next < 0 ? undefined : next);
    const unfold = () => fold.replaceWith(...folded.map((entry) => entryRow(entry, columns, most)));
    const fold = html("tr.fold", {}, html("td", { colspan: columns.length + 1 },
      html("button", { onclick: unfold }, `${folded.length} without samples`)));
    rows.push(fold);
    index += folded.length;
  }
  return rows;
}

function codeView(wantedMode, index = 0, entry = -1) {
  const code = profile.code[index];
  if (!code) return note("No function has samples.");
  const mode = code[wantedMode] ? wantedMode : "assembly";
  const listing = code[mode], columns = knownColumns(listing);
  const focus = mode === wantedMode && entry >= 0 ? entry : listing.hottest;
  const modes = { ...(code.source && { source: "Source" }), assembly: "Assembly" };
  const picker = html("select", {
    "aria-label": "Function",
    onchange: ({ target }) => { location.hash = `${wantedMode}/${target.value}`; },
  }, profile.code.map((other, i) =>
    html("option", { value: i }, `${textOf(other, "share")}  ${other.name}`)));
  picker.value = index;

  return [
    html("div.tools", {}, picker,
      switcher(modes, mode, (chosen) => { location.hash = `${chosen}/${index}`; })),
    html("h2", {}, html("span.name", {}, code.function ?? code.name),
      html("span.place", {}, code.place), badge(code)),
    code.advice && html("p.advice", {}, code.advice),
    listing.notes.map(note),
    html("div.sheet", {}, html("table.listing", {},
      html("thead", {}, html("tr", {},
        columns.map((key) => html("th.figure", { title: helpOf(key) }, profile.metrics[key].title)),
        html("th", {}, mode))),
      html("tbody", {}, listingRows(listing, columns, focus)))),
  ];
}
