// Task attempts by worker. Among many workers, only those in trouble get a full row.

import { clock, count, duration, explainOnHover, least, moment, position, scale, svg, ticks, workerName } from "./dom.js";

const ROW = 20;
const FULL_ROWS = 16;
const TROUBLED_ROWS = 10;
const CROWD_HEIGHT = 130;
const LEFT = 200;
const TOP = 22;
const SECONDS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
const LEAST_RANGE = 0.01; // seconds
const MARKS = { failed: "M-4-4l8 8m0-8l-8 8", lost: "M0-5l5 5l-5 5l-5-5z", retry: "M-4-5l8 5l-8 5z" };

export const OUTCOMES = { ok: "done", running: "running", failed: "failed", lost: "lost", killed: "stopped by Spark" };
export const isWithin = ([from, to], start, seconds) => start <= to + 0.002 && start + seconds >= from;

function kind(attempt) {
  if (attempt.state === "failed" || attempt.state === "lost") return attempt.state;
  if (attempt.usual !== null) return "slow";
  return attempt.retry ? "retry" : attempt.state === "killed" ? "ok" : attempt.state;
}

function explain(a) {
  const verdict = {
    ok: `Took ${duration(a.seconds)}`,
    running: `Running for ${duration(a.seconds)} so far`,
    failed: `Failed after ${duration(a.seconds)}${a.error ? ` with ${a.error}` : ""}`,
    killed: `Stopped by Spark after ${duration(a.seconds)}`,
    lost: `Lost: last heard after ${duration(a.seconds)}, and never ended (killed or cut off)`,
  };
  const task = a.stage === null ? a.name : `Stage ${a.stage}, partition ${a.share}${a.name.startsWith("partition") ? "" : `, ${a.name}`}`;
  return [
    workerName(a.worker),
    `${task}${a.step === null ? "" : `, step ${a.step}`}, started ${clock(a.start)}`,
    verdict[a.state],
    a.inBlocks !== null && `${duration(a.inBlocks)} of that in run.task() blocks`,
    a.usual !== null && `Straggler: its peers took ${duration(a.usual)} (median)`,
    a.retry > 0 && `Retry: attempt ${a.retry + 1} at this task`,
  ];
}

function layOut(workers, top) {
  const trouble = (w) => 1e6 * (w.failed + w.lost) + w.delay;
  const byName = [...workers].sort((a, b) => workerName(a).localeCompare(workerName(b), "en", { numeric: true }));
  let full = byName;
  if (workers.length > FULL_ROWS) {
    // The slowest come first, so that a wave of failures cannot crowd them out.
    const worst = (key) => byName.filter(key).sort((a, b) => key(b) - key(a));
    full = [...new Set([...worst((w) => w.delay).slice(0, 3), ...worst(trouble)])].slice(0, TROUBLED_ROWS);
  }
  const crowd = byName.filter((worker) => !full.includes(worker));
  const rows = new Map(full.map((worker, i) => [worker, { y: top + i * ROW, height: ROW }]));
  const crowdTop = top + full.length * ROW + (crowd.length ? 6 : 0);
  const height = Math.min(ROW / 2, CROWD_HEIGHT / crowd.length);
  crowd.forEach((worker, i) => rows.set(worker, { y: crowdTop + i * height, height }));
  return { rows, full, crowd, crowdTop, bottom: crowdTop + crowd.length * height };
}

