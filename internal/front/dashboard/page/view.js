// The parts that every panel is made of. Text goes in as text nodes, and never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// say leaves alone what has not changed, which a screen reader would otherwise read again.
export function say(id, text, tone) {
  const node = byId(id);
  if (node.textContent !== text) node.textContent = text;
  for (const name of ["good", "bad"]) node.classList.toggle(name, name === tone);
}

export const cell = (...children) => element("td", {}, ...children);
export const numberCell = (...children) => element("td", { className: "number" }, ...children);
export const small = (text, tone = "") => element("small", { className: tone }, text);
export const link = (text, onclick) => element("button", { type: "button", className: "link", onclick }, text);

export function bar(part, whole, series) {
  const filled = element("span", { className: series });
  filled.style.width = `${Math.min(100, (100 * part) / (whole || 1))}%`;
  return element("span", { className: "bar" }, filled);
}

// fillTable changes only the cells that differ, so that focus, selections and clicks outlast a refresh.
export function fillTable(id, items, keyOf, cellsOf) {
  const body = byId(id).tBodies[0];
  const focused = document.activeElement;
  const rows = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  items.forEach((item, i) => {
    const key = JSON.stringify(keyOf(item));
    const row = rows.get(key) ?? element("tr", {});
    row.dataset.key = key;
    cellsOf(item).forEach((fresh, j) => {
      if (!row.cells[j]) row.append(fresh);
      else if (!row.cells[j].isEqualNode(fresh)) row.cells[j].replaceWith(fresh);
    });
    if (body.rows[i] !== row) body.insertBefore(row, body.rows[i] ?? null);
  });
  while (body.rows.length > items.length) body.deleteRow(-1);
  byId(id).hidden = items.length === 0;
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// fillSelect takes pairs of a text and a value, and keeps the choice if it is still on offer.
export function fillSelect(select, choices) {
  if (select.dataset.choices === JSON.stringify(choices)) return;
  select.dataset.choices = JSON.stringify(choices);
  const chosen = select.value;
  select.replaceChildren(...choices.map(([text, value]) => new Option(text, value, false, value === chosen)));
}

// amount shows a limit's figure, which is in dollars if the limit has a currency.
export const amount = (n, currency) =>
  currency ? n.toLocaleString("en-US", { style: "currency", currency, maximumFractionDigits: Math.abs(n) < 1 ? 9 : 4 }) : count(n);

export const count = (n) => n.toLocaleString("en-GB", { maximumFractionDigits: n < 100 ? 1 : 0 });

export const some = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  if (share > 0 && share < 0.1) return "under 0.1%";
  return share < 100 && share > 99.9 ? "over 99.9%" : `${share.toFixed(1)}%`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

// day is in UTC, as the record's days are.
export const day = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export const pageOf = (page, query) => `#${page}?${new URLSearchParams(query)}`;
