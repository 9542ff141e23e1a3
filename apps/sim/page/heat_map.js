// The load of one kind of link: a column for each switch and a row for each of its ports, or for
// several of them in a large fabric. See link_heat.h for the data.

const IDLE_COLOUR = 'var(--rule)';
const HEAT_COLOURS = [0, 1, 2, 3, 4].map(index => `var(--heat-${index})`);

function heatColour(share) {
  const place = clamp(share, 0, 1) * (HEAT_COLOURS.length - 1);
  const index = Math.min(Math.floor(place), HEAT_COLOURS.length - 2);
  const [from, to] = HEAT_COLOURS.slice(index);
  return `color-mix(in srgb, ${from}, ${to} ${Math.round(100 * (place - index))}%)`;
}

// `top` is the load, in percent, that gets the last colour.
function heatLegend(top) {
  const ramp = `linear-gradient(to right, ${HEAT_COLOURS})`;
  return html('div', {class: 'legend'},
    html('span', {class: 'key'}, swatch(IDLE_COLOUR), 'Idle'), '0',
    html('span', {class: 'ramp', style: `background: ${ramp}`}), `${figure(top)}% of the link's rate`);
}

function describeCell({links, idle, mean, load, busiest, peak_queue_bytes: peak}) {
  const lines = [[`${links > 1 ? 'Busiest: ' : ''}${busiest}: `, html('b', {}, `${figure(load)}%`)]];
  if (links > 1) lines.push([`${figure(links)} links, ${figure(idle)} idle, mean ${figure(mean)}%`]);
  return [...lines, [`Deepest queue: ${figure(peak / 1024, 1)} KiB`]];
}

function heatMap(map, top) {
  const [left, above, below] = [52, 24, 34];
  const rowHeight = clamp(Math.floor(128 / map.rows.length), 8, 22);
  const bottom = above + rowHeight * map.rows.length;
  const plot = svg('svg', {class: 'heat', height: bottom + below, role: 'img', 'aria-label': map.name});
  const cellOf = new WeakMap();

  drawings.push(() => {
    const room = Math.max(plot.clientWidth, 200) - left;
    const width = room / map.columns.length;
    const gap = width >= 8 ? 1 : 0;
    const cells = map.cells.flatMap((cell, index) => {
      if (!cell) return [];
      const [column, row] = [index % map.columns.length, Math.floor(index / map.columns.length)];
      const node = svg('rect', {
        class: 'cell', x: left + column * width, y: above + row * rowHeight,
        width: width - gap, height: rowHeight - gap, 'shape-rendering': 'crispEdges',
        fill: cell.idle === cell.links ? IDLE_COLOUR : heatColour(cell.load / top),
      });
      cellOf.set(node, cell);
      return node;
    });
    // Names are spaced by a power of two, which tends to fall on the first switch of a plane.
    const every = (needed, size) => 2 ** Math.max(0, Math.ceil(Math.log2(needed / size)));
    const nameWidth = 6.5 * greatest(map.columns.map(name => name.length)) + 6;
    const columns = map.columns.flatMap((name, index) =>
      index % every(nameWidth, width) === 0 && index * width + nameWidth <= room ?
        [label(name, left + index * width, bottom + 13, 'start')] : []);
    const rows = map.rows.flatMap((port, index) => index % every(14, rowHeight) === 0 ?
      [label(port, left - 5, above + (index + 0.5) * rowHeight + 4, 'end')] : []);
    const about = `${figure(map.links)} links, mean ${figure(map.mean, 1)}%, ` +
                  `busiest ${figure(map.load, 1)}%`;
    plot.replaceChildren(...cells, ...columns, ...rows,
      label(map.name, left, above - 6, 'start', {class: 'title', 'font-weight': 600}),
      label(about, left + room, above - 6, 'end'),
      label('Switch', left + room / 2, bottom + 28, 'middle', {class: 'title'}),
      upright('Port', 11, (above + bottom) / 2));
  });

  plot.addEventListener('pointermove', event => {
    const cell = cellOf.get(event.target);
    if (cell) showTooltip(event, describeCell(cell)); else hideTooltip();
  });
  plot.addEventListener('pointerleave', hideTooltip);
  return plot;
}
