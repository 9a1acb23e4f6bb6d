// Plays one segment at a time, alone or with what surrounds it, and draws its waveform.

import { request } from "./common.js";

const WAV_HEADER_BYTES = 44;
const RATE = 16000;
const KEPT_SOUNDS = 8;
const BAR_PIXELS = 3;

function peaksOf(samples, count) {
  const step = samples.length / count;
  return Array.from({ length: count }, (_, index) =>
    samples.subarray(index * step, (index + 1) * step).reduce((most, sample) => Math.max(most, Math.abs(sample)), 0),
  );
}

export class Player {
  #audio;
  #canvas;
  #sounds = new Map();
  #shown = null;
  // Counts the calls that stop or start a sound, so that one that arrives late is dropped.
  #turn = 0;
  #frame = 0;

  constructor(audio, canvas) {
    this.#audio = audio;
    this.#canvas = canvas;
    audio.addEventListener("play", () => this.#animate());
    new ResizeObserver(() => this.#draw()).observe(canvas);
    canvas.addEventListener("click", (event) => {
      if (!this.#shown) return;
      audio.currentTime = ((event.offsetX / canvas.clientWidth) * this.#shown.samples.length) / RATE;
      audio.play();
    });
  }

  /** Whether the loaded segment has advanced. On a busy machine, `play` resolves only after the sound has begun. */
  get hasStarted() {
    return Boolean(this.#shown) && this.#audio.currentTime > 0;
  }

  /** Fetch ahead, so that a segment starts at once when its turn comes. */
  prepare(segment) {
    this.#sound(segment, false).catch(() => {});
  }

  /** Resolves to whether it began: a browser may wait for a first key, and a later call may have taken over. */
  async play(segment, around = false) {
    this.stop();
    const turn = this.#turn;
    const sound = await this.#sound(segment, around).catch((error) => {
      if (turn === this.#turn) throw error;
    });
    if (turn !== this.#turn) return false;
    this.#shown = { ...sound, seconds: segment.end === null ? Infinity : segment.end - segment.start };
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(sound.file);
    this.#draw();
    return this.#audio.play().then(
      () => true,
      () => false,
    );
  }

  stop() {
    this.#turn += 1;
    this.#audio.pause();
    this.#shown = null;
    this.#draw();
  }

  #sound(segment, around) {
    const path = `audio/${encodeURIComponent(segment.key)}${around ? "?around=1" : ""}`;
    if (!this.#sounds.has(path)) {
      const sound = request(path).then(({ content, headers }) => ({
        file: new Blob([content], { type: "audio/wav" }),
        samples: new Int16Array(content, WAV_HEADER_BYTES),
        lead: Number(headers.get("Segment-Lead")),
      }));
      sound.catch(() => this.#sounds.delete(path));
      this.#sounds.set(path, sound);
      if (this.#sounds.size > KEPT_SOUNDS) this.#sounds.delete(this.#sounds.keys().next().value);
    }
    return this.#sounds.get(path);
  }

  #animate() {
    this.#draw();
    cancelAnimationFrame(this.#frame);
    if (!this.#audio.paused) this.#frame = requestAnimationFrame(() => this.#animate());
  }

  #draw() {
    const canvas = this.#canvas;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    // Setting the size also clears it.
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    if (!this.#shown) return;
    const { samples, lead, seconds } = this.#shown;
    const pen = canvas.getContext("2d");
    const [accent, quiet, faint] = ["--accent", "--quiet", "--faint"].map((name) =>
      getComputedStyle(canvas).getPropertyValue(name),
    );
    pen.scale(devicePixelRatio, devicePixelRatio);
    const perPixel = samples.length / width;
    const bars = Math.ceil(width / BAR_PIXELS);
    if (this.#shown.peaks?.length !== bars) this.#shown.peaks = peaksOf(samples, bars);
    for (const [bar, peak] of this.#shown.peaks.entries()) {
      const x = bar * BAR_PIXELS;
      const size = Math.max((peak / 32768) ** 0.7 * height, 1);
      const time = (x * perPixel) / RATE;
      if (time < lead || time > lead + seconds) pen.fillStyle = faint;
      else pen.fillStyle = time < this.#audio.currentTime ? accent : quiet;
      pen.fillRect(x, (height - size) / 2, BAR_PIXELS - 1, size);
    }
    if (!this.#audio.paused) {
      pen.fillStyle = accent;
      pen.fillRect((this.#audio.currentTime * RATE) / perPixel, 0, 1, height);
    }
  }
}
