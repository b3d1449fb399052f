// Moves the timeline: to a time, to an event, to a function's next event, or to a track.

import { signal } from "@preact/signals";
import { greatest, hasStacks, names, rows, rowsWhere, source, stacks, trackOf } from "./data/trace";
import { END, type Interval, type Item, type Search, type Track } from "./data/types";
import { watched } from "./hooks";
import { WHOLE, chosen, jump, mode, picked, problem, range, sourceLine, tab } from "./state";
import { flamePath, isTimelineAlone, tracks, view, wantedRegions } from "./state";

const NARROWEST = 50;

/** Rows, of which the timeline is to bring one into sight. */
export const sought = signal<number[]>([]);

export function show(from: number, to: number) {
  const width = Math.round(Math.min(WHOLE[1] - WHOLE[0], Math.max(NARROWEST, to - from)));
  const start = Math.round(Math.max(WHOLE[0], Math.min((from + to - width) / 2, WHOLE[1] - width)));
  view.value = [start, start + width];
}

export function showAround([from, to]: Interval, margin = 0.1) {
  show(from - (to - from) * margin, to + (to - from) * margin);
}

/** Keeps the time `at` in its place. Without one, it centres what is selected. */
export function zoom(factor: number, at?: number) {
  const [from, to] = view.value;
  const selected = range.value ? (range.value[0] + range.value[1]) / 2 : picked.value?.[1];
  const [time, width] = [
    at ?? selected ?? (from + to) / 2,
    Math.max(NARROWEST, (to - from) * factor),
  ];
  const start = time - width * (at === undefined ? 0.5 : (at - from) / (to - from));
  show(start, start + width);
}

export function pan(share: number) {
  const [from, to] = view.value;
  show(from + (to - from) * share, to + (to - from) * share);
}

export function select([from, to]: Interval) {
  const [start, end] = [from, to].map((time) => Math.min(WHOLE[1], Math.max(WHOLE[0], time)));
  if (start < end) range.value = [start, end];
  showAround([start, end]);
}

/** Picks an event, and makes it large enough to see. */
export function reveal(row: number, [start, length]: Item) {
  const [from, to] = view.value;
  const widest = length ? length * 40 : rows[row].sample_ns * 150 || to - from;
  const width = Math.min(to - from, widest);
  const isInSight = start + length >= from && start <= to && width === to - from;
  if (!isInSight) show(start + (length - width) / 2, start + (length + width) / 2);
  picked.value = [row, start];
  sought.value = [row];
}

/** Goes to what a search finds. `change` is a part of the same step in the history. */
export async function goTo(search: Search, change?: () => void) {
  const found = await watched(source.find(search));
  if (!found) return false;
  jump(() => {
    change?.();
    reveal(...found);
  });
  return true;
}

/** Goes to the picked event's neighbour in its row. */
export async function goAlong(is_backwards: boolean) {
  if (!picked.value) return;
  const [row, time] = picked.value;
  const found = await watched(source.find({ rows: [row], after: [time, row], is_backwards }));
  if (found) reveal(...found);
}

/** The rows in which a function is looked for. SMs repeat the kernels of their streams. */
function searchedRows() {
  const selected = new Set(tracks.value);
  return rowsWhere((row, { kind }) => {
    const isRepeat = row.kind === "own_time" || ["sm", "warps", "sm_windows"].includes(kind);
    return hasStacks(row) && (selected.size ? selected.has(row.location) : !isRepeat);
  });
}

/** Goes to the next event of the selected function or the search, and starts over at the end. */
export async function goToMatch(is_backwards = false, isFirst = false) {
  const search = { rows: searchedRows(), regions: wantedRegions.value, is_backwards };
  if (!search.regions) return;
  const [row, time] = (!isFirst && picked.value) || [
    -1,
    (range.value ?? view.value)[is_backwards ? 1 : 0],
  ];
  const isFound =
    (await goTo({ ...search, after: [time, row] })) ||
    (await goTo({ ...search, after: [is_backwards ? END : 0, -1] }));
  if (!isFound)
    problem.value = `No ${source.edges ? "single event in this page" : "event"} matches.`;
}

