// Keeps the parts marked data-live up to date, by fetching this same page again.
const PAUSE = 1500;
const shown = new Map();
const parts = (page) => page.querySelectorAll("[data-live]");
const isAtEnd = (it) => it.scrollHeight - it.scrollTop - it.clientHeight < 8;

function swap(part, fresh) {
  const places = [...part.querySelectorAll(".scroll")].map((it) => [it.scrollLeft, it.scrollTop, isAtEnd(it)]);
  part.innerHTML = fresh.innerHTML;
  part.querySelectorAll(".scroll").forEach((it, n) => {
    const [left, top, atEnd] = places[n] ?? [0, 0, true];
    it.scrollTo(left, atEnd && it.matches("pre") ? it.scrollHeight : top);
  });
}

const isInUse = (part) =>
  (!getSelection().isCollapsed && part.contains(getSelection().anchorNode)) ||
  part.querySelector("input:focus, textarea:focus, :active");

async function refresh() {
  const began = performance.now();
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href);
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const fresh of parts(page)) {
        const part = document.getElementById(fresh.id);
        if (part && shown.get(part.id) !== fresh.innerHTML && !isInUse(part)) {
          shown.set(part.id, fresh.innerHTML);
          swap(part, fresh);
        }
      }
      document.body.classList.toggle("offline", !reply.ok);
    }
  } catch {
    document.body.classList.add("offline");
  }
  const isPending = document.querySelector("[data-pending]");
  setTimeout(refresh, isPending ? 500 : Math.min(30000, Math.max(PAUSE, 50 * (performance.now() - began))));
}

// The second click of a double click would send a form again.
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < 30000) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pageshow", () => (sentAt = -Infinity));

for (const part of parts(document)) shown.set(part.id, part.innerHTML);
for (const log of document.querySelectorAll("pre.scroll")) log.scrollTop = log.scrollHeight;
if (shown.size) setTimeout(refresh, 700);