// `zoom` is the range of time to show, or null. `onZoom` is called with the range that the user chooses.
export function timeline({ workers, attempts, saves, since }, width, zoom, onZoom) {
  const ends = attempts.reduce(([from, to], a) => [Math.min(from, a.start), Math.max(to, a.start + a.seconds)], [Infinity, 0]);
  const whole = [
    Math.min(ends[0], ...workers.map((w) => w.first), ...saves.map(([end, seconds]) => end - seconds)),
    Math.max(ends[1], ...workers.map((w) => w.last), ...saves.map(([end]) => end)),
  ];
  // By default, start at `since`: in a long run, the attempts that are kept would be a sliver of the whole.
  const [from, end] = zoom ?? [since ?? whole[0], whole[1]];
  const to = Math.max(end, from + LEAST_RANGE);
  const x = scale(from, to, LEFT, width - 12);
  const { rows, full, crowd, crowdTop, bottom } = layOut(workers, TOP + (saves.length ? ROW : 0));
  const chart = svg("svg", { width, height: bottom + 6, role: "img", "aria-label": "Task attempts by worker" });
  const label = (text, y) =>
    svg("text", { x: LEFT - 10, y: y + 14, class: "label" }, text.length > 30 ? `${text.slice(0, 16)}…${text.slice(-13)}` : text);
  const bar = (start, seconds, { y, height }, thinnest, lines) => {
    const left = Math.max(x(start), LEFT);
    const wide = Math.max(Math.min(x(start + seconds), width - 12) - left - 0.5, thinnest);
    const tall = Math.max(height * 0.7, thinnest > 1 ? 3 : 0.5);
    return { x: left, y: y + (height - tall) / 2, width: wide, height: tall, lines };
  };
  const inView = (start, seconds) => isWithin([from, to], start, seconds);

  const times = ticks(from, to, Math.max(5, Math.floor((width - LEFT) / 110)), SECONDS);
  const decimals = Math.min(3, Math.max(0, Math.ceil(-Math.log10(1.01 * (times[1] - times[0] || 1)))));
  for (const time of times) {
    const text = to - from > 86400 ? moment(time).slice(5, -3) : clock(time, decimals);
    chart.append(svg("path", { class: "grid", d: `M${x(time)} ${TOP - 4}V${bottom}` }));
    if (x(time) < width - 36) chart.append(svg("text", { x: x(time), y: 12, class: "tick" }, text));
  }
  for (const worker of full) {
    const { y } = rows.get(worker);
    const [first, last] = [Math.max(worker.first, from), Math.min(worker.last, to)];
    chart.append(label(workerName(worker), y));
    if (first < last) chart.append(svg("path", { class: "life", d: `M${x(first)} ${y + ROW / 2}H${x(last)}` }));
  }
  if (crowd.length) {
    chart.append(label(count(crowd.length, full.length ? "other worker" : "worker"), (crowdTop + bottom - ROW) / 2));
  }

  // Ordinary attempts are one path, which stays quick with thousands of them.
  const boxes = [];
  const marked = [];
  let plain = "";
  for (const attempt of attempts.filter((a) => inView(a.start, a.seconds))) {
    const name = kind(attempt);
    const box = bar(attempt.start, attempt.seconds, rows.get(attempt.worker), name === "ok" ? 1 : 3, () => explain(attempt));
    boxes.push(box);
    if (name === "ok") plain += `M${box.x} ${box.y}h${box.width}v${box.height}h${-box.width}z`;
    // A straggler has no mark of its own, so one that is a retry keeps the retry's.
    else marked.push([name, box, name === "slow" && attempt.retry ? "retry" : name]);
  }
  if (saves.length) chart.append(label("checkpoints", TOP));
  for (const [end, seconds, step] of saves.filter(([end, seconds]) => inView(end - seconds, seconds))) {
    const lines = () => [`Checkpoint at step ${step}`, `Saved in ${duration(seconds)}, ended ${clock(end)}`];
    boxes.push(bar(end - seconds, seconds, { y: TOP, height: ROW }, 3, lines));
    marked.push(["save", boxes.at(-1)]);
  }
  chart.append(svg("path", { class: "bar ok", d: plain }));
  const order = ["save", "running", "slow", "retry", "lost", "failed"];
  for (const [name, box, symbol] of marked.sort((a, b) => order.indexOf(a[0]) - order.indexOf(b[0]))) {
    const { lines, ...place } = box;
    box.marked = name !== "running";
    chart.append(svg("rect", { class: `bar ${name}`, ...place }));
    if (MARKS[symbol]) chart.append(mark(symbol, box.x + box.width / 2, box.y + box.height / 2));
  }

  explainOnHover(chart, (px, py) => {
    const distance = (box) =>
      Math.hypot(Math.max(box.x - px, px - box.x - box.width, 0), Math.max(box.y - py, py - box.y - box.height, 0)) -
      (box.marked ? 3 : 0);
    const nearest = least(boxes, distance);
    return nearest && distance(nearest) < 5 ? nearest.lines() : null;
  });
  zoomOnDrag(chart, bottom, (a, b) => onZoom([Math.max(x.invert(a), from), Math.min(x.invert(b), to)]));
  chart.ondblclick = () => onZoom(zoom || !since ? null : whole);
  return chart;
}

function zoomOnDrag(chart, bottom, onRange) {
  chart.onpointerdown = (down) => {
    const at = (event) => Math.max(position(chart, event)[0], LEFT);
    const range = (event) => [at(down), at(event)].sort((a, b) => a - b);
    const brush = chart.appendChild(svg("path", { class: "brush" }));
    chart.setPointerCapture(down.pointerId);
    chart.onmousemove = (event) => brush.setAttribute("d", `M${at(down)} ${TOP}H${at(event)}V${bottom}H${at(down)}z`);
    chart.onlostpointercapture = () => brush.remove();
    chart.onpointerup = (event) => {
      const [a, b] = range(event);
      chart.onpointerup = chart.onmousemove = null;
      brush.remove();
      if (b - a > 5) onRange(a, b);
    };
  };
}

const mark = (name, x, y) => svg("path", { class: `mark ${name}`, d: MARKS[name], transform: `translate(${x} ${y})` });

export const swatch = (name) =>
  svg("svg", { width: 16, height: 12 }, MARKS[name] ? mark(name, 8, 6) : svg("rect", { class: `bar ${name}`, width: 16, height: 12 }));
