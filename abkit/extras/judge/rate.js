// Shows one pair at a time, keeps the choices in this browser, and hands them over as CSV.
const pairs = [...document.querySelectorAll("article")];
const [progress, count, undo, download, done] =
  ["progress", "count", "undo", "download", "done"].map(id => document.getElementById(id));
const buttons = [...document.querySelectorAll("[data-choice]")];
const shelf = `prompt-ab ${progress.dataset.sample}`;
let choices = {};
try { choices = JSON.parse(localStorage.getItem(shelf)) ?? {}; } catch { /* Storage is off. */ }
const rated = () => pairs.filter(pair => pair.dataset.item in choices);
const current = () => pairs.find(pair => !(pair.dataset.item in choices));

function show() {
  const pair = current(), number = rated().length;
  for (const other of pairs) other.hidden = other !== pair;
  for (const button of buttons) button.disabled = !pair;
  undo.disabled = download.disabled = !number;
  progress.value = number;
  count.textContent = `${number} of ${pairs.length} rated`;
  done.hidden = Boolean(pair);
  if (!pair) download.focus();
  scrollTo(0, 0);
  try {
    localStorage.setItem(shelf, JSON.stringify(choices));
  } catch {
    count.textContent += ". This browser keeps nothing: download before you close the page.";
  }
}

for (const button of buttons) {
  button.onclick = () => { choices[current().dataset.item] = button.dataset.choice; show(); };
}
undo.onclick = () => { delete choices[rated().at(-1).dataset.item]; show(); };
download.onclick = () => {
  const rows = rated().map(pair => `${pair.dataset.item},${choices[pair.dataset.item]}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["item,choice\n", ...rows], { type: "text/csv" }));
  link.download = "ratings.csv";
  link.click();
};
document.onkeydown = event => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  (key === "u" ? undo : buttons.find(button => button.dataset.choice === key))?.click();
};
show();
