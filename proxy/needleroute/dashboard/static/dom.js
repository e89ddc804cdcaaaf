// Builds elements. Strings only ever become text nodes, so upstream text stays text.

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function show(id, ...children) {
  document.getElementById(id).replaceChildren(...children);
}

// Our own advice marks commands with backticks.
export function advice(className, text) {
  const parts = text.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));
  return element("p", className, ...parts);
}

export function empty(text) {
  return advice("empty", text);
}

// A heading that starts with ">" marks a column of numbers.
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const align = (column) => (headings[column].startsWith(">") ? "number" : "");
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((cell, column) => element(tag, align(column), cell)));
  const head = row("th", headings.map((heading) => heading.replace(">", "")));
  return element("table", "", head, ...rows.map((cells) => row("td", cells)));
}

const TONES = {
  good: ["ready", "closed", "ok", "read", "local"],
  warn: ["half open", "downgraded", "write", "changed", "login"],
  bad: ["failed", "open", "blocked", "destructive"],
};

export function badge(state) {
  const text = state.toLowerCase().replace("_", " ");
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(text)) ?? "";
  return element("span", `badge ${tone}`, text);
}

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const whole = new Intl.NumberFormat("en").format;
export const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;
export const percent = (share) => (share === null ? "–" : `${Math.round(share * 100)}%`);
export const milliseconds = (ms) => (ms === null ? "–" : ms.toFixed(ms < 100 ? 1 : 0));
