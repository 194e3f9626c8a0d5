// Filters and searches the cases of a report.
const cases = [...document.querySelectorAll("article")];
const buttons = [...document.querySelectorAll("[data-filter]")];
const [search, variant, more, shown] =
  ["search", "variant", "more", "shown"].map(id => document.getElementById(id));
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
// Only the cases' and replies' own text is searched, and none of the page's labels.
const textOf = item =>
  item.words ??= plain([...item.querySelectorAll(".text")].map(part => part.textContent).join("\n"));
const isUnder = (item, filter) => filter === "all" ||
  (item.dataset[filter]?.split(" ").some(whose => !variant.value || whose === variant.value) ?? false);
let filter = "all", pages = 1;

function show() {
  const words = plain(search.value).split(/\s+/).filter(Boolean), limit = pages * more.dataset.page;
  const found = cases.filter(item => words.every(word => textOf(item).includes(word)));
  const matches = found.filter(item => isUnder(item, filter));
  const visible = new Set(matches.slice(0, limit));
  for (const item of cases) item.hidden = !visible.has(item);
  for (const button of buttons) {
    const name = button.dataset.filter;
    button.textContent = `${name} (${found.filter(item => isUnder(item, name)).length})`;
    button.ariaPressed = name === filter;
  }
  const hidden = words.length && found.length - matches.length;
  shown.textContent = `Showing ${visible.size} of ${matches.length}` +
    (hidden ? `. The filter hides ${hidden} more that match; choose "all" to see them.` : "");
  more.hidden = matches.length <= limit;
  return matches;
}

if (more) {
  const restart = () => { pages = 1; show(); };
  for (const button of buttons) button.onclick = () => { filter = button.dataset.filter; restart(); };
  search.oninput = restart;
  // A variant narrows a filter, so choosing one starts from the cases that it broke.
  variant.onchange = () => { if (filter === "all" && variant.value) filter = "broken"; restart(); };
  more.onclick = () => { const next = pages++ * more.dataset.page; show()[next]?.focus(); };
  document.onclick = ({ target }) => {
    if (!target.matches(".unfold")) return;
    target.closest("article").focus({ preventScroll: true });
    target.remove();
  };
  show();
}
