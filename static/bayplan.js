// Keeps a server-rendered page up to date, and adds copy buttons and the search key. Pages work without it.

const POLL_MS = 1000;
const PATIENCE_MS = 8000;

/** Makes `old` look like `fresh` by touching only what differs, so scroll, focus and selection stay. */
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // What the reader has typed, chosen or is choosing is theirs.
  if (old.matches("input:not([type=hidden]), select:focus, [data-copied], #lost") || old.isEqualNode(fresh)) return;
  const isTheirs = (name) => name === "open" && old.matches("details");
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isTheirs(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isTheirs(name)) old.setAttribute(name, value);
  }
  const chosen = old.matches("select") ? old.value : null;
  patchChildren(old, fresh);
  if (chosen !== null) old.value = chosen;
}

/** Children with an id are matched by it, the others by their order. */
function patchChildren(parent, freshParent) {
  const wanted = [...freshParent.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  const byId = new Map();
  for (const child of [...parent.children].filter((child) => child.id)) {
    if (ids.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const fresh of wanted) {
    const old = fresh.id ? byId.get(fresh.id) : findAlike(next, fresh);
    // Dropping what is in the way spares `old` a move, which would reset its scroll position.
    while (fresh.id && old && next && !next.id) next = drop(next);
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? fresh, next);
    if (old) patch(old, fresh);
  }
  while (next) next = drop(next);
}

/** Removes a node, and returns the one after it. */
function drop(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

function findAlike(first, fresh) {
  for (let node = first; node && !node.id; node = node.nextSibling) {
    if (node.nodeName === fresh.nodeName && node.name === fresh.name) return node;
  }
  return undefined;
}

function showCopyButtons(root) {
  for (const button of root.querySelectorAll("button[data-copy]")) button.hidden = false;
}

/** Swaps in a newer rendering. An element that had to move loses focus, so focus is given back. */
function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const app = fresh.getElementById("app");
  if (!app) return location.reload();
  const focused = document.activeElement;
  showCopyButtons(app);
  patch(document.getElementById("app"), app);
  document.title = fresh.title;
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

let version = "";
let lastHeard = new Date();

/** Returns why the page could not be brought up to date, if it could not. */
async function refresh() {
  // A page of the past, or a what-if, stands still: only the server's presence matters.
  const isLive = document.getElementById("app").hasAttribute("data-live");
  const response = await fetch(isLive ? location.href : "/healthz", {
    cache: "no-store",
    headers: version ? { "If-None-Match": version } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.status === 401 || response.status === 403) return "You are no longer signed in; reload to sign in.";
  if (isLive && response.headers.has("ETag") && response.status !== 304) {
    show(await response.text());
    version = response.headers.get("ETag");
  } else if (!response.ok && response.status !== 304) {
    return `Bayplan answers with status ${response.status}.`;
  }
  return "";
}

function showLoss(why) {
  if (!why) lastHeard = new Date();
  const banner = document.getElementById("lost");
  const text = why && `This page is stale: it was last current at ${lastHeard.toISOString().slice(11, 19)} UTC. ${why}`;
  if (banner.lastElementChild.textContent !== text) banner.lastElementChild.textContent = text;
  banner.hidden = !why;
  document.body.classList.toggle("lost", Boolean(why));
}

async function keepCurrent() {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, POLL_MS));
    if (document.hidden) {
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
    }
    showLoss(await refresh().catch(() => "Bayplan cannot be reached; still trying."));
  }
}

async function copy(button) {
  const source = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Plain HTTP away from loopback has no clipboard API.
    getSelection().selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  button.toggleAttribute("data-copied", true);
  setTimeout(() => {
    button.textContent = "Copy";
    button.removeAttribute("data-copied");
  }, 2000);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("button[data-copy]")) copy(target);
  if (!target.closest(".picker")) document.querySelector(".picker")?.removeAttribute("open");
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".picker")?.removeAttribute("open");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  document.getElementById("search").focus();
});

// Empty fields would only clutter a URL that is meant to be shared.
document.addEventListener("formdata", ({ formData }) => {
  for (const name of new Set(formData.keys())) {
    if (formData.getAll(name).every((value) => value === "")) formData.delete(name);
  }
});

showCopyButtons(document);
keepCurrent();
