"use strict";

const form = document.querySelector(".filters");
const findings = [...document.querySelectorAll(".finding")].map((element) => ({
  element,
  facets: JSON.parse(element.dataset.facets),
  words: [...element.querySelectorAll("summary, blockquote, pre")]
    .map((part) => part.textContent)
    .join(" ")
    .toLowerCase(),
}));

// The filters live in the address, so that a filtered page can be linked to.
function filter() {
  const chosen = [...new FormData(form)].filter(([, value]) => value);
  const fits = (finding, [facet, value]) =>
    facet === "search"
      ? value.toLowerCase().split(/\s+/).every((word) => finding.words.includes(word))
      : finding.facets[facet].includes(value);
  let shown = 0;
  for (const finding of findings) {
    finding.element.hidden = !chosen.every((choice) => fits(finding, choice));
    shown += !finding.element.hidden;
  }
  document.getElementById(":shown").textContent =
    chosen.length ? `${shown} of ${findings.length}` : findings.length;
  const address = new URL(location.href);
  address.search = new URLSearchParams(chosen);
  try {
    history.replaceState(null, "", address);
  } catch {
    // A sandboxed frame may not change its address. The filter works without.
  }
}

function clearFilters() {
  for (const field of form.querySelectorAll("[name]")) field.value = "";
  filter();
}

function targetOf(hash) {
  try {
    return document.getElementById(decodeURIComponent(hash.slice(1)));
  } catch {
    return null;
  }
}

// A link to a failure opens it, even if a filter hides it or it is folded into another.
function reveal() {
  const target = targetOf(location.hash);
  const finding = target?.closest(".finding");
  if (!finding) return;
  if (finding.hidden) clearFilters();
  finding.open = target.open = true;
  target.scrollIntoView();
  target.querySelector("summary").focus({ preventScroll: true });
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

if (form) {
  form.hidden = false;
  const asked = new URLSearchParams(location.search);
  for (const field of form.querySelectorAll("[name]")) {
    field.value = asked.get(field.name) ?? "";
    if (field.selectedIndex === -1) field.value = "";
  }
  if (location.search) filter();
  form.addEventListener("input", filter);
  form.addEventListener("reset", clearFilters);
  form.addEventListener("submit", (event) => event.preventDefault());
}
for (const button of document.querySelectorAll(".copy")) button.hidden = false;
document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelector(".panel:target .close")?.click();
});
addEventListener("hashchange", reveal);
reveal();
