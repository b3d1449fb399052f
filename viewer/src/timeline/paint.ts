// Draws lanes, messages, pauses and the selection on the timeline's canvas.

import { color, heat, isDark, lookOf, rgbOf, type Look, type Rgb } from "../colors";
import {
  hasStacks,
  isMetric,
  metricOf,
  names,
  outline,
  rows,
  stacks,
  trackOf,
} from "../data/trace";
import type { Bar, Interval } from "../data/types";
import { quantity } from "../format";
import { picked, range, wantedStacks } from "../state";
import type { Band, Lane } from "./lanes";
import type { Placed } from "./layout";
import type { End, Message } from "./messages";
import { Strip } from "./strip";

/** What is on the screen. The view's time spans `width` pixels. */
export interface Scene {
  view: Interval;
  width: number;
  height: number;
  lanes: Placed[];
  /** The height of the lanes that do not scroll. */
  fixed: number;
  bars: Map<number, Bar[]>;
  messages: Message[];
  /** The height at which the messages of each row start or end. */
  messageHeights: Map<number, number>;
}

interface Tools {
  pen: CanvasRenderingContext2D;
  theme: Record<"card" | "band" | "line" | "ink" | "soft" | "accent" | "cold", string>;
  hatch: CanvasPattern | string;
  strip: Strip;
  /** The looks that have been drawn, for the legend. */
  looks: Set<Look>;
}

const LETTER = 6.3;

export const xOf = ({ view, width }: Scene, time: number) =>
  ((time - view[0]) / (view[1] - view[0])) * width;

/** A bar's edges in pixels. A sample reaches back over the time that it stands for. */
export function edgesOf(scene: Scene, row: number, { 0: start, 1: length }: Bar) {
  const left = Math.max(-2, xOf(scene, start - rows[row].sample_ns));
  return [left, Math.max(Math.min(scene.width + 2, xOf(scene, start + length)), left + 1)];
}

export function nameOf(row: number, what: number) {
  if (rows[row].kind === "untimed") return "untimed kernels may have run";
  return rows[row].kind === "io" ? (names.handles[what] ?? "I/O") : stacks.name(what);
}

function label({ pen }: Tools, text: string, left: number, right: number, { top, height }: Band) {
  const letters = Math.floor((right - Math.max(0, left) - 6) / LETTER);
  if (letters < 3 || height < 12) return;
  const fitting = text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
  pen.fillText(fitting, Math.max(0, left) + 3, top + height / 2 + 0.5, letters * LETTER + 2);
}

/** The look and the colour of each stack, by theme and kind of track. */
const knownColors = new Map<string, Map<number, [Look, Rgb]>>();

/** Gives no colour to what is hatched. */
function palette(row: number, looks: Set<Look>) {
  const [{ kind }, isNamed, trackKind] = [rows[row], hasStacks(rows[row]), trackOf(row).kind];
  const key = `${isDark.value} ${isNamed} ${trackKind}`;
  const known = knownColors.get(key) ?? new Map<number, [Look, Rgb]>();
  knownColors.set(key, known);
  return (what: number) => {
    if (kind === "untimed") return;
    let found = known.get(what);
    if (!found) {
      if (isNamed && stacks.role(what) === "unmeasured") return;
      const look = isNamed ? lookOf(what, trackKind) : "wait";
      known.set(what, (found = [look, rgbOf(look, nameOf(row, what))]));
    }
    looks.add(found[0]);
    return found[1];
  };
}

function paintEvents(tools: Tools, scene: Scene, band: Band, hasSamples: boolean) {
  const [{ pen, strip }, { row, top, height }] = [tools, band];
  const [{ kind, sample_ns }, wanted] = [rows[row], wantedStacks.value];
  const [colorOf, isNamed] = [palette(row, tools.looks), hasStacks(rows[row])];
  const runs: { what: number; left: number; right: number; isFaint: boolean }[] = [];
  const ticks: number[] = [];
  pen.fillStyle = tools.hatch;
  for (const bar of scene.bars.get(row) ?? []) {
    const { 1: length, 2: items, 3: sum, 4: low, 6: what } = bar;
    const { 0: left, 1: right } = edgesOf(scene, row, bar);
    const isThread = isNamed && !stacks.isCode(what);
    const isDimmed = !!wanted && !(isNamed && wanted[what]);
    const hasTime = items > 1 && sum > 0 && (kind !== "samples" || sample_ns > 0);
    const fullness = hasTime ? Math.min(1, 0.45 + sum / (length + sample_ns || 1)) : 1;
    const isWide = items === 1 && right - left > 5;
    // Whole pixels leave no seams between neighbours.
    const x = Math.round(left);
    const end = Math.max(Math.round(right), x + 1) - Number(isWide && kind !== "samples");
    const color = band.isHeat ? heat(sum && low / sum) : colorOf(what);
    if (color) strip.fill(x, end, color, fullness * (isThread ? 0.4 : 1) * (isDimmed ? 0.2 : 1));
    else pen.fillRect(x, top, end - x, height);
    if (isWide && kind === "samples") ticks.push(end - 1);
    if (items > 1 || (isThread && hasSamples) || !color || band.isUnlabelled) continue;
    const last = kind === "samples" ? runs.at(-1) : undefined;
    if (last && left < last.right + 2 && stacks.name(last.what) === stacks.name(what))
      last.right = right;
    else runs.push({ what, left, right, isFaint: isDimmed || isThread });
  }
  strip.draw(pen, top, height);
  pen.fillStyle = "#0005";
  for (const x of ticks) pen.fillRect(x, top + height - 4, 1, 4);
  for (const { what, left, right, isFaint } of runs) {
    if (right - left < 3 * LETTER) continue;
    pen.fillStyle = isFaint ? tools.theme.soft : "#10131c";
    label(tools, nameOf(row, what).replace(/^void /, ""), left, right, band);
  }
}

