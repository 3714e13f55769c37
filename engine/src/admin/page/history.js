// The last ten minutes of statuses, and the rates that follow from them.

const KEPT_MILLIS = 600_000;
/** A rate covers at least this long, if the count has been growing for that long. */
const RATE_MILLIS = 15_000;
/** A rate drops to 0 only after this long a pause, so that occasional batches cause no flicker. */
const PAUSE_MILLIS = 15_000;
/** Batches that are further apart than this belong to different bursts. */
const GAP_MILLIS = 120_000;
/** One batch alone has no rate, so it is spread over this long. */
const LONE_BATCH_MILLIS = 10_000;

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

  /** Pairs of time and growth per second. */
  rates(read) {
    const points = this.values(read);
    const rates = [];
    let rises = [];
    for (let index = 1; index < points.length; index += 1) {
      const [time, value] = points[index];
      const amount = value - points[index - 1][1];
      if (amount > 0) {
        if (time - rises.at(-1)?.time > GAP_MILLIS) rises = [];
        rises.push({ time, value, amount });
        while (rises.length > 2 && time - rises[1].time >= RATE_MILLIS) rises.shift();
      }
      rates.push([time, rateAt(time, rises)]);
    }
    return rates;
  }

  rate(read) {
    return this.rates(read).at(-1)?.[1] ?? 0;
  }

  /** Undefined if the count has not grown in any sample. */
  grewAt(read) {
    return this.values(read).findLast(([, value], index, points) => value > points[index - 1]?.[1])?.[0];
  }

  isGrowing(read) {
    return this.rate(read) > 0;
  }
}

/**
 * Measures from one rise of a count to a later one. A window of fixed length would hold one batch
 * more or less from second to second, so that a steady sender of batches would seem to stop and start.
 */
function rateAt(time, rises) {
  if (!rises.length) return 0;
  const [first, last] = [rises[0], rises.at(-1)];
  const pause = time - last.time;
  if (rises.length === 1) return pause > PAUSE_MILLIS ? 0 : (last.amount * 1000) / LONE_BATCH_MILLIS;
  const period = (last.time - first.time) / (rises.length - 1);
  if (pause > Math.max(PAUSE_MILLIS, 1.5 * period)) return 0;
  const overdue = Math.max(0, pause - 1.5 * period);
  return ((last.value - first.value) * 1000) / (last.time - first.time + overdue);
}
