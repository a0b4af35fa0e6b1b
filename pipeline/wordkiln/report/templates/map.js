// Puts each label of the map at the nearest free place. Only the browser knows how wide a label is.
const map = document.getElementById("map");
const STEP = 4, GAP = 2, LEADER_FROM = 12;

const overlap = (a, b) => a.left < b.right + GAP && b.left < a.right + GAP && a.top < b.bottom && b.top < a.bottom;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

function freePlace(x, y, size, taken) {
  let best = null;
  for (let top = 0; top + size.height <= map.clientHeight; top += STEP) {
    for (let left = 0; left + size.width <= map.clientWidth; left += STEP) {
      const right = left + size.width, bottom = top + size.height;
      const end = [clamp(x, left, right), clamp(y, top, bottom)], distance = Math.hypot(end[0] - x, end[1] - y);
      const cost = distance + Math.abs((top + bottom) / 2 - y) / 2;  // a label reads best beside its point
      const place = { left, top, right, bottom, end, distance, cost };
      if (!(best?.cost <= cost) && !taken.some(other => overlap(place, other))) best = place;
    }
  }
  return best;
}

function placeLabels() {
  const points = [...map.querySelectorAll("g")].map(group => {
    const [leader, dot, label] = ["line", "circle", "text"].map(tag => group.querySelector(tag));
    return { leader, label, x: dot.cx.baseVal.value, y: dot.cy.baseVal.value };
  });
  const taken = points.map(({ x, y }) => ({ left: x - 4, right: x + 4, top: y - 4, bottom: y + 4 }));
  for (const { leader, label, x, y } of points) {
    label.setAttribute("dx", 0);
    label.setAttribute("dy", 0);
    const size = label.getBBox(), place = freePlace(x, y, size, taken);
    label.style.visibility = place ? "" : "hidden";  // its point still names it on hovering
    const [x2, y2] = place?.distance > LEADER_FROM ? place.end : [x, y];
    for (const [name, value] of Object.entries({ x1: x, y1: y, x2, y2 })) leader.setAttribute(name, value);
    if (!place) continue;
    taken.push(place);
    label.setAttribute("dx", place.left - size.x);
    label.setAttribute("dy", place.top - size.y);
  }
}

placeLabels();
new ResizeObserver(placeLabels).observe(map.parentElement);
