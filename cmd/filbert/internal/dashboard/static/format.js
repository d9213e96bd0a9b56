export const count = n => Math.round(n).toLocaleString("en-US");

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${+n.toFixed(1)} ${units[unit]}`;
}

export const latency = ns => `${(ns / 1e6).toFixed(ns < 1e7 ? 2 : 0)} ms`;

export function timeLeft(ns) {
  const seconds = Math.ceil(ns / 1e9);
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

// el builds an element. Strings become text nodes, so users' data is never markup.
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// fill redraws a table's body, but only the cells that differ, so that focus and selection stay.
export function fill(body, rows, whenEmpty) {
  const heads = body.parentElement.tHead.rows[0].cells;
  const fresh = rows.map(cells => el("tr", "", ...cells.map((cell, i) => el("td", heads[i].className, ...[cell].flat()))));
  if (rows.length === 0) {
    fresh.push(el("tr", "", el("td", "empty", whenEmpty)));
    fresh[0].firstChild.colSpan = heads.length;
  }
  fresh.forEach((row, i) => {
    const old = body.rows[i];
    if (!old) body.append(row);
    else if (old.cells.length !== row.cells.length) old.replaceWith(row);
    else [...row.cells].forEach((cell, j) => cell.isEqualNode(old.cells[j]) || old.cells[j].replaceWith(cell));
  });
  while (body.rows.length > fresh.length) body.lastChild.remove();
}
