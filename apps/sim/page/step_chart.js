// Values against time, with zoom and hover. A series has a name, a colour and `steps`, each of them
// [from, to, value], in microseconds and in order. Steps that do not meet leave a gap.

// About `count` round numbers that lie from `low` to `high`.
function roundTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({length}, (_, index) => (first + index) * step);
}

function powerTicks(low, high) {
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
    ticks.push(...(high / low > 3000 ? [1] : [1, 2, 5]).map(factor => factor * power));
  }
  return ticks.filter(tick => tick >= low && tick <= high);
}

// The index of the first step that ends after `time`.
function stepAfter(steps, time) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle][1] > time) high = middle; else low = middle + 1;
  }
  return low;
}

class StepChart {
  static HEIGHT = 270;
  static MARGIN = {left: 66, right: 18, top: 20, bottom: 40};
  static LEAST_SPAN = 0.01;
  static MOST_FAULTS = 100;

  // Options: title, xTitle, yTitle, unit, series, range, and optionally
  //   top       the end of the y axis, instead of what the values in view need
  //   averaged  steps too narrow to see become their mean, and otherwise their greatest
  //   stacked   the series are areas, each on top of those before
  //   wide      a range of more than a power of ten gets a logarithmic axis
  //   faults    to mark, each with a name, from and to
  //   zooms     ranges to offer, by name
  //   explain   gives more lines for the tooltip at a time
  constructor(options) {
    Object.assign(this, {faults: [], zooms: {}, explain: () => []}, options);
    this.view = this.range;
    this.hidden = new Set();
    this.plot = svg('svg', {
      class: 'steps', height: StepChart.HEIGHT, role: 'img', 'aria-label': this.title,
    });
    this.reset = button({}, () => this.zoom(this.range), 'Zoom out');
    this.node = html('div', {class: 'card'}, html('h3', {}, this.title), this.legend(), this.plot);
    this.listen();
    drawings.push(() => this.draw());
  }

  legend() {
    const keys = this.series.map(series => {
      const key = button({class: 'key', 'aria-pressed': true, title: 'Show or hide'}, () => {
        if (!this.hidden.delete(series)) this.hidden.add(series);
        key.setAttribute('aria-pressed', !this.hidden.has(series));
        this.draw();
      }, swatch(series.colour), series.name);
      return key;
    });
    const zooms = Object.entries(this.zooms).map(
      ([name, range]) => button({}, () => this.zoom(range), name));
    return html('div', {class: 'legend'}, ...keys,
      html('span', {class: 'tools'}, ...zooms, this.reset));
  }

  get shown() { return this.series.filter(series => !this.hidden.has(series)); }
  get logarithmic() { return this.wide && this.view[0] > 0 && this.view[1] > 10 * this.view[0]; }

  x(time) {
    const scale = this.logarithmic ? Math.log : value => value;
    const [from, to] = this.view.map(scale);
    const share = (scale(clamp(time, ...this.view)) - from) / (to - from);
    return this.left + share * (this.right - this.left);
  }

  time(x) {
    const share = clamp((x - this.left) / (this.right - this.left), 0, 1);
    const [from, to] = this.view;
    return this.logarithmic ? from * (to / from) ** share : from + share * (to - from);
  }

  y(value) { return this.bottom - value / this.yEnd * (this.bottom - StepChart.MARGIN.top); }

  zoom([from, to]) {
    const view = [Math.max(from, this.range[0]), Math.min(to, this.range[1])];
    if (view[1] - view[0] < StepChart.LEAST_SPAN) return;
    this.view = view;
    this.draw();
  }

  // The steps in view, in pixels, joined until each is wide enough to see.
  visible({steps}) {
    const width = this.averaged ? 4 : 1;
    const joined = [];
    for (let index = stepAfter(steps, this.view[0]); index < steps.length; ++index) {
      const [from, to, value] = steps[index];
      if (from >= this.view[1]) break;
      const last = joined.at(-1);
      if (last && this.x(from) - last.left < width && this.x(to) - last.left < 3 * width) {
        last.right = this.x(to);
        last.lowest = Math.min(last.lowest, value);
        last.value = this.averaged ? last.value + (value - last.value) / ++last.count :
                                     Math.max(last.value, value);
      } else {
        joined.push({left: this.x(from), right: this.x(to), value, lowest: value, count: 1});
      }
    }
    return joined;
  }

  // A step that stands for several reaches down to the lowest, so that a burst is a spike.
  outline(steps) {
    const path = steps.map(({left, right, value, lowest}, index) => {
      const apart = index === 0 || left - steps[index - 1].right > 1;
      const start = apart ? `M${left.toFixed(1)} ` : 'V';
      const dip = this.averaged ? '' : `${this.y(lowest).toFixed(1)}V`;
      return `${start}${dip}${this.y(value).toFixed(1)}H${right.toFixed(1)}`;
    });
    return path.join('');
  }

  area(steps) { return `${this.outline(steps)}V${this.bottom}H${steps[0].left}Z`; }