function note({ pen, theme }: Tools, { width }: Scene, text: string) {
  const left = width - pen.measureText(text).width - 5;
  [pen.globalAlpha, pen.fillStyle] = [0.8, theme.card];
  pen.fillRect(left - 3, 2, width, 13);
  [pen.globalAlpha, pen.fillStyle] = [1, theme.soft];
  pen.fillText(text, left, 9);
}

function paintMetric(tools: Tools, scene: Scene, { row, top, height }: Band) {
  const [{ pen }, [, , , , least, most]] = [tools, rows[row].whole];
  const [floor, ceiling] = [Math.min(0, least), Math.max(0, most)];
  const y = (value: number) => top + height * (1 - (value - floor) / (ceiling - floor || 1));
  pen.fillStyle = tools.theme.accent;
  for (const bar of scene.bars.get(row) ?? []) {
    const [[, , items, sum, low, peak], [left, right]] = [
      bar,
      edgesOf(scene, row, bar).map(Math.round),
    ];
    const [mean, width] = [y(sum / items), Math.max(1, right - left)];
    pen.globalAlpha = 0.25;
    pen.fillRect(left, mean, width, y(0) - mean);
    if (peak > low) pen.fillRect(left, y(peak), width, y(low) - y(peak));
    pen.globalAlpha = 1;
    pen.fillRect(left, mean - 0.5, width, 1.2);
  }
  note(tools, scene, `max ${quantity(most, metricOf(rows[row]).unit)}`);
}

/** For each pixel, the share of its time that the bars of some rows fill. */
function cover(scene: Scene, ids: number[]) {
  const shares = new Float32Array(scene.width);
  for (const { 0: start, 1: length, 3: sum } of ids.flatMap((id) => scene.bars.get(id) ?? [])) {
    const [left, right] = [xOf(scene, start), xOf(scene, start + length)];
    for (let x = Math.max(0, Math.floor(left)); length && x < Math.min(scene.width, right); x++) {
      shares[x] = Math.min(
        1,
        shares[x] + ((Math.min(right, x + 1) - Math.max(left, x)) * sum) / length,
      );
    }
  }
  return shares;
}

/** For each pixel, how many SMs had a block while they were watched. NaN where they were not. */
export function busySms(scene: Scene, { sms = [], watched = [] }: Lane) {
  const seen = watched.length ? cover(scene, watched) : new Float32Array(scene.width).fill(1);
  const counts = seen.map((share) => (share > 0 ? 0 : NaN));
  for (const ids of sms)
    cover(scene, ids).forEach((share, x) => (counts[x] += Math.min(1, share / seen[x])));
  return counts;
}

/** An SM is idle only while it is watched. */
function paintWatched({ pen, hatch, theme }: Tools, scene: Scene, { watched = [], height }: Lane) {
  const inner = height > 4 ? height - 1 : height;
  pen.fillStyle = watched.length ? hatch : theme.cold;
  pen.fillRect(0, 0, scene.width, inner);
  pen.fillStyle = theme.cold;
  for (const row of watched) {
    for (const bar of scene.bars.get(row) ?? []) {
      const [left, right] = edgesOf(scene, row, bar);
      pen.fillRect(left, 0, right - left, inner);
    }
  }
}

