// The timeline and the roofline plot.

const CHART = { left: 48, right: 20, top: 16, bottom: 44 };
const CARD_PADDING = 34;
const LEAST_CHARTED_SHARE = 0.2;
const LABELLED_LOOPS = 8;
const WIDEST_LINEAR_RANGE = 30;

const rounded = (value) => String(Number(value.toPrecision(3)));

// A chart is drawn at the size that it is shown in, so that its text keeps its own.
const chartWidth = () => Math.max(document.querySelector(".view").clientWidth - CARD_PADDING, 200);

// An axis has its ends, its ticks, and how far along it a value lies, from 0 to 1.
function linearAxis(low, high, label = rounded) {
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.99);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high * 1.000001; i++) ticks.push(i * step);
  return { low, high, ticks, label, along: (value) => (value - low) / (high - low) };
}

function logAxis(values) {
  const first = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const last = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  return {
    low: 10 ** first, high: 10 ** last, label: rounded,
    ticks: Array.from({ length: last - first + 1 }, (_, i) => 10 ** (first + i)),
    along: (value) => (Math.log10(value) - first) / (last - first),
  };
}

// `draw` gets the functions from values to coordinates, and returns the marks.
function chart({ title, height, across, up, acrossTitle, key }, draw) {
  const { left, right, top, bottom } = CHART, width = chartWidth(), base = height - bottom;
  const x = (value) => left + across.along(value) * (width - left - right);
  const y = (value) => base - up.along(value) * (base - top);
  return html("figure.card", {}, html("figcaption", {}, title, key && legend(key)),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": title },
      up.ticks.map((tick) => [
        svg("line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
        svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, up.label(tick))]),
      across.ticks.map((tick) => [
        svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: base + 4 }),
        svg("text", { x: x(tick), y: base + 18, "text-anchor": "middle" }, across.label(tick))]),
      svg("text", { x: width - right, y: height - 4, "text-anchor": "end" }, acrossTitle),
      draw(x, y)));
}

function timeChart(key, title, least, label) {
  const { rows, columns } = profile.tables.time, known = rows.filter((row) => row[key]);
  if (known.length === 0) return null;
  const across = linearAxis(rows[0].seconds[0], rows.at(-1).seconds[1]);
  const values = known.map((row) => valueOf(row, key)), highest = Math.max(...values);
  const up = key === "cpi" && highest > WIDEST_LINEAR_RANGE * Math.min(...values) ? logAxis(values)
    : linearAxis(0, Math.max(least, 1.05 * highest), label);
  if (known.some((row) => textOf(row, key).startsWith("~"))) title += " (estimated)";
  return chart({ title, height: 200, across, up, acrossTitle: "seconds" }, (x, y) =>
    withArrowKeys(svg("g", {}, known.map((row, i) => svg("rect", {
      tabindex: i === 0 ? 0 : -1,
      class: `bar ${key} ${row.thin && key !== "cpu_use" && !key.startsWith("wall_") ? "faded" : ""}`,
      x: x(row.seconds[0]), width: (x(row.seconds[1]) - x(row.seconds[0])) * 0.9,
      y: y(valueOf(row, key)), height: y(up.low) - y(valueOf(row, key)),
      ...tipFor(row, columns),
    }))), (bar, direction) => ({ Left: bar.previousSibling, Right: bar.nextSibling })[direction]));
}

function timelineView() {
  if (!profile.tables.time.rows.some((row) => valueOf(row, "samples") > 0))
    return note("There are no samples.");
  const asPercent = (value) => `${rounded(100 * value)}%`;
  return [
    timeChart("cpu_use", "CPU use: 100% is one busy core", 1, asPercent)
      ?? timeChart("share", "Share of all samples", 0, asPercent),
    ...[["wall_waiting", "Wall time spent waiting"], ["wall_ready", "Wall time spent ready, but without a CPU"]]
      .filter(([key]) => profile.tables.time.rows.some((row) => valueOf(row, key) >= LEAST_CHARTED_SHARE))
      .map(([key, title]) => timeChart(key, title, 1, asPercent)),
    timeChart("cpi", "Cycles per instruction", 0),
    timeChart("memory_bound", "Memory-bound", 1, asPercent),
    html("p.hint", {}, "Pale bars rest on few samples. For a page about one stretch, ",
      "give ipcprof report --from and --to."),
  ];
}

