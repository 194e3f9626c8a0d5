// Shows one pair at a time, keeps the choices in this browser, and hands them over as CSV.
const pairs = [...document.querySelectorAll("article")];
const [progress, count, made, undo, download, done] =
  ["progress", "count", "made", "undo", "download", "done"].map(id => document.getElementById(id));
const buttons = [...document.querySelectorAll("[data-choice]")];
const shelf = `prompt-ab ${progress.dataset.sample}`;
const DOUBLE_TAP = 400;  // Milliseconds. Nobody reads a pair so fast.
let choices = {}, current, mine = [], lastAct = -Infinity, stored = true;
const rated = () => pairs.filter(pair => pair.dataset.item in choices);

// Another tab may have added to the shelf, so each change starts from what is there.
function change(edit = () => {}) {
  try { if (stored) choices = JSON.parse(localStorage.getItem(shelf)) ?? choices; } catch { /* Off. */ }
  edit();
  try { localStorage.setItem(shelf, JSON.stringify(choices)); } catch { stored = false; }
  show();
}

function show() {
  const before = current, number = rated().length;
  current = pairs.find(pair => !(pair.dataset.item in choices));
  for (const pair of pairs) pair.hidden = pair !== current;
  for (const button of buttons) button.disabled = !current;
  undo.disabled = download.disabled = !number;
  progress.value = number;
  count.textContent = `${number} of ${pairs.length} rated` +
    (stored ? "" : ". This browser keeps nothing: download before you close the page.");
  done.hidden = Boolean(current);
  if (current !== before) scrollTo(0, 0);
  if (!current) download.focus();
}

// One act is one rating: a second tap or key is passed over, and a tapped button keeps no focus.
const once = act => event => {
  if (event.detail) event.currentTarget.blur();
  if (event.timeStamp - lastAct < DOUBLE_TAP) return;
  lastAct = event.timeStamp;
  act();
};

for (const button of buttons) {
  button.onclick = once(() => {
    const pair = current;
    mine.push(pair);
    made.textContent = `Pair ${pairs.indexOf(pair) + 1}: ${button.textContent}.`;
    change(() => { choices[pair.dataset.item] = button.dataset.choice; });
  });
}
undo.onclick = once(() => {
  const pair = mine.pop() ?? rated().at(-1);
  made.textContent = `Pair ${pairs.indexOf(pair) + 1}: undone.`;
  change(() => { delete choices[pair.dataset.item]; });
});
download.onclick = once(() => {
  change();
  const rows = rated().map(pair => `${pair.dataset.item},${choices[pair.dataset.item]}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["item,choice\n", ...rows], { type: "text/csv" }));
  link.download = "ratings.csv";
  link.click();
});
document.onkeydown = event => {
  const key = event.key.toLowerCase();
  if (event.repeat && key === "enter") event.preventDefault();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  (key === "u" ? undo : buttons.find(button => button.dataset.choice === key))?.click();
};
onstorage = event => {
  if (event.key !== shelf) return;
  choices = JSON.parse(localStorage.getItem(shelf)) ?? choices;
  show();
};
change();