function paintLane(tools: Tools, scene: Scene, lane: Lane) {
  const { pen, theme } = tools;
  pen.fillStyle = lane.isHeading ? theme.band : theme.card;
  pen.fillRect(0, 0, scene.width, lane.height);
  if (lane.watched) paintWatched(tools, scene, lane);
  if (lane.sms) {
    const all = lane.sms.length;
    pen.fillStyle = color("kernel");
    busySms(scene, lane).forEach((busy, x) =>
      pen.fillRect(x, lane.height - 1, 1, (-busy / all) * (lane.height - 4)),
    );
    note(tools, scene, `of the ${all} that had any`);
  }
  const hasSamples = lane.bands.some(({ row }) => rows[row].kind === "samples");
  for (const band of lane.bands) {
    if (isMetric(rows[band.row])) paintMetric(tools, scene, band);
    else paintEvents(tools, scene, band, hasSamples);
  }
  pen.fillStyle = theme.line;
  if (!lane.watched && lane.height > 8) pen.fillRect(0, lane.height - 1, scene.width, 1);
  const [row, time] = picked.value ?? [-1, 0];
  const band = lane.bands.find((band) => band.row === row);
  const bar = band && scene.bars.get(row)?.findLast(([start]) => start <= time);
  if (!bar || bar[0] + bar[1] < time) return;
  const [left, right] = edgesOf(scene, row, bar);
  [pen.strokeStyle, pen.lineWidth] = [theme.ink, 2];
  pen.strokeRect(left, band.top, Math.max(2, right - left), band.height);
}

/** Where a message is drawn. One that has one end is a short stroke. */
export function lineOf(scene: Scene, { send, receive }: Message) {
  const [from, to] = [send, receive].map((end?: End) => {
    const y = end && scene.messageHeights.get(end[0]);
    return end && y !== undefined ? [xOf(scene, end[1][0]), y] : undefined;
  });
  if (from && to) return [...from, ...to];
  return from ? [...from, from[0], from[1] - 6] : to && [to[0], to[1] - 6, ...to];
}

function paintMessages({ pen, theme }: Tools, scene: Scene) {
  [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [theme.ink, theme.ink, 1];
  pen.globalAlpha = scene.messages.length > 300 ? 0.35 : 0.85;
  for (const [x, y, endX, endY] of scene.messages
    .map((m) => lineOf(scene, m))
    .filter((line) => !!line)) {
    const angle = Math.atan2(endY - y, endX - x);
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(endX, endY);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(endX, endY);
    for (const turn of [-0.4, 0.4])
      pen.lineTo(endX - 7 * Math.cos(angle + turn), endY - 7 * Math.sin(angle + turn));
    pen.fill();
  }
  pen.globalAlpha = 1;
}

function toolsOf(canvas: HTMLCanvasElement, width: number): Tools {
  const [pen, style] = [
    canvas.getContext("2d") as CanvasRenderingContext2D,
    getComputedStyle(canvas),
  ];
  const keys = ["card", "band", "line", "ink", "soft", "accent", "cold"];
  const theme = Object.fromEntries(keys.map((key) => [key, style.getPropertyValue(`--${key}`)]));
  const tile = new OffscreenCanvas(6, 6);
  const tilePen = tile.getContext("2d") as OffscreenCanvasRenderingContext2D;
  tilePen.fillStyle = style.getPropertyValue("--hatch");
  for (let at = 0; at < 6; at++) tilePen.fillRect(at, 5 - at, 1, 1);
  [pen.font, pen.textBaseline] = [`11px ${style.fontFamily}`, "middle"];
  const hatch = pen.createPattern(tile, "repeat") ?? theme.soft;
  return { pen, theme: theme as Tools["theme"], hatch, strip: new Strip(width), looks: new Set() };
}

/** Returns the looks that it has drawn. */
export function paint(canvas: HTMLCanvasElement, scene: Scene) {
  [canvas.width, canvas.height] = [scene.width, scene.height].map(
    (size) => size * devicePixelRatio,
  );
  const tools = toolsOf(canvas, scene.width);
  const { pen, theme } = tools;
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const { lane, top } of scene.lanes) {
    pen.translate(0, top);
    paintLane(tools, scene, lane);
    pen.translate(0, -top);
  }
  paintMessages(tools, scene);
  function fill([from, to]: Interval, style: string | CanvasPattern, alpha: number) {
    const [left, right] = [Math.max(0, xOf(scene, from)), Math.min(scene.width, xOf(scene, to))];
    [pen.fillStyle, pen.globalAlpha] = [style, alpha];
    if (right >= left) pen.fillRect(left, 0, Math.max(1, right - left), scene.height);
  }
  for (const pause of outline.summary.pauses) {
    fill(pause, theme.card, 0.85);
    fill(pause, tools.hatch, 1);
  }
  if (range.value) {
    const [from, to] = range.value;
    fill([0, from], theme.card, 0.5);
    fill([to, Infinity], theme.card, 0.5);
    for (const edge of range.value) fill([edge, edge], theme.accent, 1);
  }
  return [...tools.looks].sort();
}
