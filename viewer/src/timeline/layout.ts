// Which lanes are shown, and where: after folding, hiding, filtering and pinning.

import { computed } from "@preact/signals";
import { hidden, matcher, pinned, toggled, trackFilter } from "../state";
import type { Lane } from "./lanes";

export interface Placed {
  lane: Lane;
  top: number;
  depth: number;
  isOpen: boolean;
}

const isOpen = (lane: Lane) => !!lane.startsOpen !== toggled.value.includes(lane.key);

/** The way down to the first lane that passes a test. */
export function pathTo(lanes: Lane[], test: (lane: Lane) => boolean): Lane[] | undefined {
  for (const lane of lanes) {
    const rest = test(lane) ? [] : lane.children && pathTo(lane.children, test);
    if (rest) return [lane, ...rest];
  }
}

/** Unfolds and unhides what keeps the last lane of a path from being shown. */
export function uncover(path: Lane[]) {
  const closed = path.slice(0, -1).filter((lane) => !isOpen(lane));
  const [keys, before] = [closed.map(({ key }) => key), toggled.value];
  toggled.value = [...before, ...keys].filter((key) => before.includes(key) !== keys.includes(key));
  hidden.value = hidden.value.filter((key) => !path.some((lane) => lane.key === key));
  if (!path.some(matches)) trackFilter.value = "";
}

const filterTest = computed(() => matcher(trackFilter.value));
const matches = (lane: Lane) => filterTest.value(lane.label);

export function layOut(lanes: Lane[]) {
  const placed: Placed[] = [];
  let top = 0;
  function place(lane: Lane, depth: number, isMatched: boolean) {
    isMatched ||= matches(lane);
    if (hidden.value.includes(lane.key) || !(isMatched || pathTo([lane], matches))) return;
    const entry = { lane, top, depth, isOpen: !isMatched || isOpen(lane) };
    placed.push(entry);
    top += lane.height;
    const children = entry.isOpen ? lane.children : undefined;
    for (const child of children ?? []) if (!isPinned(child)) place(child, depth + 1, isMatched);
  }
  const isPinned = (lane: Lane) => pinned.value.includes(lane.key);
  for (const key of pinned.value) {
    const lane = pathTo(lanes, (lane) => lane.key === key)?.at(-1);
    if (lane) place(lane, 0, true);
  }
  const pinnedHeight = top;
  for (const lane of lanes) if (!isPinned(lane)) place(lane, 0, false);
  return { placed, pinnedHeight, height: top };
}

/** The lanes that can be seen, with their tops on the screen. Pinned ones do not scroll away. */
export function inSight(layout: ReturnType<typeof layOut>, scrolled: number, height: number) {
  const fixed = layout.pinnedHeight < height / 2 ? layout.pinnedHeight : 0;
  const moved = layout.placed.map((one) =>
    one.top < fixed ? one : { ...one, top: one.top - scrolled },
  );
  const isFixed = (at: number) => layout.placed[at].top < fixed;
  const scrolling = moved.filter(
    ({ lane, top }, at) => !isFixed(at) && top + lane.height > fixed && top < height,
  );
  // The pinned come last, so that they are drawn over the others.
  return { all: moved, shown: [...scrolling, ...moved.filter((_, at) => isFixed(at))], fixed };
}
