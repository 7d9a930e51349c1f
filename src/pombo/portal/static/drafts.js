// Keeps what is typed in a form when the user goes Back to it, reloads it or changes the language.
// Pages are never cached, so the browser would not. A draft is saved in the tab's history entry.

const forms = [...document.querySelectorAll("main form[method=post]")];
const formKey = (form) => form.getAttribute("action") ?? "";
const isTicked = (field) => ["checkbox", "radio"].includes(field.type);
const fieldKey = (field) => `${field.name} ${isTicked(field) ? field.value : ""}`;
const valueOf = (field) => (isTicked(field) ? "checked" : "value");
const fieldsOf = (form) =>
  form.querySelectorAll(":is(input, select, textarea)[name]:not([name=csrf], [type=password], [data-secret])");

function save(form) {
  const values = {};
  for (const field of fieldsOf(form)) (values[fieldKey(field)] ??= []).push(field[valueOf(field)]);
  // This also makes the entry a GET, so going Back to a refused form does not post it again.
  history.replaceState({ ...history.state, [formKey(form)]: values }, "");
}

function unfold(element) {
  const fold = element.parentElement.closest("details");
  if (!fold) return;
  fold.open = true;
  unfold(fold);
}

function restore(form, values) {
  for (const rows of form.querySelectorAll("[data-rows]")) {
    const count = values[fieldKey(rows.querySelector("input"))].length;
    while (rows.children.length < count) rows.append(rows.lastElementChild.cloneNode(true));
    while (rows.children.length > count) rows.lastElementChild.remove();
  }
  for (const field of fieldsOf(form)) {
    const served = field[valueOf(field)];
    field[valueOf(field)] = values[fieldKey(field)]?.shift() ?? served;
    if (field[valueOf(field)] !== served) unfold(field);
  }
}

for (const form of forms) {
  const draft = history.state?.[formKey(form)];
  if ("posted" in document.body.dataset) {
    if (!formKey(form)) save(form);
  } else if (draft) {
    restore(form, structuredClone(draft));
  }
  form.addEventListener("input", () => save(form));
}

// A link would start a new history entry, which has no draft.
for (const link of document.querySelectorAll("a[data-language]")) {
  link.addEventListener("click", (event) => {
    if (!history.state || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    history.replaceState(history.state, "", link.href);
    location.reload();
  });
}
