// The aggregated curve, its band from the lowest to the highest slot, and the count of slots.

import { count, explainOnHover, html, least, number, scale, svg, ticks } from "./dom.js";

const [LEFT, BOTTOM, SLOTS_TOP, SLOTS_BOTTOM] = [64, 190, 208, 238];

// The stretches of points that can be drawn: NaN and infinities leave a gap.
function stretches(points, ...keys) {
  const found = [[]];
  for (const point of points) {
    if (keys.every((key) => Number.isFinite(point[key]))) found.at(-1).push(point);
    else found.push([]);
  }
  return found.filter((stretch) => stretch.length);
}

export function curve(data, width) {
  if (!data?.points.length) return html("p", { class: "note" }, "No scalar from a task counts yet.");
  const points = data.points.map(([name, value, low, high, slots, lowest, highest]) => ({
    name, step: +name, value: +value, low: +low, high: +high, slots, lowest, highest,
  }));
  const values = points.flatMap((p) => [p.value, p.low, p.high]).filter(Number.isFinite);
  const [min, max] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const margin = (max - min) * 0.05 || Math.abs(max) * 0.1 || 1;
  const [first, last] = [points[0].step, points.at(-1).step];
  const most = Math.max(...points.map((p) => p.slots));
  const x = scale(first, last, LEFT + 4, width - 20);
  const y = scale(min - margin, max + margin, BOTTOM, 4);
  const slotsY = scale(0, most, SLOTS_BOTTOM, SLOTS_TOP);
  const line = (stretch, key) => stretch.map((p) => `${x(p.step)} ${y(p[key])}`).join("L");
  const label = (text, at) => svg("text", { x: LEFT - 6, y: at + 4, class: "label" }, text);
  const band = stretches(points, "low", "high").map((s) => `M${line(s, "low")}L${line([...s].reverse(), "high")}z`);
  const gaps = points.filter((p) => !Number.isFinite(p.value));
  const stairs = points.map((p) => `H${x(p.step)}V${slotsY(p.slots)}`).join("");
  const cursor = svg("path", { class: "cursor" });

  const chart = svg(
    "svg",
    { width, height: SLOTS_BOTTOM + 22, role: "img", "aria-label": `${data.tag} by step` },
    ticks(min - margin, max + margin, 6).flatMap((at) => [
      svg("path", { class: "grid", d: `M${LEFT} ${y(at)}H${width - 16}` }),
      label(Math.abs(at) >= 1e7 ? at.toExponential(1) : number(at), y(at)),
    ]),
    ticks(first, last, Math.max(2, Math.floor(width / 90)), [1]).map((at) =>
      svg("text", { x: x(at), y: SLOTS_BOTTOM + 16, class: "tick" }, at.toLocaleString("en"))),
    svg("path", { class: "band", d: band.join("") }),
    svg("path", { class: "line", d: stretches(points, "value").map((s) => `M${line(s, "value")}h0`).join("") }),
    gaps.map((p) => svg("path", { class: "gap", d: `M${x(p.step)} ${BOTTOM - 8}l4 8h-8z` })),
    svg("path", { class: "slots", d: `M${LEFT} ${SLOTS_BOTTOM}V${slotsY(points[0].slots)}${stairs}h4V${SLOTS_BOTTOM}` }),
    label(count(most, "slot"), SLOTS_TOP + 2),
    label("0", SLOTS_BOTTOM - 2),
    cursor,
  );
  explainOnHover(chart, (px) => {
    const p = least(points, (point) => Math.abs(x(point.step) - px));
    cursor.setAttribute("d", `M${x(p.step)} 0V${SLOTS_BOTTOM}`);
    return [
      `Step ${p.name}: ${number(p.value)}`,
      `The ${data.reduce} over ${count(p.slots, "slot")}`,
      `Highest: ${number(p.high)} in slot ${p.highest}`,
      `Lowest: ${number(p.low)} in slot ${p.lowest}`,
    ];
  });
  const shown = data.sampled ? `A sample of ${count(points.length, "step")}` : count(points.length, "step");
  const note =
    `${shown}. The line is the ${data.reduce}; the band runs from the lowest to the highest slot.` +
    (gaps.length ? " Triangles mark NaN and infinities." : "");
  return html("div", {}, chart, html("p", { class: "note" }, note));
}
