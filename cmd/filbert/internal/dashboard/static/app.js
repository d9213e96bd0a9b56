import { bytes, count, el, fill, latency, timeLeft } from "./format.js";
import { tile } from "./tiles.js";

const $ = id => document.getElementById(id);
const counters = ["reads", "writes", "lock_calls"];
const rateTiles = counters.map(name => tile($(name), n => `${count(n)}/s`));
const mapLatency = tile($("map_latency"), latency), lockLatency = tile($("lock_latency"), latency);

async function read(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// A member keeps its colour for as long as it lives. Red is left for trouble.
const colours = ["#4a8fd1", "#e8ac55", "#45b08c", "#8e66b8", "#e592b9", "#7fd0de", "#a9bd4f", "#97704f", "#35527d", "#a3a8b0"];
const slots = new Map();
function assignColours(members) {
  for (const id of slots.keys()) if (!members.some(m => m.id === id)) slots.delete(id);
  for (const { id } of members) {
    const taken = new Set(slots.values());
    for (let slot = 0; !slots.has(id); slot++) if (!taken.has(slot)) slots.set(id, slot);
  }
}
function paint(element, property, id) {
  const slot = slots.get(id);
  if (slot !== undefined) element.style.setProperty(property, colours[slot % colours.length]);
  return element;
}

// Rates are per member, so that one that joins or goes makes no spike.
let previous = { at: 0, vitals: new Map() };
function measureRates(members) {
  const at = performance.now(), rates = new Map();
  for (const { id, vitals } of members) {
    const before = previous.vitals.get(id);
    if (vitals && before) rates.set(id, counters.map(name => (vitals[name] - before[name]) * 1000 / (at - previous.at)));
  }
  previous = { at, vitals: new Map(members.map(m => [m.id, m.vitals])) };
  return rates;
}
const sum = numbers => numbers.reduce((a, b) => a + b, 0);

function showVerdict(tone, verdict, problems) {
  $("verdict").className = tone;
  $("verdict").textContent = verdict;
  document.title = `${verdict} · Filbert`;
  document.body.classList.toggle("stale", tone === "offline");
  $("problems").replaceChildren(...problems.map(p => el("li", "", el("b", "", p.what), p.do)));
}

function showMembers(members, rates) {
  fill($("members"), members.map(({ id, addr, roles, vitals: v }) => {
    const who = [[paint(el("i", "dot"), "--primary", id), addr], roles.map(role => el("span", `tag ${role}`, role))];
    if (!v) return [...who, "–", "–", "–", "no answer", "–", "–"];
    const bar = paint(el("i", "bar"), "--primary", id);
    bar.style.setProperty("--used", `${100 * v.bytes / v.max_bytes}%`);
    return [...who, count(v.primaries), count(v.backups), count(v.entries), [bar, `${bytes(v.bytes)} of ${bytes(v.max_bytes)}`],
      rates.has(id) ? count(sum(rates.get(id))) : "–", latency(v.round_trip_ns)];
  }));
}

function showPartitions(partitions, members) {
  const addr = id => members.find(m => m.id === id)?.addr;
  const bare = p => !addr(p.primary) || !addr(p.backup);
  $("partitions").replaceChildren(...partitions.map((p, i) => {
    const cell = el("i", `cell${bare(p) ? " bare" : ""}${p.incoming ? " moving" : ""}`);
    cell.title = `Partition ${i}\nPrimary: ${addr(p.primary) ?? "none"}\nBackup: ${addr(p.backup) ?? "none"}` +
      (p.incoming ? `\nBeing copied to ${addr(p.incoming) ?? "a new member"}` : "");
    return paint(paint(cell, "--primary", p.primary), "--backup", p.backup);
  }));
  const moving = partitions.filter(p => p.incoming).length, alone = partitions.filter(bare).length;
  $("partition-note").textContent = partitions.length === 0 ? "no table yet" :
    [alone ? `${alone} without a backup` : "all backed up", moving && `${moving} being copied`].filter(Boolean).join(", ");
}

function showMaps(maps) {
  fill($("maps"), maps.map(m => {
    const button = el("button", "", m.name);
    button.value = m.id;
    button.title = m.name;
    return [button, count(m.entries), bytes(m.bytes)];
  }), "No map has entries.");
}

function showLocks(locks) {
  $("lock-note").textContent = locks?.more ? "there are more; narrow them by name" : "";
  fill($("locks"), (locks?.rows ?? []).map(l => [
    l.name, l.holders > 1 ? `${l.holder} and ${l.holders - 1} more` : l.holder, `${l.fence}`,
    l.left_ns ? timeLeft(l.left_ns) : "renewed", l.waiters ? el("span", "tag waiters", count(l.waiters)) : "0",
  ]), locks ? "No lock is held." : "Locks cannot be read now.");
}

function show(state) {
  assignColours(state.members);
  const rates = measureRates(state.members);
  $("grid").textContent = state.grid;
  $("updated").textContent = `Read-only · updated ${new Date().toLocaleTimeString()}`;
  showVerdict(state.safe ? "safe" : "unsafe", state.safe ? "Safe" : "Not safe", state.problems);
  if (rates.size > 0) rateTiles.forEach((add, i) => add(sum([...rates.values()].map(r => r[i]))));
  mapLatency(state.map_latency_ns || null);
  lockLatency(state.lock_latency_ns || null);
  showMembers(state.members, rates);
  showPartitions(state.partitions ?? [], state.members);
  showMaps(state.maps ?? []);
  showLocks(state.locks);
}

async function poll() {
  try {
    if (!document.hidden) show(await read("state", { locks: $("lock-prefix").value }));
  } catch (error) {
    showVerdict("offline", "No answer", [{ what: error.message, do: "What is below is out of date. Trying again." }]);
  }
  setTimeout(poll, 1000);
}

// Entries are read on request only, as a scan costs the grid more than a poll.
let chosenMap, latestScan;
async function browse() {
  const scan = latestScan = read("entries", { map: chosenMap, prefix: $("key-prefix").value }).catch(error => ({ error }));
  const { rows, more, error } = await scan;
  if (scan !== latestScan) return;
  $("entry-note").textContent = `as of ${new Date().toLocaleTimeString()}${more ? "; there are more, so narrow them by key" : ""}`;
  fill($("entries"), (rows ?? []).map(e => [e.key, e.value, e.left_ns ? timeLeft(e.left_ns) : "–"]), error?.message ?? "No such entries.");
}

$("maps").addEventListener("click", async ({ target }) => {
  if (!target.matches("button")) return;
  chosenMap = target.value;
  $("map-name").textContent = target.textContent;
  $("key-prefix").value = "";
  $("browser").hidden = false;
  await browse();
  $("browser").scrollIntoView({ block: "nearest" });
});
$("key-prefix").addEventListener("input", browse);
poll();