  draw() {
    this.left = StepChart.MARGIN.left;
    this.right = Math.max(this.plot.clientWidth, 200) - StepChart.MARGIN.right;
    this.bottom = StepChart.HEIGHT - StepChart.MARGIN.bottom;
    const layers = this.shown.map(series => ({series, steps: this.visible(series)}));
    for (let above = 1; this.stacked && above < layers.length; ++above) {
      layers[above].steps.forEach((step, at) => step.value += layers[above - 1].steps[at].value);
    }
    const highest = greatest(layers.flatMap(({steps}) => steps.map(step => step.value)));
    this.yEnd = this.top ?? (highest > 0 ? highest * 1.06 : 1);
    const marks = layers.reverse().filter(({steps}) => steps.length).map(({series, steps}) =>
      svg('path', this.stacked ?
        {class: 'area', d: this.area(steps), fill: series.colour} :
        {class: 'line', d: this.outline(steps), stroke: series.colour}));
    this.overlay = svg('g');
    this.plot.replaceChildren(...this.axes(), ...marks, ...this.faultMarks(), this.overlay);
    this.reset.disabled = this.view.every((end, index) => end === this.range[index]);
  }

  axes() {
    const {left, right, bottom} = this;
    const {top} = StepChart.MARGIN;
    const span = this.view[1] - this.view[0];
    const [unit, size] = this.logarithmic || span < 1e4 ? ['µs', 1] : ['ms', 1e3];
    const times = this.logarithmic ? powerTicks(...this.view) :
                                     roundTicks(...this.view, Math.max(2, (right - left) / 70));
    return [
      ...times.flatMap(time => [
        svg('path', {class: 'grid', d: `M${this.x(time)} ${top}V${bottom + 4}`}),
        label(figure(time / size, 4), this.x(time), bottom + 16, 'middle')]),
      ...roundTicks(0, this.yEnd, 7).flatMap(value => [
        svg('path', {class: 'grid', d: `M${left - 4} ${this.y(value)}H${right}`}),
        label(figure(value, 4), left - 7, this.y(value) + 4, 'end')]),
      label(`${this.xTitle} (${unit}${this.logarithmic ? ', logarithmic' : ''})`,
        (left + right) / 2, bottom + 35, 'middle', {class: 'title'}),
      upright(`${this.yTitle} (${this.unit})`, 11, (top + bottom) / 2),
    ];
  }

  // A name is written where it has room before the next; the tooltip has them all.
  faultMarks() {
    const {top} = StepChart.MARGIN;
    const inView = this.faults.filter(({from, to}) => to > this.view[0] && from < this.view[1])
      .sort((a, b) => a.from - b.from).slice(0, StepChart.MOST_FAULTS);
    const bands = inView.map(({from, to}) =>
      `M${this.x(from)} ${top}H${this.x(to)}V${this.bottom}H${this.x(from)}Z`);
    const marks = inView.flatMap(({name, from}, index) => {
      const x = this.x(from);
      const letters = Math.floor((this.x(inView[index + 1]?.from ?? Infinity) - x) / 6.5);
      const text = name.length <= letters ? name : letters > 4 ? `${name.slice(0, letters - 1)}…` : '';
      return [svg('path', {class: 'fault-edge', d: `M${x} ${top - 14}V${this.bottom}`}),
        label(text, x + 4, top - 5, 'start', {class: 'fault-name'})];
    });
    return inView.length ? [svg('path', {class: 'fault', d: bands.join('')}), ...marks] : [];
  }

  valuesAt(time) {
    const values = this.shown.map(({name, colour, steps}) => {
      const step = steps[stepAfter(steps, time)];
      const value = step && step[0] <= time ? `${figure(step[2])} ${this.unit}` : '–';
      return [swatch(colour), `${name}: `, html('b', {}, value)];
    });
    const faults = this.faults.filter(({from, to}) => from <= time && time < to).slice(0, 8)
      .map(({name}) => [html('span', {class: 'trouble'}, name)]);
    return [[html('b', {}, `${figure(time)} µs`)], ...values, ...this.explain(time), ...faults];
  }

  listen() {
    const {top} = StepChart.MARGIN;
    const pointer = event =>
      clamp(event.clientX - this.plot.getBoundingClientRect().left, this.left, this.right);
    let anchor = null;
    const on = (name, handler) => this.plot.addEventListener(name, handler);
    on('pointerdown', event => {
      anchor = pointer(event);
      this.plot.setPointerCapture(event.pointerId);
    });
    on('pointermove', event => {
      const x = pointer(event);
      this.overlay.replaceChildren(svg('path', anchor === null ?
        {class: 'cursor', d: `M${x} ${top}V${this.bottom}`} :
        {class: 'selection', d: `M${anchor} ${top}H${x}V${this.bottom}H${anchor}Z`}));
      showTooltip(event, this.valuesAt(this.time(x)));
    });
    on('pointerup', event => {
      const ends = [anchor ?? pointer(event), pointer(event)].sort((a, b) => a - b);
      anchor = null;
      if (ends[1] - ends[0] > 4) this.zoom(ends.map(x => this.time(x)));
    });
    on('pointerleave', () => {
      anchor = null;
      this.overlay.replaceChildren();
      hideTooltip();
    });
    on('dblclick', () => this.zoom(this.range));
  }
}
