// Splits what is typed, as far as a page can follow text/tokenizers.py and vectors/queries.py.
const WORD = /[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}_]|[\u200c\u200d]+(?=[\p{L}\p{M}]))*/gu;
const INVISIBLE = /[\u00ad\u200e\u200f\u2060\ufe00-\ufe0f\ufeff]/g;
const UNSPACED = /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Mymr}]/u;
// Editions of the tokenizer differ on these.
const UNCERTAIN = /[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}\u20e3\u0640\u07fa\u180aİ]/u;
const MARKUP = /<[a-z/!?]|&#?\w+;/i;

// Returns null if the page cannot know the tokens.
function tokensOf(text, tokenizer) {
  if (!tokenizer || (tokenizer.removes_markup && MARKUP.test(text))) return null;
  const cased = each => (tokenizer.lowercase ? each.toLowerCase() : each).normalize("NFC");
  if (tokenizer.kind === "cells") return [cased(text)];
  if (tokenizer.kind === "whitespace") return cased(text).split(/[ \t]+/);
  if (tokenizer.kind !== "words" || UNSPACED.test(text) || UNCERTAIN.test(text)) return null;
  const letters = (text.replace(INVISIBLE, "").match(WORD) ?? []).join(" ").normalize("NFKC");
  return (cased(letters).match(WORD) ?? []).map(word => word.replace(/_+$/, ""));
}

// In a script without spaces, the longest known start is taken each time.
function knownParts(text, isKnown) {
  const parts = [];
  for (const word of text.match(WORD) ?? []) {
    const letters = [...word].slice(0, 100);
    if (!UNSPACED.test(word)) parts.push(word);
    else for (let start = 0, end; start < letters.length; start = end) {
      for (end = letters.length; end > start + 1 && !isKnown(letters.slice(start, end).join("")); end--);
      parts.push(letters.slice(start, end).join(""));
    }
  }
  return parts.filter(isKnown);
}

function isSum(text) {
  let terms = text.replace(/^[-+−]\s*/, "").split(/\s+[-+−]\s*/);
  if (terms.length === 1 && text.replace(/^\++|\++$/g, "").includes("+")) terms = terms[0].split(/[-+−]\s*/);
  return terms.length > 1 && terms.every(Boolean);
}
