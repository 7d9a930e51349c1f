// Every page works without this script. It adds local times, live updates, copying and extra form rows.

const POLL_MS = 3000;
const TIMEOUT_MS = 10_000;
const COPIED_MS = 1500;
const MINUTE_MS = 60_000;

const locale = document.documentElement.lang;
const clock = { hour: "numeric", minute: "2-digit" };
// In Portuguese a date with its month in words is too long for a phone's row, and numbers are usual.
const date = { day: "numeric", month: locale === "en" ? "short" : "numeric", year: "numeric" };
const formats = {
  hour: new Intl.DateTimeFormat(locale, clock),
  full: new Intl.DateTimeFormat(locale, { ...date, ...clock, second: "2-digit" }),
  exact: new Intl.DateTimeFormat(locale, { dateStyle: "full", timeStyle: "long" }),
};

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    time.textContent = formats[time.dataset.style].format(moment);
    time.title = formats.exact.format(moment);
  }
  for (const title of root.querySelectorAll("title[data-at]")) {
    title.prepend(`${formats.hour.format(new Date(title.dataset.at))} · `);
  }
  return root;
}

// The server writes and reads date fields in UTC, so they are converted in both directions.
function localiseField(input) {
  if (input.value) {
    const moment = new Date(`${input.value}Z`);
    input.value = new Date(moment - moment.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);
  }
  input.form.addEventListener("formdata", ({ formData }) => {
    if (input.value) formData.set(input.name, new Date(input.value).toISOString());
  });
}

async function load(url, options) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page: localise(page) };
}

// Each live region's version when the server last sent it. Comparing with that, and not with the
// page, leaves alone what the user has opened or revealed in a region that has not changed.
const shown = new Map();
const versionOf = (region) => region.dataset.version ?? region.outerHTML;
const liveRegions = () => document.querySelectorAll("[data-live]");
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

function replaceKeepingFocus(region, fresh) {
  const focused = region.contains(document.activeElement) && document.activeElement;
  region.replaceWith(fresh);
  if (!focused) return;
  const twins = [...fresh.querySelectorAll(FOCUSABLE)];
  twins.find((twin) => twin.isEqualNode(focused))?.focus({ preventScroll: true });
}

// Returns whether a change was held back, so as not to take away text that is being copied.
async function refresh() {
  const { response, page } = await load(location.href);
  if (response.redirected || [401, 404].includes(response.status)) location.reload();
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  let held = false;
  for (const region of liveRegions()) {
    const fresh = page.getElementById(region.id);
    if (!fresh || versionOf(fresh) === shown.get(region.id) || region.querySelector(".busy")) continue;
    // An outdated secret goes even if it is selected.
    if (!region.dataset.version && !getSelection().isCollapsed && getSelection().containsNode(region, true)) {
      held = true;
    } else {
      shown.set(region.id, versionOf(fresh));
      replaceKeepingFocus(region, fresh);
    }
  }
  return held;
}

async function follow() {
  let wake;
  document.addEventListener("visibilitychange", () => wake?.());
  // A passive region, which every page has, is updated only along with others.
  while (document.querySelector("[data-live]:not([data-live=passive])")) {
    await new Promise((resolve) => setTimeout((wake = resolve), POLL_MS));
    if (document.hidden) continue;
    let [stopped, held] = [false, false];
    if (document.getElementById("live")?.checked !== false) {
      await refresh().then((result) => (held = result), () => (stopped = true));
    }
    document.getElementById("live-stopped").hidden = !stopped;
    document.getElementById("live-held").hidden = !held;
  }
}

async function swap(form) {
  try {
    const { page } = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    const fresh = page.getElementById(form.dataset.swap);
    document.getElementById(fresh.id).replaceWith(fresh);
    shown.set(fresh.id, versionOf(fresh));
    fresh.querySelector("button").focus();
  } catch {
    form.submit(); // The whole page will say what is wrong.
  }
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  try {
    // A body comes as a JSON string, because HTML would change its line breaks.
    await navigator.clipboard.writeText(source.value ? JSON.parse(source.value) : source.textContent);
  } catch {
    // A frame, or plain HTTP, may have no clipboard. Selected, the text can be copied by hand.
    return getSelection().selectAllChildren(source.value ? source.previousElementSibling : source);
  }
  const label = (button.dataset.label ??= button.textContent);
  button.textContent = button.dataset.done;
  setTimeout(() => (button.textContent = label), COPIED_MS);
}

function emptied(row) {
  for (const input of row.querySelectorAll("input")) {
    input.value = "";
    input.ariaInvalid = null;
  }
  row.querySelector(".fault")?.remove();
  return row;
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-add]")) {
    const rows = document.getElementById(target.dataset.add);
    rows.appendChild(emptied(rows.lastElementChild.cloneNode(true))).firstElementChild.focus();
  }
  if (target.matches("[data-drop]")) {
    const row = emptied(target.parentElement);
    const neighbour = row.nextElementSibling ?? row.previousElementSibling;
    if (neighbour) row.remove();
    const field = (neighbour ?? row).firstElementChild;
    field.focus();
    field.dispatchEvent(new Event("input", { bubbles: true })); // So that the draft is saved.
  }
  // A mask is selected whole, so that typing replaces it.
  if (target.matches("input") && target.value === "***") target.select();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || form.target) return;
  if (form.querySelector(".busy")) return event.preventDefault(); // A double click acts once.
  event.submitter?.classList.add("busy");
  if (form.dataset.swap) {
    event.preventDefault();
    swap(form);
  }
});

addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll(".busy")) button.classList.remove("busy");
});

localise(document);
document.querySelectorAll("input[type=datetime-local]").forEach(localiseField);
for (const region of liveRegions()) shown.set(region.id, versionOf(region));
follow();

// A sign-in link works once, so it is not used while the browser is only prerendering its page.
const signIn = () => document.querySelector("[data-submit] button")?.click();
if (document.prerendering) document.addEventListener("prerenderingchange", signIn);
else signIn();
