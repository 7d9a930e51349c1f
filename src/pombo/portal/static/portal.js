// Every page works without this script. It adds local times, live updates, copying and extra form rows.

const POLL_MS = 3000;
const COPIED_MS = 1500;
const MINUTE_MS = 60_000;

const locale = document.documentElement.lang;
const clock = { hour: "numeric", minute: "2-digit" };
const formats = {
  hour: new Intl.DateTimeFormat(locale, clock),
  full: new Intl.DateTimeFormat(locale, { day: "numeric", month: "short", ...clock, second: "2-digit" }),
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
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(10 * POLL_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page: localise(page) };
}

async function refresh() {
  const { response, page } = await load(location.href);
  if (response.redirected || [401, 404].includes(response.status)) return location.reload();
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    // What someone is using or has selected is left alone.
    const selected = !getSelection().isCollapsed && getSelection().containsNode(region, true);
    const inUse = selected || region.contains(document.activeElement) || region.querySelector(".busy");
    if (fresh && !inUse && !fresh.isEqualNode(region)) region.replaceWith(fresh);
  }
}

async function follow() {
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden || document.getElementById("live")?.checked === false) continue;
    await refresh().catch(() => {}); // The next poll tries again.
  }
}

async function swap(form) {
  try {
    const { page } = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    const fresh = page.getElementById(form.dataset.swap);
    document.getElementById(fresh.id).replaceWith(fresh);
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

document.addEventListener("click", ({ target }) => {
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
follow();

// A sign-in link works once, so it is not used while the browser is only prerendering its page.
const signIn = () => document.querySelector("[data-submit] button")?.click();
if (document.prerendering) document.addEventListener("prerenderingchange", signIn);
else signIn();
