// Filters and searches the cases of a report.
const cases = [...document.querySelectorAll("article")];
const buttons = [...document.querySelectorAll("[data-filter]")];
const [search, variant, more, shown] =
  ["search", "variant", "more", "shown"].map(id => document.getElementById(id));
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase()
  .replace(/[\u2018\u2019\u02bc]/g, "'").replace(/[\u201c\u201d]/g, '"').replace(/\s+/g, " ").trim();
const tagsOf = item => item.tags ??= JSON.parse(item.dataset.tags).map(plain);
// Only the cases' and replies' own text is searched, and none of the page's labels.
const textOf = item =>
  item.words ??= plain([...item.querySelectorAll(".text")].map(part => part.textContent).join("\n"));
const isUnder = (item, filter) => filter === "all" ||
  (item.dataset[filter]?.split(" ").some(whose => !variant.value || whose === variant.value) ?? false);
let filter = "all", pages = 1;

function show() {
  const asked = plain(search.value), limit = pages * more.dataset.page;
  const words = [...asked.matchAll(/"([^"]+)"?|[^\s"]+/g)].map(([word, phrase]) => phrase ?? word);
  // The whole name of a case, a label, a group or a check means just its cases.
  const tagged = asked ? cases.filter(item => tagsOf(item).includes(asked)) : [];
  const found = tagged.length ? tagged :
    cases.filter(item => words.every(word => textOf(item).includes(word)));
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
    (tagged.length ? ". That is a case, label, group or check; in quotes it searches the text" : "") +
    (hidden ? `. The filter hides ${hidden} more that match; choose "all" to see them.` : "");
  more.hidden = matches.length <= limit;
  return matches;
}

if (more) {
  const restart = () => { pages = 1; show(); };
  for (const button of buttons) button.onclick = () => { filter = button.dataset.filter; restart(); };
  for (const cell of document.querySelectorAll(".leads td:first-child")) {
    const link = document.createElement("a");
    link.href = `#${encodeURIComponent(link.textContent = cell.textContent)}`;
    cell.replaceChildren(link);
  }
  // The search is kept in the address, so that links and Back agree with the box.
  search.oninput = () => {
    restart();
    try { history.replaceState(null, "", `#${encodeURIComponent(search.value)}`); } catch { /* Framed. */ }
  };
  onpageshow = onhashchange = event => {
    try { search.value = decodeURIComponent(location.hash.slice(1)); } catch { search.value = ""; }
    if (event.type === "hashchange") [filter, variant.value] = ["all", ""];
    restart();
    if (event.type === "hashchange" && search.value) search.scrollIntoView();
  };
  // A variant narrows a filter, so choosing one starts from the cases that it broke.
  variant.onchange = () => { if (filter === "all" && variant.value) filter = "broken"; restart(); };
  more.onclick = () => { const next = pages++ * more.dataset.page; show()[next]?.focus(); };
  document.onclick = ({ target }) => {
    if (target.hash && target.hash === location.hash) search.scrollIntoView();
    if (!target.matches(".unfold")) return;
    target.closest("article").focus({ preventScroll: true });
    target.remove();
  };
  show();
}
