// The keys that work anywhere on the page.

import { source } from "./data/trace";
import { watched } from "./hooks";
import { goAlong, goToMatch, pan, show, showAround, zoom } from "./navigation";
import { WHOLE, chosen, jump, mode, picked, problem, range, search, tab, tracks } from "./state";
import { isTimelineAlone } from "./state";
import { MODES } from "./timeline/Controls";
import { pointedTime } from "./timeline/Timeline";

async function pickedTime(): Promise<[number, number] | undefined> {
  if (!picked.value) return;
  const [row, start] = picked.value;
  const [items] = await source.items([row], [start, start + 1], 8);
  return [start, start + Math.max(1, items.at(-1)?.[1] ?? 0)];
}

async function moveEdge(isStart: boolean) {
  const [time, [from, to]] = [await pickedTime(), range.value ?? WHOLE];
  if (time)
    range.value = isStart ? [time[0], Math.max(to, time[1])] : [Math.min(from, time[0]), time[1]];
}

async function fit() {
  const time = range.value ?? (await pickedTime());
  if (time) jump(() => showAround(time));
}

async function selectPicked() {
  const time = await pickedTime();
  if (time) jump(() => (range.value = time));
}

function takeBack() {
  if (problem.value) problem.value = "";
  else if (picked.value) picked.value = null;
  else if (chosen.value || search.value) chosen.value = search.value = "";
  else [range.value, tracks.value] = [null, []];
}

const focus = (id: string) => document.querySelector<HTMLInputElement>(id)?.focus();

export function listenToKeys(tabs: string[]) {
  const actions = new Map<string, (event: KeyboardEvent) => unknown>([
    ["w", () => zoom(0.7, pointedTime())],
    ["s", () => zoom(1 / 0.7, pointedTime())],
    ["+", () => zoom(0.5)],
    ["=", () => zoom(0.5)],
    ["-", () => zoom(2)],
    ["a", () => pan(-0.15)],
    ["d", () => pan(0.15)],
    ["0", () => jump(() => show(...WHOLE))],
    ["f", () => watched(fit())],
    ["[", () => watched(moveEdge(true))],
    ["]", () => watched(moveEdge(false))],
    ["r", () => watched(selectPicked())],
    [",", () => goAlong(true)],
    [".", () => goAlong(false)],
    ["q", () => (isTimelineAlone.value = !isTimelineAlone.value)],
    ["n", ({ shiftKey }) => goToMatch(shiftKey)],
    ["/", () => focus("#search")],
    ["g", () => focus("#time")],
    [
      "t",
      () =>
        (mode.value =
          MODES[(MODES.findIndex(({ id }) => id === mode.value) + 1) % MODES.length].id),
    ],
    ["?", () => document.querySelector("dialog")?.showModal()],
    ["escape", () => jump(takeBack)],
    ...tabs.map(
      (title, at) =>
        [`${at + 1}`, () => ([tab.value, isTimelineAlone.value] = [title, false])] as const,
    ),
  ]);
  addEventListener("keydown", (event) => {
    const target = event.target as HTMLElement;
    if (
      target.matches("input:not([type=checkbox]), select") ||
      document.querySelector("dialog[open]")
    ) {
      if (event.key === "Escape") target.blur();
      return;
    }
    const action = actions.get(event.key.toLowerCase());
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}
