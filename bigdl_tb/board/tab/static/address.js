// Keeps the tabs' choices in the address of TensorBoard's page, so that a reload or a link restores them.

const PREFIX = "spark.";
const NAMES = ["job", "run", "summary", "tag"];

export function readAddress() {
  const query = new URL(parent.location.href).searchParams;
  const choice = Object.fromEntries(NAMES.map((name) => [name, query.get(PREFIX + name) ?? ""]));
  const range = (query.get(`${PREFIX}zoom`) ?? "").split("_").map(Number);
  const isRange = range.length === 2 && range[0] < range[1] && range.every((time) => time > 0 && time < 2 ** 37);
  return { choice, zoom: isRange ? range : null };
}

// TensorBoard sometimes rewrites the address, so the tabs call this again at each refresh.
export function writeAddress(choice, zoom, prefix = PREFIX) {
  const url = new URL(parent.location.href);
  const before = url.searchParams.toString();
  // The zoom is not rounded: in a range of milliseconds, that would move the ticks.
  for (const [name, value] of Object.entries({ ...choice, zoom: zoom?.join("_") })) {
    if (value) url.searchParams.set(prefix + name, value);
    else url.searchParams.delete(prefix + name);
  }
  if (url.searchParams.toString() !== before) parent.history.replaceState(parent.history.state, "", url);
}

export const MODEL_PREFIX = "model.";

// Switches to the Model tab. If that has been opened before, it gets the event; otherwise it reads the address.
export function openModel(job, summary) {
  writeAddress({ job, summary }, null, MODEL_PREFIX);
  parent.dispatchEvent(new CustomEvent(MODEL_PREFIX, { detail: { job, summary } }));
  parent.location.hash = "bigdl_tb_model";
}
