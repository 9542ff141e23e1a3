// Fills each section of the page from the data that json.cc wrote.

const data = JSON.parse(document.getElementById('data').textContent);
const seriesColour = index => index < 8 ? `var(--series-${index})` : `hsl(${index * 137} 55% 52%)`;
const runs = data.runs.map((run, index) => ({
  ...run,
  colour: seriesColour(index),
  range: [0, Math.max(run.result.end_us, 1)],
  faults: run.result.faults.map(({kind, part, at_us: from, for_us: length}) =>
    ({name: `${kind} ${part}`, from, to: from + (length ?? Infinity)})),
}));

const section = id => document.getElementById(id);
const addCards = (id, cards) => section(id).append(html('div', {class: 'cards'}, ...cards));
const remark = (title, text) => html('div', {class: 'card'}, html('h3', {}, title), html('p', {}, text));

// The first `textColumns` are names, and the others figures.
function table(titles, rows, textColumns) {
  const row = (tag, cells) => html('tr', {}, ...cells.map((cell, index) =>
    html(tag, index < textColumns ? {} : {class: 'figure'}, cell)));
  return html('div', {class: 'scrolls'},
    html('table', {}, row('th', titles), ...rows.map(cells => row('td', cells))));
}

// A value for each interval of the run, as steps. The run may end within the last.
const perInterval = (run, values) => values.map((value, index) =>
  [index * run.interval_us, Math.min((index + 1) * run.interval_us, run.range[1]), value]);

function showSummary() {
  // A line may break between words, but not at an option's hyphens.
  section('command').append(...data.command.split(' ').flatMap(word => [html('span', {}, word), ' ']));
  const {heading, titles, rows, text_columns: textColumns, notes} = data.table;
  section('summary').append(html('div', {class: 'card'}, html('pre', {}, heading),
    table(titles, rows, textColumns), ...notes.map(note => html('p', {class: 'trouble'}, note))));
}

function showCompletion() {
  const names = new Set(runs.flatMap(run => run.completion.map(group => group.name)));
  addCards('completion', [...names].map(name => {
    const curves = runs.flatMap(run =>
      run.completion.filter(group => group.name === name).map(({points}) => ({run, points})));
    const times = curves.flatMap(({points}) => points.map(([time]) => time));
    if (!times.length) return remark(name, 'No flow finished.');
    const [first, last] = [least(times), greatest(times)];
    const margin = Math.max((last - first) * 0.04, last * 0.002, 0.01);
    return new StepChart({
      title: name, xTitle: 'Completion time', yTitle: 'Flows finished', unit: '%', top: 100,
      range: [Math.max(first - margin, first * 0.8), last + margin], wide: true,
      series: curves.map(({run, points}) => ({
        name: run.name, colour: run.colour,
        steps: [[0, 0], ...points].map(
          ([time, share], index) => [time, points[index]?.[0] ?? Infinity, share]),
      })),
    }).node;
  }));
}

function showGoodput() {
  const faults = new Map(runs.flatMap(run => run.faults).map(fault => [JSON.stringify(fault), fault]));
  const peak = greatest(runs.flatMap(run => run.goodput_gbps));
  const [unit, gbps] = peak < 1e4 ? ['Gb/s', 1] : ['Tb/s', 1e3];
  addCards('goodput', [new StepChart({
    title: faults.size ? 'Goodput, with faults shaded' : 'Goodput', xTitle: 'Time', yTitle: 'Goodput',
    unit, averaged: true, faults: [...faults.values()],
    range: [0, greatest(runs.map(run => run.range[1]))],
    series: runs.map(run => ({
      name: run.name, colour: run.colour,
      steps: perInterval(run, run.goodput_gbps.map(rate => rate / gbps)),
    })),
  }).node]);
}

function showPaths() {
  addCards('paths', runs.map(run => {
    const total = ({good, congested, bad}) => good + congested + bad;
    if (!run.paths.some(total)) return remark(run.name, 'No sender kept track of paths.');
    const explain = time => {
      const states = run.paths[Math.min(Math.floor(time / run.interval_us), run.paths.length - 1)];
      const planes = states.bad_by_plane.flatMap((count, plane) =>
        count ? [[`Bad in plane ${plane}: ${figure(count)}`]] : []);
      return [[`${figure(total(states))} EVs surveyed`], ...planes];
    };
    return new StepChart({
      title: run.name, xTitle: 'Time', yTitle: 'Share of EVs', unit: '%', stacked: true,
      averaged: true, range: run.range, faults: run.faults, explain,
      series: ['bad', 'congested', 'good'].map(state => ({
        name: state, colour: `var(--${state})`,
        steps: perInterval(run, run.paths.map(states => 100 * states[state] / (total(states) || 1))),
      })),
    }).node;
  }));
}

function queueSteps({gaps, lengths, bytes}) {
  let time = 0;
  return bytes.map((depth, index) => {
    const from = time + gaps[index];
    time = from + lengths[index];
    return [from, time, depth / 1024];
  });
}

function showQueues() {
  addCards('queues', runs.map(run => {
    if (!run.queues.length) return remark(run.name, 'No frame waited in a switch.');
    const peak = run.queues[0].peak_us;
    const {node} = new StepChart({
      title: run.name, xTitle: 'Time', yTitle: 'Queue depth', unit: 'KiB', range: run.range,
      faults: run.faults, zooms: {'Zoom to the peak': [peak - 25, peak + 25]},
      series: run.queues.map((queue, index) =>
        ({name: queue.name, colour: seriesColour(index), steps: queueSteps(queue)})),
    });
    const coarsest = greatest(run.queues.map(queue => greatest(queue.lengths)));
    if (coarsest > 1) {
      node.append(html('p', {}, 'This run is long, so away from each queue\'s peak a step is the ' +
        `greatest depth in up to ${figure(coarsest)} µs.`));
    }
    return node;
  }));
}

function showLinks() {
  // One scale serves all runs, so that they can be compared.
  const busiest = greatest(runs.flatMap(run => run.links.map(map => map.load)));
  const top = [1, 2, 5, 10, 20, 50].find(percent => percent >= busiest) ?? 100;
  addCards('links', runs.map(run => html('div', {class: 'card'},
    html('h3', {}, run.name), heatLegend(top), ...run.links.map(map => heatMap(map, top)))));
}

function showDetails() {
  const add = (title, part, worthShowing) => {
    const objects = runs.map(run => part(run.result));
    const rows = [...new Set(objects.flatMap(Object.keys))]
      .map(key => [key, ...objects.map(object => object[key] ?? '')])
      .filter(([, ...values]) => values.some(worthShowing))
      .map(cells => cells.map(cell => typeof cell === 'number' ? figure(cell, 9) : String(cell)));
    section('details').append(html('details', {class: 'card'}, html('summary', {}, title),
      table(['', ...runs.map(run => run.name)], rows, 1)));
  };
  add('Settings', ({topology, traffic, transport, hosts, seed, settings}) =>
    ({topology, traffic, transport, hosts, seed, ...settings}), () => true);
  add('Counters of all NICs', result => result.counters, Boolean);
  add('Counters of the fabric', result => result.fabric_counters, Boolean);
}

showSummary();
showCompletion();
showGoodput();
showPaths();
showQueues();
showLinks();
showDetails();
drawAll();
