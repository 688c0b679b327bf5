// Follows the log on a page. It asks for pieces, since open streams would use up a browser's few connections.

const logEveryMs = 1000, maxLogCharacters = 1 << 20;

function appendLog(view, text) {
  const following = view.scrollHeight - view.scrollTop - view.clientHeight < 24;
  view.append(text);
  for (let length = view.textContent.length; length > maxLogCharacters && view.childNodes.length > 1; view.firstChild.remove()) {
    length -= view.firstChild.length;
  }
  if (following) view.scrollTop = view.scrollHeight;
}

async function readLog(view) {
  const response = await fetch(`${view.dataset.from}&offset=${view.dataset.offset}`, { signal: AbortSignal.timeout(fetchPatienceMs) });
  const piece = await response.json();
  if (piece.restart) view.replaceChildren();
  if (piece.text) appendLog(view, piece.text);
  view.dataset.offset = piece.next;
  view.toggleAttribute("data-whole", piece.whole);
  return piece.status;
}

async function followLog() {
  const view = document.querySelector(".log[data-from]");
  if (view && !view.hasAttribute("data-whole") && !paused && !document.hidden) {
    const status = await readLog(view).catch(() => "The log cannot be fetched. Trying again.");
    const line = byId("log-status");
    if (line && line.textContent !== status) line.textContent = status;
  }
  setTimeout(followLog, logEveryMs);
}

addEventListener("DOMContentLoaded", () => {
  for (const view of document.querySelectorAll(".log")) view.scrollTop = view.scrollHeight;
  followLog();
});
