// The last ten minutes of statuses, and the rates that follow from them.

const KEPT_MILLIS = 600_000;
const RATE_MILLIS = 5_000;
/** A shorter pause is no standstill, or a sender of occasional batches would make the page flicker. */
const PAUSE_MILLIS = 15_000;

/** Reads one count of one part from a sample. It is undefined while that part does not exist. */
export const countOf = (kind, name, key) => (sample) =>
  sample[kind].find((part) => part.name === name)?.[key];

export class History {
  constructor(samples) {
    this.samples = samples;
  }

  add(status) {
    const isKept = ({ time }) => time < status.time && time > status.time - KEPT_MILLIS;
    this.samples = [...this.samples.filter(isKept), status];
  }

  /** Pairs of time and value. */
  values(read) {
    const points = this.samples.map((sample) => [sample.time, read(sample)]);
    return points.filter(([, value]) => value !== undefined);
  }

  /** Likewise, of the growth per second over the few seconds before. */
  rates(read) {
    const points = this.values(read);
    let from = 0;
    return points.slice(1).map(([time, value]) => {
      while (points[from + 1][0] <= time - RATE_MILLIS) from += 1;
      const [since, before] = points[from];
      return [time, Math.max(0, ((value - before) * 1000) / (time - since))];
    });
  }

  rate(read) {
    return this.rates(read).at(-1)?.[1] ?? 0;
  }

  /** Undefined if it has not grown in all the samples. */
  grewAt(read) {
    return this.values(read).findLast(([, value], index, points) => value > points[index - 1]?.[1])?.[0];
  }

  isGrowing(read) {
    return this.grewAt(read) > this.samples.at(-1).time - PAUSE_MILLIS;
  }
}
