// The top of the page: the trace's title, the search, the way to a time, and the help.

import { isDark } from "../colors";
import { outline } from "../data/trace";
import { counted, parseTimes } from "../format";
import { pending } from "../hooks";
import { goToMatch, select, show } from "../navigation";
import { WHOLE, chosen, jump, picked, problem, search, theme, view, wantedRegions } from "../state";

const KEYS = [
  ["drag", "select a time, or move one of its ends. Shift and drag pans"],
  ["click", "show an event's details, or select a track by its label"],
  ["W S, + −, Ctrl and wheel", "zoom"],
  ["A D, Shift and wheel", "pan"],
  ["F, 0", "fit the selection, fit all"],
  ["arrow keys", "go from event to event, or from frame to frame"],
  [", .", "go to the previous or the next event of the track"],
  ["R, [ ]", "select the picked event's time, or start or end the selection there"],
  ["/", "search functions and libraries; a|b finds either"],
  ["Enter or N, with Shift", "go to the next match, or to the previous"],
  ["*", "in the call tree, unfold all below a row"],
  ["G", "go to a time such as 1.5s, or select one such as 250-300ms"],
  ["T, 1 to 7", "choose the timeline, and the view below it"],
  ["Q", "give the timeline the whole window"],
  ["Esc", "take back the event, then the function, then the time and the tracks"],
  ["Back, in the browser", "undo a jump"],
];

function goToTime(text: string) {
  const [from, to] = parseTimes(text) ?? [];
  if (from === undefined)
    return (problem.value = "Give a time such as 1.5s, or two such as 250-300ms.");
  if (from > WHOLE[1] || (to ?? from) < WHOLE[0])
    return (problem.value = "The trace does not reach that time.");
  const half = Math.min(view.value[1] - view.value[0], (WHOLE[1] - WHOLE[0]) / 20) / 2;
  problem.value = "";
  jump(() => (to === undefined ? show(from - half, from + half) : select([from, to])));
}

export function Header() {
  const { title } = outline.summary;
  return (
    <header class={pending.value ? "busy" : ""}>
      <span class="brand">Vesper</span>
      <h1 title={title}>{title}</h1>
      {search.value && !chosen.value && (
        <small>{counted(wantedRegions.value?.length ?? 0, "name")}</small>
      )}
      <input
        id="search"
        type="search"
        placeholder="Search functions and kernels  /"
        value={search.value}
        onInput={({ currentTarget }) => {
          [search.value, chosen.value, picked.value] = [currentTarget.value, "", null];
        }}
        onKeyDown={({ key, shiftKey }) => key === "Enter" && goToMatch(shiftKey)}
      />
      <input
        id="time"
        placeholder="Go to time  G"
        onKeyDown={({ key, currentTarget }) => key === "Enter" && goToTime(currentTarget.value)}
      />
      <button id="theme" onClick={() => (theme.value = isDark.value ? "light" : "dark")}>
        {isDark.value ? "Light" : "Dark"}
      </button>
      <button id="help" onClick={() => document.querySelector("dialog")?.showModal()}>
        Keys
      </button>
      <dialog onClick={({ currentTarget }) => currentTarget.close()}>
        <dl>
          {KEYS.map(([keys, effect]) => (
            <div>
              <dt>{keys}</dt>
              <dd>{effect}</dd>
            </div>
          ))}
        </dl>
      </dialog>
    </header>
  );
}
