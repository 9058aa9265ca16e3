// Each worker's writer, the least healthy first.

import { clock, duration, html, workerName } from "./dom.js";

const LATE_SECONDS = 5;
const COLUMNS = ["Worker", "Lag", "Worst lag", "Write retries", "Dropped", "Last record"];

export function health(workers) {
  const cell = (text, alarming) => html("td", alarming ? { class: "alarm" } : {}, text);
  const rows = [...workers]
    .sort((a, b) => b.dropped - a.dropped || b.retries - a.retries || b.worstLag - a.worstLag)
    .map((w) =>
      html(
        "tr",
        { title: `executors/${w.name}: ${w.written} events written, ${w.queued} queued` },
        cell(workerName(w)),
        cell(duration(w.lag), w.lag > LATE_SECONDS),
        cell(duration(w.worstLag), w.worstLag > LATE_SECONDS),
        cell(w.retries.toLocaleString("en"), w.retries),
        cell(w.dropped.toLocaleString("en"), w.dropped),
        cell(clock(w.last)),
      ));
  const head = html("tr", {}, COLUMNS.map((name) => html("th", {}, name)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, rows));
}
