// The engine's slots over time. It runs many thousands of ticks a second, so this is a replay.

const VISIBLE_TICKS = 760;
const TICKS_A_SECOND = 170;
const LONGEST_BACKLOG = 4000;
const MOST_SLOTS = 64; // the service traces no more
const COLOURS = ["#14b8a6", "#0ea5e9", "#6366f1", "#f59e0b", "#0f766e", "#a78bfa", "#38bdf8"];

export class SlotPicture {
  model = null;
  lastTick = 0;
  #bars = [];
  #now = 0;
  #slots = 1;
  #frame = null;

  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  add(model, { slots, ticks, segments }) {
    if (model !== this.model || ticks < this.lastTick) {
      [this.model, this.#bars, this.#now, this.#slots] = [model, [], ticks, Math.min(slots, MOST_SLOTS)];
      this.#draw();
    }
    this.lastTick = ticks;
    const latest = new Map(this.#bars.map((bar) => [bar.slot, bar]));
    for (const [job, slot, start, steps] of segments) {
      const bar = latest.get(slot);
      if (bar?.job === job && bar.end === start) bar.end += steps;
      else latest.set(slot, this.#bars[this.#bars.push({ job, slot, start, end: start + steps }) - 1]);
    }
    const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.#now = Math.max(this.#now, ticks - (calm ? 0 : LONGEST_BACKLOG));
    this.#bars = this.#bars.filter(({ end }) => end > this.#now - VISIBLE_TICKS);
    if (segments.length && this.#frame === null) this.#play(performance.now());
  }

  skipBacklog() {
    this.#now = this.lastTick;
  }

  #play(before) {
    this.#frame = requestAnimationFrame(() => {
      const time = performance.now();
      const pace = Math.max(TICKS_A_SECOND, (this.lastTick - this.#now) / 4);
      this.#now = Math.min(this.#now + (pace * (time - before)) / 1000, this.lastTick);
      this.#frame = null;
      this.#draw();
      if (this.#now < this.lastTick) this.#play(time);
    });
  }

  #draw() {
    const { canvas } = this;
    const { width, height } = canvas.getBoundingClientRect();
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const row = height / this.#slots;
    const thickness = Math.min(row - 1, 18);
    const first = Math.max(this.#now - VISIBLE_TICKS, 0);
    const x = (tick) => ((Math.min(Math.max(tick, first), this.#now) - first) / VISIBLE_TICKS) * width;
    const fill = (slot, left, right) => {
      pen.beginPath();
      pen.roundRect(left, slot * row + (row - 1 - thickness) / 2, right - left, thickness, 2);
      pen.fill();
    };
    [pen.fillStyle, pen.globalAlpha] = [getComputedStyle(canvas).color, 0.5];
    for (let slot = 0; slot < this.#slots; slot++) fill(slot, 0, width);
    pen.globalAlpha = 1;
    const visible = this.#bars.filter(({ start, end }) => x(end) > x(start));
    for (const { job, slot, start, end } of visible) {
      pen.fillStyle = COLOURS[(Math.imul(job, 2654435761) >>> 16) % COLOURS.length];
      fill(slot, x(start), Math.max(x(end) - 1.5, x(start) + 0.5));
    }
    canvas.dataset.bars = visible.length;
  }
}
