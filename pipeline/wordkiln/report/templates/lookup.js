// The search box. Words reach the page only as text nodes, and a command only in quotes.
const data = JSON.parse(document.getElementById("data").textContent);
const { words, names, near, unit, tokenizer } = data;
const rows = new Map(words.map((word, row) => [word, row]));
const isCased = words.some(word => word !== word.toLowerCase());
const box = document.getElementById("word"), found = document.getElementById("found");
const stopWords = new Set(tokenizer?.stop_words), hasNames = Object.keys(names).length > 0;
const MOST_SUGGESTIONS = 8;

const count = number => number.toLocaleString("en");

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function chip(row, note) {
  const made = element("button", element("bdi", names[row] ?? words[row]));
  made.className = "word";
  made.dataset.word = words[row];
  if (names[row]) made.title = words[row];
  if (note) made.append(" ", element("small", note));
  return made;
}

function command(query) {
  const quoted = /^[\w.]+$/.test(query) ? query : `'${query.replaceAll("'", "'\\''")}'`;
  const line = `${data.command} ${query.startsWith("-") ? "-- " : ""}${quoted}`;
  const made = element("code", ...line.split(/(?<=[/_])/).flatMap(piece => [piece, element("wbr")]));
  made.className = "command";
  return made;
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

const answer = row => row < near.length ? neighbours(row) : rare(row);

function suggestions(text) {
  const plain = text.toLowerCase(), matches = [];
  for (let row = 0; row < words.length && matches.length < MOST_SUGGESTIONS; row++) {
    if (words[row].toLowerCase() === plain || names[row]?.toLowerCase().includes(plain)) matches.push(row);
  }
  return matches;
}

function part(token) {
  if (rows.has(token)) return chip(rows.get(token));
  const note = stopWords.has(token) ? "stop word" : words.length < data.size ? "not in this page" : "not in the vocabulary";
  const made = element("span", element("bdi", token), " ", element("small", note));
  made.className = "word";
  return made;
}

// The page knows that this is one token, and that the vocabulary lacks it.
function missing(text) {
  const reason = `The vocabulary has the most frequent ${unit}s of the training data, and this was not among them.`;
  const offer = tokenizer.has_ngrams ? "The model can make a vector from its letters. For the neighbours of that" : "To look for the closest match";
  return [element("bdi", text), ` is not in the vocabulary. ${reason} ${offer}, run:`, command(text)];
}

function unsplit(text) {
  const parts = knownParts(text, each => rowOf(each) !== undefined).map(each => chip(rowOf(each)));
  let reason = "This page cannot tell how the tokenizer would split it.";
  if (tokenizer?.kind === "wordpiece") reason = "The tokenizer splits such text into pieces, and takes the mean of those that it knows, if any.";
  else if (tokenizer?.kind === "words" && UNSPACED.test(text)) reason = "Text without spaces is split by a dictionary, which this page lacks.";
  const listed = parts.length ? [element("p", "The vocabulary has these parts of it:"), ...parts] : [];
  return [element("bdi", text), ` is not in the vocabulary. ${reason}`, ...listed, element("p", "To look it up, run:"), command(text)];
}

// Only the run knows which of these it joined in a given text.
function phrasesIn(tokens) {
  const kept = tokens.filter(token => !stopWords.has(token)).slice(0, 20);
  const runs = kept.flatMap((_, start) => kept.slice(start + 1).map((_, more) => kept.slice(start, start + more + 2).join("_")));
  const chips = runs.filter(run => tokenizer.has_phrases && rows.has(run)).map(part);
  return chips.length ? [element("p", "These phrases are in it:"), ...chips] : [];
}

function unknown(text) {
  const tokens = tokensOf(text, tokenizer);
  if (stopWords.has(tokenizer?.lowercase ? text.toLowerCase() : text)) return [element("bdi", text), " is a stop word, so the run left it out."];
  const matches = suggestions(text), chips = matches.map(row => chip(row, names[row] && words[row]));
  if (matches.length && hasNames) return [element("p", "These match:"), ...chips];
  if (matches.length) return [element("p", "It is in the vocabulary only in another case: ", ...chips), ...answer(matches[0])];
  if (isSum(text)) return [`This page cannot add or subtract ${unit}s. To list the neighbours of this sum, run:`, command(text)];
  if (tokens?.length === 0) return ["The tokenizer drops signs, so nothing is left of this."];
  const isWhole = tokens?.length === 1 && tokens[0].toLowerCase() === text.toLowerCase().normalize("NFC");
  if (tokens && !isWhole) return [element("p", tokens.length > 1 ? "The tokenizer splits this into:" : "The tokenizer reads this as:"), ...tokens.map(part), ...phrasesIn(tokens)];
  if (words.length < data.size) return [`It is not among the first ${count(words.length)} ${unit}s, which are all that this page knows. To search the others, run:`, command(text)];
  return tokens ? missing(text) : unsplit(text);
}

// What an input method has not yet turned into a word gets no message.
function show(event) {
  const text = box.value.trim(), row = rowOf(box.value);
  if (row !== undefined) found.replaceChildren(...answer(row));
  else found.replaceChildren(...(text && !event?.isComposing ? unknown(text) : []));
}

box.addEventListener("input", show);
box.addEventListener("compositionend", show);
document.addEventListener("click", event => {
  const button = event.target.closest("button.word");
  if (!button) return;
  box.value = button.dataset.word;
  show();
  found.focus();  // the button may be gone, and the box would open a phone's keyboard
  box.scrollIntoView({ block: "nearest" });
});
box.value = ["war", "music"].find(each => rows.get(each) < near.length) ?? words[data.samples[0] ?? 0];
show();
