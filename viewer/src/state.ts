// What the user has chosen. All views follow it, and the page's address holds it.

import { batch, computed, effect, signal, type Signal } from "@preact/signals";
import { stacksWith } from "./data/stacks";
import { outline, rows, stacks } from "./data/trace";
import type { Interval } from "./data/types";

export const WHOLE: Interval = [outline.from, Math.max(outline.to, outline.from + 1)];

interface Field {
  value: Signal<unknown>;
  initial: unknown;
  isValid(value: unknown): boolean;
}

const fields = new Map<string, Field>();

/** An address can be edited, or be from another trace, so each value in it is checked. */
function field<T>(name: string, initial: T, isValid: (value: unknown) => boolean) {
  const value = signal(initial);
  fields.set(name, { value, initial, isValid });
  return value;
}

const isText = (value: unknown) => typeof value === "string";
const isFlag = (value: unknown) => typeof value === "boolean";
const isCount = (value: unknown) => Number.isSafeInteger(value) && (value as number) >= 0;
const listOf = (test: (one: unknown) => boolean) => (value: unknown) =>
  Array.isArray(value) && value.every(test);
const isPair = (value: unknown): value is Interval =>
  listOf(isCount)(value) && (value as number[]).length === 2;
const isInterval = (value: unknown) => isPair(value) && value[0] < value[1];
const isTrack = (id: unknown) => isCount(id) && !!outline.tracks[id as number];

/** The time that the timeline shows. */
export const view = field("view", WHOLE, isInterval);
/** The selection: a time, some tracks (or all, if none), and the name of a function. */
export const range = field<Interval | null>("range", null, isInterval);
export const tracks = field<number[]>("tracks", [], listOf(isTrack));
export const chosen = field("function", "", isText);
/** The row and the start of the event that the details are of. */
export const picked = field<Interval | null>("event", null, (v) => isPair(v) && v[0] in rows);
export const search = field("search", "", isText);

export const mode = field("timeline", "tracks", isText);
export const trackFilter = field("filter", "", isText);
export const isCompact = field("compact", false, isFlag);
/** The keys of lanes, and of the groups that are not folded as they were at first. */
export const pinned = field<string[]>("pinned", [], listOf(isText));
export const hidden = field<string[]>("hidden", [], listOf(isText));
export const toggled = field<string[]>("toggled", [], listOf(isText));

export const tab = field("tab", "Overview", isText);
export const table = field("table", "", isText);
export const profile = field("profile", "", isText);
export const isInverted = field("inverted", false, isFlag);
export const isPythonOnly = field("python", false, isFlag);
/** The names of the function that stacks are to start from, of those that are left out of them,
 * and of those whose stacks are left out. */
export const focused = field("focus", "", isText);
export const merged = field<string[]>("merged", [], listOf(isText));
export const dropped = field<string[]>("dropped", [], listOf(isText));
/** The functions from the flame graph's root to the frame that it is zoomed to. */
export const flamePath = field<number[]>("frame", [], listOf(isCount));
/** The path and the line that the source view is to show. */
export const sourceLine = field<Interval | null>("line", null, isPair);
export const theme = field("theme", "", isText);
/** The timeline's part of the window's height, in percent. */
export const split = field("split", 50, (value) => isCount(value) && (value as number) <= 100);

export const isTimelineAlone = field("alone", false, isFlag);

export const problem = signal("");

export const toggle = <T>(list: Signal<T[]>, one: T) =>
  (list.value = list.value.includes(one)
    ? list.value.filter((o) => o !== one)
    : [...list.value, one]);

/** A test for a text that has one of the parts between the bars, in any case. */
export function matcher(text: string) {
  const parts = text
    .toLowerCase()
    .split("|")
    .map((part) => part.trim());
  const terms = parts.some(Boolean) ? parts.filter(Boolean) : [text.trim()];
  return (name: string) => terms.some((term) => name.toLowerCase().includes(term));
}

const searchTest = computed(() => matcher(search.value));
export const matchesSearch = (name: string) => searchTest.value(name);

/** The regions of the selected function, or else of those that match the search. */
export const wantedRegions = computed(() => {
  if (chosen.value) return stacks.regionsWhere((name) => name === chosen.value);
  return search.value ? stacks.regionsMatching(searchTest.value) : undefined;
});
export const wantedStacks = computed(
  () => wantedRegions.value && stacksWith(outline.stacks, wantedRegions.value),
);

function parse(text: string | null): unknown {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}

function load() {
  const stated = new URLSearchParams(location.hash.slice(1));
  batch(() => {
    for (const [name, { value, initial, isValid }] of fields) {
      const found = isText(initial) ? stated.get(name) : parse(stated.get(name));
      value.value = isValid(found) ? found : initial;
    }
  });
}

const address = computed(() => {
  const stated = new URLSearchParams();
  for (const [
    name,
    {
      value: { value },
      initial,
    },
  ] of fields) {
    const text = JSON.stringify(value);
    if (text !== JSON.stringify(initial)) stated.set(name, isText(value) ? value : text);
  }
  return `#${stated}`;
});

const save = () => history.replaceState(null, "", address.peek());

/** Makes a change that the browser's Back button takes back. */
export function jump(change: () => void) {
  const before = address.peek();
  save();
  batch(change);
  if (address.peek() !== before) history.pushState(null, "", address.peek());
}

load();
addEventListener("popstate", load);
// Browsers limit how often the address may change.
effect(() => {
  const timer = address.value === (location.hash || "#") ? undefined : setTimeout(save, 100);
  return () => clearTimeout(timer);
});