// Each level of memory is a slope up to the peak; single precision has twice the peak of double.
function roofs({ gflops, bandwidths }, across, up, x, y) {
  const fastest = Math.max(...bandwidths.map(([, rate]) => rate));
  const line = (colour, x1, y1, x2, y2) =>
    svg("line", { class: `roof ${colour}`, x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2) });
  const peaks = [["double", gflops], ["single", 2 * gflops]].map(([name, peak]) => [
    line("", Math.max(peak / fastest, across.low), peak, across.high, peak),
    svg("text", { x: x(across.high) - 6, y: y(peak) - 6, "text-anchor": "end" },
      `${name} precision, ${rounded(peak)} GFLOP/s`)]);
  const slopes = bandwidths.map(([level, rate]) => {
    const from = Math.max(across.low, up.low / rate);
    return line(level, from, from * rate, 2 * gflops / rate, 2 * gflops);
  });
  return [peaks, slopes];
}

function loopMarks(loops, x, y) {
  const taken = [];
  return loops.map(({ row, intensity, gflops }, i) => {
    const at = { x: x(intensity), y: y(gflops) }, r = 4 + 12 * Math.sqrt(valueOf(row, "share"));
    const isFree = taken.length < LABELLED_LOOPS &&
      taken.every((other) => Math.abs(other.y - at.y) > 14 || Math.abs(other.x - at.x) > 220);
    if (isFree) taken.push(at);
    const side = at.x > chartWidth() / 2 ? -1 : 1;
    return svg("a", {
      href: row.link && codeAddress(row.link), tabindex: 0, "data-focus": `loop-${i}`,
      ...tipFor(row, profile.tables.loop.columns, row.limit && `limit: ${row.limit}`),
    },
      svg("circle", { class: `loop ${row.verdict ?? ""}`, cx: at.x, cy: at.y, r }),
      isFree && svg("text", {
        class: "mark", x: at.x + side * (r + 5), y: at.y + 4, "text-anchor": side > 0 ? "start" : "end",
      }, `${row.place} ${row.name}`));
  });
}

function rooflineView() {
  const { machine } = profile, isMeasured = machine.gflops > 0 && machine.bandwidths.length > 0;
  const loops = profile.tables.loop.rows
    .filter((row) => valueOf(row, "gflops") > 0 && valueOf(row, "gbytes_per_second") > 0)
    .map((row) => ({ row, gflops: row.gflops[0], intensity: row.gflops[0] / row.gbytes_per_second[0] }));
  const notes = [
    !isMeasured && note("The machine's limits are unknown. Run ipcprof doctor --measure on it " +
      "once, then record again."),
    loops.length === 0 && note("No loop is known both to compute with floating point and to " +
      "access memory, so there is none to plot."),
  ];
  if (!isMeasured && loops.length === 0) return notes;

  const ridges = isMeasured ? machine.bandwidths.map(([, rate]) => machine.gflops / rate) : [];
  const across = logAxis([...loops.map(({ intensity }) => intensity),
    ...ridges.flatMap((ridge) => [ridge / 8, 4 * ridge])]);
  const up = logAxis([...loops.map(({ gflops }) => gflops),
    ...(isMeasured ? [machine.gflops / 20, 2 * machine.gflops] : [])]);
  return [notes,
    chart({
      title: "Estimated GFLOP/s of each loop, under the limits of one core", height: 500, across, up,
      acrossTitle: "floating-point operations per byte loaded or stored",
      key: machine.bandwidths.map(([level, rate]) => [level, `${level} ${rounded(rate)} GB/s`]),
    }, (x, y) => [isMeasured && roofs(machine, across, up, x, y), loopMarks(loops, x, y)]),
    html("p.hint", {}, "Larger circles take more time. A loop is limited by bandwidth if it is on ",
      "the slope of the level that holds its data, and by arithmetic if it is at the top."),
  ];
}
