// Filters and searches the cases of a report.
const cases = [...document.querySelectorAll("article")];
const buttons = [...document.querySelectorAll("[data-filter]")];
const [search, variant, more, shown] =
  ["search", "variant", "more", "shown"].map(id => document.getElementById(id));
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase()
  .replace(/[\u2018\u2019\u02bc]/g, "'").replace(/[\u201c\u201d]/g, '"').replace(/\s+/g, " ").trim();
const links = [...document.querySelectorAll("[data-cases]")];
const titleOf = item => item.name ??= plain(item.querySelector(".text").textContent);
// The cases' own text is searched first, and only if that finds nothing, their labels too.
const textOf = item =>
  item.words ??= plain([...item.querySelectorAll(".text")].map(part => part.textContent).join("\n"));
const allOf = item => item.all ??= plain(item.innerHTML.replace(/<[^>]*>/g, " ")) + textOf(item);
const isUnder = (item, filter) => filter === "all" ||
  (item.dataset[filter]?.split(" ").some(whose => !variant.value || whose === variant.value) ?? false);
let filter = "all", pages = 1, followed = null;  // The link whose cases are shown.

function unfoldAt(item, words) {
  for (const opener of item.querySelectorAll(".unfold")) {
    const folded = plain(opener.nextSibling.textContent);
    if (words.some(word => folded.includes(word))) opener.remove();
  }
}

// The address has a search, or after a slash the number of a link.
function readAddress() {
  followed = links.find(link => link.hash === location.hash);
  try { search.value = followed?.textContent ?? decodeURIComponent(location.hash.slice(1)); }
  catch { search.value = ""; }
}

// A link leads to its cases, whatever the filter was. The keyboard goes with it, and comes back.
function follow() {
  const cameFrom = followed;
  readAddress();
  [filter, variant.value, pages] = ["all", "", 1];
  show();
  (followed ? search : cameFrom)?.focus();
}

function show() {
  const asked = plain(search.value), limit = pages * more.dataset.page;
  // A report shortens a long text with three dots, and writes a case as [name].
  const loose = asked.replace(/\.{3}| \| /g, " ");
  const words = [...loose.matchAll(/"([^"]+)"?|[^\s"]+/g)].map(([word, phrase]) => phrase ?? word);
  // The whole name of a case or of a table's row means just its cases.
  const names = [asked, /^\[(.+?)\]/.exec(asked)?.[1]];
  const rows = followed ? [followed] : links.filter(link => plain(link.textContent) === asked);
  const counted = new Set(rows.flatMap(link => link.dataset.cases.split(" ")));
  const tagged = cases.filter(item =>
    counted.has(item.dataset.position) || (!followed && names.includes(titleOf(item))));
  const having = text => cases.filter(item => words.every(word => text(item).includes(word)));
  let found = tagged.length ? tagged : having(textOf);
  if (!found.length) found = having(allOf);
  const matches = found.filter(item => isUnder(item, filter));
  const visible = new Set(matches.slice(0, limit));
  for (const item of cases) item.hidden = !visible.has(item);
  if (!tagged.length) for (const item of visible) unfoldAt(item, words);
  for (const button of buttons) {
    const name = button.dataset.filter;
    button.textContent = `${name} (${found.filter(item => isUnder(item, name)).length})`;
    button.ariaPressed = name === filter;
  }
  const hidden = words.length && found.length - matches.length;
  shown.textContent = `Showing ${visible.size} of ${matches.length}` +
    (tagged.length ? ". That is the name of a case or of a row above; put it in quotes to search the text" : "") +
    (hidden ? `. The filter hides ${hidden} more that match; choose "all" to see them.` : "");
  more.hidden = matches.length <= limit;
  return matches;
}

if (more) {
  const restart = () => { pages = 1; show(); };
  for (const button of buttons) button.onclick = () => { filter = button.dataset.filter; restart(); };
  links.forEach((link, number) => link.href = `#/${number}`);
  // The search is kept in the address, so that links and Back agree with the box.
  search.oninput = () => {
    followed = null;
    restart();
    try { history.replaceState(null, "", `#${encodeURIComponent(search.value)}`); } catch { /* Framed. */ }
  };
  onpageshow = () => { readAddress(); restart(); };
  onhashchange = follow;
  // A variant narrows a filter, so choosing one starts from the cases that it broke.
  variant.onchange = () => { if (filter === "all" && variant.value) filter = "broken"; restart(); };
  more.onclick = () => { const next = pages++ * more.dataset.page; show()[next]?.focus(); };
  document.onclick = ({ target }) => {
    if (target.hash && target.hash === location.hash) setTimeout(follow);
    if (!target.matches(".unfold")) return;
    target.closest("article").focus({ preventScroll: true });
    target.remove();
  };
  show();
}
