// What every page does: the theme, local times, tips, dialogs, and the proof of its session.
"use strict";

const byId = id => document.getElementById(id);

// A browser may refuse storage. The pages then still read.
function stored(key, value) {
  try {
    if (value === undefined) return localStorage.getItem(key);
    value === null ? localStorage.removeItem(key) : localStorage.setItem(key, value);
  } catch {}
  return null;
}

// This runs before the first paint, so the wrong theme never shows.
if (stored("theme")) document.documentElement.dataset.theme = stored("theme");

if (location.hash.startsWith("#proof=")) {
  stored("proof", location.hash.slice("#proof=".length));
  history.replaceState(null, "", location.pathname + location.search);
}

const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const timeFormats = Object.fromEntries(Object.entries({
  full: { ...clock, second: "2-digit", month: "short", day: "numeric" },
  year: { ...clock, second: "2-digit", month: "short", day: "numeric", year: "numeric" },
  zoned: { ...clock, second: "2-digit", month: "short", day: "numeric", timeZoneName: "short" },
  second: { ...clock, second: "2-digit" },
  minute: clock,
  day: { ...clock, month: "short", day: "numeric" },
}).map(([name, options]) => [name, new Intl.DateTimeFormat(undefined, options)]));

function localTime(date, format) {
  return timeFormats[format || (date.getFullYear() === new Date().getFullYear() ? "full" : "year")].format(date);
}

// The server writes UTC, which stays in each time's tip.
function localize(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.dateTime;
    time.textContent = localTime(new Date(time.dateTime), time.dataset.format);
  }
  for (const field of root.querySelectorAll("input[data-instant]")) {
    const date = new Date(field.dataset.instant);
    field.setAttribute("value", new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19));
  }
}

function showTip(target) {
  const tip = byId("tip"), source = target.closest?.("[data-tip]");
  tip.hidden = !source;
  if (!source) return;
  const { tip: words, at } = source.dataset, box = source.getBoundingClientRect();
  tip.textContent = at ? `${localTime(new Date(Number(at)))}\n${words}` : words;
  const left = box.left + box.width / 2 - tip.offsetWidth / 2, above = box.top - tip.offsetHeight - 6;
  tip.style.left = `${Math.max(4, Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${above < 0 ? box.bottom + 6 : above}px`;
}

function switchTheme() {
  const root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  stored("theme", root.dataset.theme === system ? null : root.dataset.theme);
}

addEventListener("DOMContentLoaded", () => {
  localize(document);
  addEventListener("pointerover", event => showTip(event.target));
  addEventListener("focusin", event => showTip(event.target));
  addEventListener("scroll", () => { byId("tip").hidden = true; });
});

addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  if (target.closest("[data-opens]")) byId(target.closest("[data-opens]").dataset.opens).showModal();
  if (target.closest("[data-closes]")) target.closest("dialog").close();
});

addEventListener("keydown", event => {
  if (event.key === "Escape") byId("tip").hidden = true;
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  const search = document.querySelector("main input[type=search]") || byId("find");
  if (search) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("submit", ({ target: form }) => {
  if (form.elements.proof) form.elements.proof.value = stored("proof") || "";
  if (form.id === "signout") stored("proof", null);
});

// An address is meant to be shared, so it has no empty fields, and no time in the viewer's zone.
addEventListener("formdata", ({ target: form, formData }) => {
  if (form.id === "travel") formData.set("at", new Date(formData.get("at")).toISOString());
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});
