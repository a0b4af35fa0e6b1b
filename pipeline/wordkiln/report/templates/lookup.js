// The search box. Words reach the page only as text nodes, and a command only in quotes.
const data = JSON.parse(document.getElementById("data").textContent);
const { words, names, near, unit } = data;
const rows = new Map(words.map((word, row) => [word, row]));
const isCased = words.some(word => word !== word.toLowerCase());
const box = document.getElementById("word"), found = document.getElementById("found");
const MOST_SUGGESTIONS = 8;

const count = number => number.toLocaleString("en");

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function chip(row, note) {
  const made = element(row < near.length ? "button" : "span", element("bdi", names[row] ?? words[row]));
  made.className = "word";
  made.dataset.word = words[row];
  if (names[row]) made.title = words[row];
  if (note) made.append(" ", element("small", note));
  return made;
}

function command(query) {
  const quoted = /^[\w.]+$/.test(query) ? query : `'${query.replaceAll("'", "'\\''")}'`;
  return element("code", `${data.command} ${query.startsWith("-") ? "-- " : ""}${quoted}`);
}

function rowOf(typed) {
  const text = typed.trim().normalize("NFC");
  const spellings = [typed, text, ...(isCased ? [] : [text.toLowerCase(), text.normalize("NFKC").toLowerCase()])];
  const phrases = spellings.map(each => each.replace(/\s+/g, "_"));
  return rows.get([...spellings, ...phrases].find(each => rows.has(each)));
}

function neighbours(row) {
  const title = names[row] ? [element("p", element("b", element("bdi", names[row])))] : [];
  return [...title, ...near[row].map((other, place) => chip(other, data.cosines[row][place].toFixed(2)))];
}

function rare(row) {
  const rank = data.is_by_frequency ? `, but rare: it is number ${count(row + 1)} by frequency` : "";
  const limit = `This page has neighbours only for the first ${count(near.length)}`;
  return [element("bdi", names[row] ?? words[row]), ` is in the vocabulary${rank}. ${limit}. To list them, run:`, command(words[row])];
}

// An id of a rare item is shown, because its name cannot be clicked.
function suggestions(text) {
  const plain = text.toLowerCase(), matches = [];
  for (let row = 0; row < words.length && matches.length < MOST_SUGGESTIONS; row++) {
    if (words[row].toLowerCase() === plain || names[row]?.toLowerCase().includes(plain)) matches.push(chip(row, names[row] && words[row]));
  }
  return matches;
}

function unknown(text) {
  const matches = suggestions(text);
  if (matches.length) return [element("p", names.length ? "These match:" : "It is in the vocabulary only in another case:"), ...matches];
  if (/\s[-+−]\s*\S|\S\+\S/.test(text)) return [`This page cannot add or subtract ${unit}s. To list the neighbours of this sum, run:`, command(text)];
  if (words.length < data.size) return [`It is not among the first ${count(words.length)} ${unit}s, which are all that this page knows. To search the others, run:`, command(text)];
  const reason = "It did not occur in the training data, or occurred too rarely.";
  return [element("bdi", text), ` is not in the vocabulary. ${reason} To look for the closest match, run:`, command(text)];
}

function show() {
  const text = box.value.trim(), row = rowOf(box.value);
  if (row !== undefined) found.replaceChildren(...(row < near.length ? neighbours(row) : rare(row)));
  else found.replaceChildren(...(text ? unknown(text) : []));
}

box.addEventListener("input", show);
document.addEventListener("click", event => {
  const button = event.target.closest("button.word");
  if (!button) return;
  box.value = button.dataset.word;
  show();
  found.scrollIntoView({ block: "nearest" });
  box.scrollIntoView({ block: "nearest" });
});
box.value = ["war", "music"].find(each => rows.get(each) < near.length) ?? words[data.samples[0] ?? 0];
show();
