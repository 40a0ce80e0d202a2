// Every page works without this script. It keeps pages up to date, and adds a few comforts.

const THEME = "tfleet-theme";
const SESSION_PATH = "tfleet-session-path";
const MOST_LINES_BYTES = 8_000_000;
const root = document.documentElement;

/** @param {number} seconds */
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

/** On Lambda each call costs money, so a page that nobody sees makes none. */
async function untilSeen() {
  while (document.hidden) {
    await new Promise((wake) =>
      document.addEventListener("visibilitychange", wake, { once: true }),
    );
  }
}

/**
 * @param {string} url
 * @returns {Promise<Document>}
 */
async function fetchPage(url) {
  const answer = await fetch(url, { signal: AbortSignal.timeout(40_000) });
  if (answer.redirected) location.reload();
  if (!answer.ok) throw new Error(`${answer.status}`);
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

/**
 * Leaves a part alone while its reader is using it, and keeps their place in it.
 * @param {Element} old
 * @param {Element} fresh
 * @returns {boolean} false if it did
 */
function replace(old, fresh) {
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && old.contains(selection.anchorNode);
  const inUse = ".confirm[open], button:active, a:active, time:focus";
  if (isSelected || old.querySelector(inUse)) return false;
  /** @param {Element} part */
  const controls = (part) => [...part.querySelectorAll("a, button, summary")];
  const focused = controls(old).find((control) => control === document.activeElement);
  const scrolls = [...old.querySelectorAll(".table")].map((table) => table.scrollLeft);
  old.replaceWith(fresh);
  for (const [number, table] of [...fresh.querySelectorAll(".table")].entries()) {
    table.scrollLeft = scrolls[number] ?? 0;
  }
  const twin = controls(fresh).find((control) => control.outerHTML === focused?.outerHTML);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
  return true;
}

/**
 * @param {Element} list
 * @param {Element} more
 */
function append(list, more) {
  if (!more.firstChild) return;
  const isAtTheEnd = innerHeight + scrollY >= root.scrollHeight - 80;
  for (const block of [...more.children]) {
    const last = list.lastElementChild;
    if (last?.getAttribute("data-stage") === block.getAttribute("data-stage")) {
      last?.append(...block.childNodes);
    } else {
      list.append(block);
    }
  }
  if (isAtTheEnd) scrollTo(0, root.scrollHeight);
  // The page comes back with only the end of the log.
  if ((list.textContent?.length ?? 0) > MOST_LINES_BYTES) location.reload();
}

/**
 * Asks for news for as long as the server names a next place to ask.
 * @param {Element | null} lead
 */
async function follow(lead) {
  let failures = 0;
  while (lead) {
    await sleep(Number(lead.getAttribute("data-wait")) + Math.min(failures, 15));
    await untilSeen();
    const news = await fetchPage(lead.getAttribute("data-follow") ?? "").catch(() => null);
    failures = news ? 0 : failures + 1;
    root.classList.toggle("offline", failures > 1);
    if (!news) continue;
    if (news.querySelector("[data-reload]")) return location.reload();
    const next = news.querySelector("[data-follow]");
    let isBehind = false;
    for (const part of news.querySelectorAll("[data-replace], [data-append]")) {
      const old = document.getElementById(part.id);
      if (old && part.hasAttribute("data-append")) append(old, part);
      else if (old && !replace(old, part)) isBehind = true;
    }
    lead = next ?? (isBehind ? lead : null);
  }
}

/** @param {string | undefined} id */
const foldsOf = (id) => [...(document.getElementById(id ?? "")?.querySelectorAll("details") ?? [])];

/**
 * A long plan has only a link in place of a change's lines.
 * @param {Event} event
 */
async function fetchChange({ target }) {
  const link = target instanceof HTMLDetailsElement && target.open && target.lastElementChild;
  if (!(link instanceof HTMLAnchorElement)) return;
  const diff = (await fetchPage(link.href).catch(() => null))?.querySelector(".diff");
  if (diff) link.replaceWith(diff);
}

/** @param {MouseEvent} event */
function press(event) {
  const button = event.target instanceof Element && event.target.closest("button");
  if (!button) return;
  const { ask, back, copy, fold, switchTheme, unfold } = button.dataset;
  if (ask && !confirm(ask)) event.preventDefault();
  if (back !== undefined) history.back();
  for (const details of foldsOf(fold)) details.open = false;
  for (const details of foldsOf(unfold)) details.open ||= details.querySelector(".diff") !== null;
  if (copy) {
    navigator.clipboard.writeText(JSON.parse(copy)).then(() => button.replaceChildren("Copied"));
  }
  if (switchTheme !== undefined) {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
    localStorage.setItem(THEME, root.dataset.theme);
  }
}

/** @param {KeyboardEvent} event */
function closeDialogs({ key }) {
  for (const dialog of key === "Escape" ? document.querySelectorAll(".confirm[open]") : []) {
    dialog.removeAttribute("open");
    dialog.querySelector("summary")?.focus();
  }
}

/** @param {Event} event */
function narrow({ target }) {
  if (!(target instanceof HTMLInputElement)) return;
  const wanted = target.value.toLowerCase();
  for (const details of foldsOf(target.dataset.find)) {
    details.hidden = !details.firstElementChild?.textContent?.toLowerCase().includes(wanted);
  }
}

/**
 * Leads a link that lacks this session's path to the page under it. Unlike a cookie, local storage
 * is not shared with the host's other ports.
 */
function resume() {
  const here = location.pathname.match(/^\/ui\/s\/\w+/)?.[0];
  const known = localStorage.getItem(SESSION_PATH);
  const page = document.querySelector("[data-resume]")?.getAttribute("data-resume");
  if (here && document.querySelector(".who")) localStorage.setItem(SESSION_PATH, here);
  else if (page && known === here) localStorage.removeItem(SESSION_PATH);
  else if (page && known) location.replace(page.replace("/ui", known));
}

document.addEventListener("click", press);
document.addEventListener("keydown", closeDialogs);
document.addEventListener("input", narrow);
document.addEventListener("toggle", fetchChange, true);
document.addEventListener("DOMContentLoaded", () => {
  const scripted = "[data-scripted], [data-switch-theme], [data-back]";
  const usable = navigator.clipboard ? `${scripted}, [data-copy]` : scripted;
  for (const control of document.querySelectorAll(usable)) control.removeAttribute("hidden");
  resume();
  // A refused form is shown at the form's address, where a reload would send it again.
  const page = document.querySelector("[data-page]")?.getAttribute("data-page");
  if (page) history.replaceState(null, "", page);
  for (const lead of document.querySelectorAll("[data-follow]")) follow(lead);
});

// Before the first paint, so that a page does not flash in the other theme.
const theme = localStorage.getItem(THEME);
if (theme) root.dataset.theme = theme;
