// Keeps a page current. It fetches the page's own address, and changes only what differs, so that focus,
// selection, scrolling and half-typed text stay as they are.

const fetchPatienceMs = 15000;
let paused = false, refreshTimer, newestRefresh = 0, freshAt = new Date(), sliding = false;

function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  const inUse = node.matches("dialog[open], [data-own]") || node.type === "range" && sliding;
  if (inUse || node.isEqualNode(next)) return;
  for (const { name } of [...node.attributes]) if (!next.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value && name !== "open") node.setAttribute(name, value);
  if (node.type === "range") node.value = next.getAttribute("value");
  morphChildren(node, next);
}

// An element with an id is matched by it, and any other by its place.
function morphChildren(parent, next) {
  const wanted = [...next.childNodes], ids = new Set(wanted.map(node => node.id));
  const named = new Map(), others = [];
  for (const node of [...parent.childNodes]) {
    if (!node.id) others.push(node);
    else if (ids.has(node.id)) named.set(node.id, node);
    else node.remove();
  }
  const pairs = wanted.map(want => {
    const found = want.id ? named.get(want.id) : others[0]?.nodeName === want.nodeName ? others.shift() : null;
    return [found, want];
  });
  for (const node of others) node.remove();
  let place = parent.firstChild;
  for (const [found, want] of pairs) {
    if (found && found === place) place = place.nextSibling;
    else parent.insertBefore(found || want, place);
    if (found) morph(found, want);
  }
}

function show(page) {
  const focused = document.activeElement;
  localize(page);
  document.title = page.title;
  for (const id of ["nav", "main"]) if (byId(id) && page.getElementById(id)) morph(byId(id), page.getElementById(id));
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true }); // Its row moved.
}

function markStale(why) {
  byId("stale").hidden = !why;
  if (why) byId("stale").textContent = `Not updated since ${localTime(freshAt, "second")}: ${why}. Trying again.`;
  else freshAt = new Date();
}

async function refresh(asked) {
  const number = ++newestRefresh, began = performance.now();
  clearTimeout(refreshTimer);
  try {
    const response = await fetch(location.href, { headers: { "Clew-Refresh": "1" }, signal: AbortSignal.timeout(fetchPatienceMs) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (number !== newestRefresh) return;
    // The viewer must sign in again, or another manager leads. Only a navigation can follow.
    if (response.headers.has("Clew-Reload")) return location.reload();
    const good = page.getElementById("main") && (response.status < 500 || asked);
    if (good) show(page);
    markStale(good ? "" : "the manager cannot answer");
  } catch {
    if (number !== newestRefresh) return;
    markStale("the manager cannot be reached");
  }
  schedule(performance.now() - began);
}

// A page that is slow to make is asked for less often.
function schedule(tookMs = 0) {
  const everyMs = Number(byId("main").dataset.refresh);
  clearTimeout(refreshTimer);
  byId("live").hidden = !everyMs;
  if (everyMs && !paused && !document.hidden) refreshTimer = setTimeout(refresh, Math.max(everyMs, Math.min(10 * tookMs, fetchPatienceMs)));
}

function resume() {
  if (!paused && !document.hidden && Number(byId("main").dataset.refresh)) refresh();
  else schedule();
}

addEventListener("DOMContentLoaded", () => {
  schedule();
  document.addEventListener("visibilitychange", resume);
  byId("live").addEventListener("click", ({ currentTarget: button }) => {
    paused = !paused;
    button.setAttribute("aria-pressed", !paused);
    button.textContent = paused ? "Paused" : "Live";
    resume();
  });
});

// The time control's slider. Its right end is usually the present.
const atEnd = slider => "reachesNow" in slider.dataset && Number(slider.value) + Number(slider.step) > Number(slider.max);
let slideTimer, shownSearch = location.search;

addEventListener("input", ({ target: slider }) => {
  if (slider.id !== "moment") return;
  sliding = true;
  clearTimeout(refreshTimer);
  newestRefresh++;
  byId("shown").textContent = atEnd(slider) ? "Now" : localTime(new Date(Number(slider.value)), "zoned");
  slider.setAttribute("aria-valuetext", byId("shown").textContent);
});

function endSlide({ target: slider }) {
  if (slider.id !== "moment" || !sliding) return;
  clearTimeout(slideTimer);
  slideTimer = setTimeout(() => { // An arrow key that is held down makes one request.
    const address = new URL(location);
    if (atEnd(slider)) address.searchParams.delete("at");
    else address.searchParams.set("at", new Date(Number(slider.value)).toISOString());
    history.pushState(null, "", address.href.replaceAll("%3A", ":"));
    sliding = false;
    shownSearch = location.search;
    refresh(true);
  }, 150);
}

addEventListener("change", endSlide);
addEventListener("pointerup", endSlide); // A drag that ends where it began is no change.

addEventListener("popstate", () => {
  if (location.search !== shownSearch) refresh(true);
  shownSearch = location.search;
});
