// What all charts are made of. Text enters the page only as text nodes, never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const label = (text, x, y, anchor, attributes = {}) =>
  svg('text', {x, y, 'text-anchor': anchor, ...attributes}, text);

const upright = (text, x, y) =>
  label(text, 0, 0, 'middle', {class: 'title', transform: `translate(${x} ${y}) rotate(-90)`});

const swatch = colour => html('span', {class: 'swatch', style: `background: ${colour}`});

function button(attributes, onClick, ...children) {
  const node = html('button', {type: 'button', ...attributes}, ...children);
  node.addEventListener('click', onClick);
  return node;
}

const figure = (value, decimals = 2) =>
  value.toLocaleString('en', {maximumFractionDigits: decimals});

const greatest = values => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = values => values.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Each line is a list of texts and nodes.
function showTooltip(event, lines) {
  const tooltip = document.getElementById('tooltip');
  tooltip.replaceChildren(...lines.map(line => html('div', {}, ...line)));
  tooltip.hidden = false;
  tooltip.style.left = '0';
  const beside = (at, size, room) => Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size);
  tooltip.style.left = `${beside(event.clientX, tooltip.offsetWidth, innerWidth - 20)}px`;
  tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
}

function hideTooltip() {
  document.getElementById('tooltip').hidden = true;
}

// Charts are drawn in pixels, so that their text has one size at every width.
const drawings = [];
const drawAll = () => drawings.forEach(draw => draw());
addEventListener('resize', drawAll);
