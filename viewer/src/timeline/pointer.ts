// What lies under the pointer on the timeline, and what its tooltip says.

import { isMetric, metricOf, names, outline, rows, trackOf } from "../data/trace";
import type { Bar, Interval } from "../data/types";
import { count, counted, duration, instant, quantity, share } from "../format";
import type { Band, Lane } from "./lanes";
import type { Message } from "./messages";
import { busySms, edgesOf, lineOf, nameOf, xOf, type Scene } from "./paint";

/** How many pixels the pointer may miss by. */
const REACH = 3;

export interface Hit {
  lines: string[];
  lane?: Lane;
  row?: number;
  bar?: Bar;
  /** The row and the start of the event that a click picks. */
  event?: [number, number];
}

export const timeAt = ({ view: [from, to], width }: Scene, x: number) =>
  from + ((to - from) * x) / width;

/** If a place is at one end of the selected time, the other end. */
export function otherEdge(scene: Scene, range: Interval | null, x: number) {
  const near = range?.findIndex((time) => Math.abs(xOf(scene, time) - x) <= REACH) ?? -1;
  return range && near >= 0 ? range[1 - near] : undefined;
}

function barAt(scene: Scene, row: number, x: number) {
  let [best, least]: [Bar | undefined, number] = [undefined, REACH];
  for (const bar of scene.bars.get(row) ?? []) {
    const [left, right] = edgesOf(scene, row, bar);
    const distance = Math.max(left - x, x - right);
    if (distance < least) [best, least] = [bar, distance];
  }
  return best;
}

function describe(
  { row, isHeat }: Band,
  [start, length, items, sum, low, peak, what]: Bar,
  step: number,
) {
  const [{ kind, slot }, at] = [rows[row], instant(start, Math.min(step, length || step))];
  if (isMetric(rows[row])) {
    const { name, unit } = metricOf(rows[row]);
    const spread = peak > low ? `, from ${quantity(low, unit)} to ${quantity(peak, unit)}` : "";
    return [name, quantity(sum / items, unit) + spread, `from ${at}`];
  }
  const name = kind === "warps" ? `a warp in slot ${slot}` : nameOf(row, what);
  if (items === 1)
    return [name, kind === "samples" ? `a sample at ${at}` : `${duration(length)} from ${at}`];
  return [
    kind === "samples"
      ? counted(items, "sample")
      : `${count(items)} events of ${duration(sum)} in all`,
    `within ${duration(length)} from ${at}`,
    isHeat ? `${share(low / sum)} in MPI and other runtimes` : `among them: ${name}`,
    "click to zoom in",
  ];
}

function messageAt(scene: Scene, x: number, y: number): Hit | undefined {
  const isNear = (message: Message) => {
    const [fromX, fromY, toX, toY] = lineOf(scene, message) ?? [NaN];
    const [dx, dy] = [toX - fromX, toY - fromY];
    const along = Math.min(
      1,
      Math.max(0, ((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy)),
    );
    return Math.hypot(fromX + along * dx - x, fromY + along * dy - y) <= REACH;
  };
  const { send, receive } = scene.messages.find(isNear) ?? {};
  const end = send ?? receive;
  if (!end) return;
  const [row, [time, , peer, , bytes]] = end;
  const ranks = [trackOf(row).rank, names.ranks[peer] ?? "?"];
  const [from, to] = send ? ranks : ranks.reverse();
  const took = send && receive && receive[1][0] - time;
  const timing =
    took === undefined
      ? "its other end is far from here, or was not recorded"
      : took < 0
        ? "the clocks differ by more than it took"
        : `received ${duration(took)} after it was sent`;
  return {
    lines: [`a message from rank ${from} to rank ${to}`, quantity(bytes, "B"), timing],
    event: [row, time],
  };
}

export function hitAt(scene: Scene, x: number, y: number): Hit | undefined {
  const [time, step] = [timeAt(scene, x), timeAt(scene, 1) - scene.view[0]];
  if (outline.summary.pauses.some(([from, to]) => from <= time && time < to)) {
    return { lines: ["the recording was paused"] };
  }
  const placed = scene.lanes.findLast(({ lane, top }) => top <= y && y < top + lane.height);
  const message = messageAt(scene, x, y);
  if (message || !placed) return message;
  const { lane, top } = placed;
  const context = lane.watched || lane.height < 12 ? [lane.label] : [];
  for (const band of lane.bands.toReversed()) {
    const isInBand = y - top >= band.top - 2 && y - top <= band.top + band.height + 1;
    const bar = isInBand ? barAt(scene, band.row, x) : undefined;
    const event: Hit["event"] = bar?.[2] === 1 ? [band.row, bar[0]] : undefined;
    if (bar)
      return { lines: [...describe(band, bar, step), ...context], lane, row: band.row, bar, event };
  }
  if (!lane.watched) return context.length ? { lines: context } : undefined;
  const windows = lane.watched.flatMap((row) => scene.bars.get(row) ?? []);
  const covers = ([start, length]: Bar) =>
    xOf(scene, start) <= x + 1 && x <= xOf(scene, start + length);
  if (lane.watched.length && !windows.some(covers))
    return { lines: [lane.label, "not watched"], lane };
  const busy =
    lane.sms && `${count(busySms(scene, lane)[Math.floor(x)] || 0)} at ${instant(time, step)}`;
  return { lines: [lane.label, busy ?? "idle"], lane };
}
