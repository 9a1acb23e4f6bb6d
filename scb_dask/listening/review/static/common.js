// What both pages use: requests, elements that hold only text, and keys.

export const byId = (id) => document.getElementById(id);

/** The server did not answer, or is no longer the one that served this page. */
export class Unreachable extends Error {}

const STOPPED = "scb review has stopped, or cannot be reached. Run the same command again, and this page goes on.";
const REPLACED = "scb review now has another address. Open the one that it printed.";

export async function request(path, options) {
  let response, content;
  try {
    response = await fetch(path, options);
    content = await response.arrayBuffer();
  } catch {
    throw new Unreachable(STOPPED);
  }
  if (response.status === 403) throw new Unreachable(REPLACED);
  if (!response.ok) throw new Error(new TextDecoder().decode(content));
  return { content, headers: response.headers };
}

const parsed = ({ content }) => JSON.parse(new TextDecoder().decode(content));
export const get = (name, values = {}) => request(`data/${name}?${new URLSearchParams(values)}`).then(parsed);
export const post = (name, values) =>
  request(`data/${name}`, { method: "POST", body: new URLSearchParams(values) }).then(parsed);

/** Strings among the children become text, never markup. */
export function element(tag, { style = {}, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  made.append(...children);
  return made;
}

/** An element with no text is hidden. Unchanged text is left alone, or a screen reader would repeat it. */
export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes, rest] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  const twoDigits = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${twoDigits(minutes)}:${twoDigits(rest)}` : `${minutes}:${twoDigits(rest)}`;
}

export const amount = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

/** Call the function that `actionFor` gives for a key, unless the key is meant for a field or for the browser. */
export function onKeys(actionFor) {
  addEventListener("keydown", (event) => {
    if (event.target.matches("input, select") || event.altKey) return;
    if (event.key === " " && event.target.matches("button")) return;
    // On some keyboards the digits need Shift.
    const key = /^Digit\d$/.test(event.code) && /^[^+?]/.test(event.key) ? event.code.at(-1) : event.key.toLowerCase();
    const action = actionFor(event.ctrlKey || event.metaKey ? `control+${key}` : key);
    if (!action) return;
    event.preventDefault();
    // A key that is held down would answer segments that nobody heard.
    if (!event.repeat) action();
  });
  // After a click, Space should play, and not press that button again.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
}