/** Selects a function, and goes to its first event in the selection. */
export function goToFunction(name: string) {
  jump(() => (chosen.value = name));
  return goToMatch(false, true);
}

/** Goes to the longest event of a kernel or a call in the selection: of any caller and rank, or these. */
export async function goToLongest(name: string, caller?: string, rank?: number) {
  const isOwn = (row: number) => rank === undefined || trackOf(row).rank === rank;
  const spans = searchedRows().filter((row) => rows[row].kind === "spans" && isOwn(row));
  const [from, to] = range.value ?? [0, END];
  const [costs] = (await watched(source.costs([spans], [from, to]))) ?? [[]];
  const isCaller = (stack: number) => stacks.isCode(stack) && stacks.name(stack) === caller;
  const own = costs.filter(
    ([stack]) => stacks.name(stack) === name && (!caller || isCaller(stacks.parent(stack))),
  );
  if (!own.length) return goToFunction(name);
  const regions = stacks.regionsWhere((other) => other === name);
  const search = { rows: spans, regions, least_ns: greatest(own.map((cost) => cost[4])) };
  const isIt = ([, item]: [number, Item]) => own.some(([stack]) => stack === item[2]);
  // It may have started before the selection.
  const later = await findWhere({ ...search, after: [from, -1], is_backwards: false }, isIt);
  const found =
    later && later[1][0] < to
      ? later
      : await findWhere({ ...search, after: [from, -1], is_backwards: true }, isIt);
  if (found) jump(() => ((chosen.value = name), reveal(...found)));
  else problem.value = "This page does not hold that event.";
}

/** The first of a search's results that passes a test. */
export async function findWhere(search: Search, test: (found: [number, Item]) => boolean) {
  let found = await watched(source.find(search));
  while (found && !test(found))
    found = await watched(source.find({ ...search, after: [found[1][0], found[0]] }));
  return found;
}

/** Changes how the stacks are shown, and shows them. */
export function reshape(change: () => unknown) {
  jump(() => {
    change();
    flamePath.value = [];
    isTimelineAlone.value = false;
    if (tab.value !== "Call tree") tab.value = "Flame graph";
  });
}

export function goToTrack(test: (track: Track) => boolean) {
  sought.value = rowsWhere((_, track) => test(track));
}

export function goToSource(stack: number) {
  jump(() => {
    [chosen.value, sourceLine.value] = [stacks.name(stack), stacks.place(stack) ?? null];
    tab.value = "Source";
  });
}

export function showSms(row: number, [start, length]: Item) {
  jump(() => {
    [mode.value, picked.value, sought.value] = ["sms", [row, start], [row]];
    showAround([start, start + length]);
  });
}

/** Shows the SMs during a kernel's first probed launch, of this grid if one is given. */
export async function goToSms(name: string, gpu: string, grid: number[] = []) {
  const regions = stacks.regionsWhere((other) => other === name);
  const streams = rowsWhere(
    (row, { kind, group }) => kind === "stream" && group === gpu && hasStacks(row),
  );
  const wanted = [["probed", 1], ...grid.map((size, axis) => [`grid_${"xyz"[axis]}`, size])];
  const pairs = wanted.map(
    ([name, value]) =>
      [names.attributes.findIndex((a) => a[0] === `cuda::${name}`), value] as Interval,
  );
  const attributes = pairs.filter(([id]) => id >= 0);
  for (const from of [range.value?.[0] ?? 0, 0]) {
    const found = await watched(
      source.find({ rows: streams, after: [from, -1], is_backwards: false, regions, attributes }),
    );
    if (found) return showSms(...found);
  }
  mode.value = "sms";
}
