// Keeps a server-rendered page up to date, and adds copy buttons and the search key. Pages work without it.

const POLL_MS = 1000;
/** A tab in the background is asked less often, but its title is still visible. */
const HIDDEN_POLL_MS = 5000;
const TIMEOUT_MS = 8000;

/** What the reader has typed, chosen or opened is theirs. */
const KEEP = {
  beforeNodeMorphed: (old, fresh) =>
    !old.matches?.("input:not([type=hidden]), select:focus, [data-copied], #lost") && !old.isEqualNode(fresh),
  beforeAttributeUpdated: (name, element) => !(name === "open" && element.matches("details")),
};

function showCopyButtons(root) {
  for (const button of root.querySelectorAll("button[data-copy]")) button.hidden = false;
}

/** The acknowledgement forms that the reader has opened. */
function openNotes() {
  return [...document.querySelectorAll("form.acknowledgement:has(details[open])")].map((form) => ({
    action: form.getAttribute("action"),
    row: form.closest("li")?.id,
    details: form.querySelector("details"),
  }));
}

/** A note outlives the row that it was typed in, which may have moved, or been acknowledged by someone else. */
function restoreNotes(notes) {
  const forms = [...document.querySelectorAll("form.acknowledgement")];
  for (const { action, row, details } of notes) {
    const candidates = forms.filter((form) => form.getAttribute("action") === action);
    const form = candidates.find((it) => it.closest("li")?.id === row) ?? candidates[0];
    form?.querySelector("details")?.remove();
    form?.append(details);
  }
}

/** Swaps in a newer rendering by touching only what differs, so scroll, focus and selection stay. */
function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const app = fresh.getElementById("app");
  if (!app) return location.reload();
  const focused = document.activeElement;
  const choices = [...document.querySelectorAll("select")].map((select) => [select, select.value]);
  const notes = openNotes();
  for (const { details } of notes) details.remove();
  showCopyButtons(app);
  Idiomorph.morph(document.getElementById("app"), app, { callbacks: KEEP });
  for (const [select, value] of choices) if (select.value !== value) select.value = value;
  restoreNotes(notes);
  title = fresh.title;
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

let version = "";
let title = document.title;
let lastHeard = new Date();

/** Returns why the page could not be brought up to date, if it could not. */
async function refresh() {
  // A page of the past, or a what-if, stands still, and only asks whether it can still be trusted.
  const app = document.getElementById("app");
  const isLive = app.hasAttribute("data-live");
  const response = await fetch(isLive ? location.href : `${app.dataset.base}/api/v1/status`, {
    cache: "no-store",
    headers: version ? { "If-None-Match": version } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 401 || response.status === 403) return "You are no longer signed in; reload to sign in.";
  if (response.status === 304) return "";
  if (isLive && response.headers.has("ETag")) {
    show(await response.text());
    version = response.headers.get("ETag");
    return "";
  }
  if (!response.ok || isLive) return `Bayplan answers with status ${response.status}.`;
  const isDisconnected = !app.matches(".in-past, .stale") && (await response.json()).stale;
  return isDisconnected ? "Bayplan is disconnected from the cluster." : "";
}

/** The style sheet takes the green out of a lost page; this takes back what its words claim. */
function showLoss(why) {
  if (!why) lastHeard = new Date();
  const banner = document.getElementById("lost");
  const text = why && `This page is stale: it was last current at ${lastHeard.toISOString().slice(11, 19)} UTC. ${why}`;
  if (banner.lastElementChild.textContent !== text) banner.lastElementChild.textContent = text;
  banner.hidden = !why;
  document.body.classList.toggle("lost", Boolean(why));
  document.title = why ? "Stale page · Bayplan" : title;
  const headline = why && document.querySelector("[data-live] #verdict");
  if (headline) {
    headline.className = "verdict idle";
    headline.querySelector("use").setAttribute("href", "#i-idle");
    headline.querySelector("h1").textContent = `The ${headline.dataset.of ?? "cluster"}’s state is unknown`;
    headline.querySelector("p").textContent = "What follows is how it was last seen.";
    version = "";
  }
}

/** Waits for the next poll, or until the tab is shown or hidden. */
function pause() {
  return new Promise((resume) => {
    setTimeout(resume, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
    document.onvisibilitychange = resume;
  });
}

async function keepCurrent() {
  for (;;) {
    await pause();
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

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".picker, .switcher")) if (menu !== except) menu.removeAttribute("open");
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("button[data-copy]")) copy(target);
  closeMenus(target.closest(".picker, .switcher"));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus();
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

// A tab that the browser has put to sleep learns nothing more.
document.addEventListener("freeze", () => showLoss("The browser has paused it."));

showCopyButtons(document);
keepCurrent();
