// The costs of what is selected, which the flame graph, the trees and the tables all show.

import { computed, signal } from "@preact/signals";
import { stacksWith } from "./data/stacks";
import { groupBy, measures, outline, rows, rowsWhere, source, stacks } from "./data/trace";
import { END, type Cost, type Interval, type Measure } from "./data/types";
import { counted, interval } from "./format";
import { useAnswer } from "./hooks";
import { Tree, entriesOf, sumOf, totalsBy } from "./profile";
import * as state from "./state";

/** By measure. */
export const costs = signal<Cost[][]>();

/** The selected time. A page that lacks single events rounds it outwards. */
export const coveredRange = computed((): Interval | null => {
  const [range, { edges }] = [state.range.value, source];
  if (!range || !edges) return range;
  const from = edges.findLast((edge) => edge <= range[0]) ?? edges[0];
  return [from, edges.find((edge) => edge >= range[1]) ?? outline.to];
});

const coveredTracks = computed(() => new Set(source.edges ? [] : state.tracks.value));

export function isCovered(row: number) {
  return !coveredTracks.value.size || coveredTracks.value.has(rows[row].location);
}

export const isNarrowed = computed(() => !!state.range.value || state.tracks.value.length > 0);

/** What the costs are of. */
export const coverage = computed(() => {
  const [range, { size }] = [coveredRange.value, coveredTracks.value];
  const tracks = size
    ? `, ${counted(size, "track")}`
    : state.tracks.value.length
      ? ", all tracks"
      : "";
  return (range ? interval(range) : "all of the time") + tracks;
});

const byMeasure = groupBy(
  rowsWhere((row) => row.measure !== null),
  (id) => rows[id].measure,
);

/** Keeps `costs` up to date. */
export function useCosts() {
  const [answer, isCurrent] = useAnswer(
    [coveredRange.value, [...coveredTracks.value]],
    async () => {
      const groups = measures.map((_, id) => byMeasure.get(id)?.filter(isCovered) ?? []);
      costs.value = await source.costs(groups, coveredRange.value ?? [0, END]);
      return true;
    },
  );
  return !!answer && isCurrent;
}

/** The report on the selection, and whether it is. While it is not, it is that on the whole. */
export function useSummary() {
  const [range, tracks] = [state.range.value, state.tracks.value];
  const [summary, isCurrent] = useAnswer([range, tracks], async () =>
    isNarrowed.value ? source.summary?.(range, tracks.length ? tracks : null) : undefined,
  );
  const ofSelection = isCurrent ? summary : undefined;
  const why = source.summary
    ? "that of the selection is on its way"
    : "--serve follows the selection";
  const caveat = isNarrowed.value && !ofSelection ? `of the whole trace; ${why}` : "";
  return { summary: ofSelection ?? outline.summary, caveat };
}

const CLASSES = ["CPU", "VE", "accelerator", "stream", "GPU"];
const SPANS: Record<string, string> = {
  stream: "GPU kernels",
  waits: "waits",
  gil: "GIL",
  syscalls: "system calls",
};

export function labelOf(measure: Measure, all = measures) {
  const { name, is_profile, event } = measure;
  if (!is_profile) return SPANS[name] ?? name.replace("api_", "").replace("_", " ");
  const hasPeers = all.some((other) => other.name === name && other !== measure);
  return name + (hasPeers ? ` by ${event ?? "calls"}` : name === "GPU" ? " samples" : "");
}

/** The kind of track whose colours the innermost frames of a measure have. */
export function kindOf({ name, is_profile }: Measure) {
  if (!is_profile) return name.slice(name.indexOf(" ") + 1);
  return name === "CPU" ? "thread" : name === "GPU" ? "device_samples" : "device_thread";
}

const order = ({ name }: Measure) => (CLASSES.indexOf(name) + 99) % 99;

function profileOf(measure: Measure, label: string, all: () => Cost[]) {
  const measured = computed(() => all().filter((cost) => stacks.role(cost[0]) !== "unmeasured"));
  const entries = computed(() => entriesOf(measure, measured.value));
  return {
    measure,
    label,
    costs: measured,
    entries,
    whole: computed(() => sumOf(entries.value)),
    functions: computed(() => totalsBy(stacks, entries.value, (frame) => stacks.function(frame))),
  };
}

export type Profile = ReturnType<typeof profileOf>;

/** The costs of each measure, with those of processors first. */
export const profiles = measures
  .map((measure, id) => profileOf(measure, labelOf(measure), () => costs.value?.[id] ?? []))
  .sort((a, b) => order(a.measure) - order(b.measure) || a.label.localeCompare(b.label));

/** The first profile in time of each kind of processor. */
const parts = ["CPU", "VE", "stream"].flatMap(
  (name) => profiles.find(({ measure }) => measure.name === name && measure.is_timed) ?? [],
);

/** Their times together, so that one graph has a function's own work and the kernels it launched. */
const combined = profileOf(
  { name: "combined", is_profile: false, event: null, unit: "ns", is_timed: true },
  parts.map(({ label }) => label).join(" + "),
  () => parts.flatMap((part) => part.costs.value),
);

/** What the flame graph, the call tree and the source can show. */
export const choices = parts.length > 1 ? [...profiles, combined] : profiles;

const partOfStack = computed(
  () => new Map(parts.flatMap((part) => part.costs.value.map(([stack]) => [stack, part.measure]))),
);

/** The measure that a stack of this profile is from, if the stack has a cost of its own. */
export function measureAt(measure: Measure, stack: number) {
  return measure === combined.measure ? partOfStack.value.get(stack) : measure;
}

/** The one that is chosen. If that has nothing in the selection, the first that has. */
export const profile = computed((): Profile | undefined => {
  const chosen = choices.find(({ label }) => label === state.profile.value);
  const filled = [chosen, ...profiles].find((one) => one?.entries.value.length);
  return filled ?? chosen ?? profiles[0];
});

export const hasPython = outline.stacks.functions.some(([name]) => name.startsWith("py::"));

/** The tree of one profile's stacks, as the user has asked to see it. */
export function treeOf(of: typeof stacks, measure: Measure, costs: Cost[]) {
  const having = (regions: number[]) => stacksWith(of.tables, regions);
  const named = (names: string[]) => of.regionsWhere((name) => names.includes(name));
  const [focus, dropped] = [state.focused.value, state.dropped.value];
  const wanted = state.search.value ? having(of.regionsMatching(state.matchesSearch)) : undefined;
  const below = focus ? having(named([focus])) : undefined;
  const unwanted = dropped.length ? having(named(dropped)) : undefined;
  const isKept = ([stack]: Cost) =>
    wanted?.[stack] !== 0 && below?.[stack] !== 0 && !unwanted?.[stack];
  const isSpan = (stack: number) => measureAt(measure, stack)?.is_profile === false;
  const spans = new Set(costs.map(([stack]) => stack).filter(isSpan));
  const [isPythonOnly, merged] = [state.isPythonOnly.value, new Set(state.merged.value)];
  const keeps = (frame: number) =>
    below?.[frame] !== 0 &&
    !merged.has(of.name(frame)) &&
    (!isPythonOnly || of.isPython(frame) || spans.has(frame));
  return new Tree(of, entriesOf(measure, costs.filter(isKept)), state.isInverted.value, keeps);
}

export const tree = computed(
  () => profile.value && treeOf(stacks, profile.value.measure, profile.value.costs.value),
);
