// What surrounds the lanes: the toolbar, the time axis and the legend.

import { color, css, heat, type Look } from "../colors";
import { outline, source } from "../data/trace";
import type { Interval } from "../data/types";
import { instant, interval } from "../format";
import { show, showAround, zoom } from "../navigation";
import { WHOLE, hidden, isCompact, jump, mode, range, trackFilter, view } from "../state";
import { hasSms, rankCount } from "./maps";

export const MODES = [
  { id: "tracks", label: "Tracks" },
  ...(hasSms ? [{ id: "sms", label: "SMs" }] : []),
  ...(rankCount > 1 ? [{ id: "ranks", label: "Ranks" }] : []),
];

export function Toolbar({ current }: { current: string }) {
  return (
    <div class="toolbar">
      <nav aria-label="Timeline">
        {MODES.map(({ id, label }) => (
          <button aria-pressed={id === current} onClick={() => jump(() => (mode.value = id))}>
            {label}
          </button>
        ))}
      </nav>
      <input
        id="track-filter"
        type="search"
        placeholder="Filter tracks"
        value={trackFilter.value}
        onInput={({ currentTarget }) => (trackFilter.value = currentTarget.value)}
      />
      {current !== "tracks" && (
        <label>
          <input
            type="checkbox"
            checked={isCompact.value}
            onChange={() => (isCompact.value = !isCompact.value)}
          />
          Compact
        </label>
      )}
      {hidden.value.length > 0 && (
        <button onClick={() => (hidden.value = [])}>Show {hidden.value.length} hidden</button>
      )}
      <output id="view">{interval(view.value)}</output>
      <button aria-label="Zoom out" onClick={() => zoom(2)}>
        −
      </button>
      <button aria-label="Zoom in" onClick={() => zoom(0.5)}>
        +
      </button>
      <button disabled={!range.value} onClick={() => jump(() => showAround(range.value ?? WHOLE))}>
        Fit selection
      </button>
      <button onClick={() => jump(() => show(...WHOLE))}>Fit all</button>
    </div>
  );
}

/** The ticks, and above them where the view lies in the whole trace. */
export function Axis({ width, time: [from, to] }: { width: number; time: Interval }) {
  const least = ((to - from) * (to - from < 1e5 ? 130 : 100)) / Math.max(width, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = Math.max(1, power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10));
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time < to; time += step) ticks.push(time);
  const scale = width / (WHOLE[1] - WHOLE[0]);
  return (
    <div class="axis" style={{ width }}>
      <b style={{ left: (from - WHOLE[0]) * scale, width: Math.max(3, (to - from) * scale) }} />
      {ticks.map((time) => (
        <span style={{ left: ((time - from) / (to - from)) * width }}>{instant(time, step)}</span>
      ))}
    </div>
  );
}

interface LegendProps {
  current: string;
  looks: Look[];
  hasTooManyMessages: boolean;
}

export function Legend({ current, looks, hasTooManyMessages }: LegendProps) {
  const hatch = "repeating-linear-gradient(-45deg, var(--soft) 0 1px, transparent 1px 3px)";
  const entries: string[][] = looks.map((look) => [look, color(look)]);
  if (current === "ranks") {
    entries.unshift([
      "from compute to MPI and other runtimes",
      `linear-gradient(90deg, ${css(heat(0))}, ${css(heat(1))})`,
    ]);
  }
  if (current === "sms") entries.push(["idle", "var(--cold)"], ["not watched", hatch]);
  if (outline.summary.pauses.length) entries.push(["paused", hatch]);
  return (
    <div class="legend">
      {entries.map(([label, background]) => (
        <span>
          <i style={{ background }} />
          {label}
        </span>
      ))}
      {hasTooManyMessages && !source.edges && <em>Zoom in to see the messages.</em>}
      {source.edges && <em>This page holds an overview. --serve shows each event.</em>}
    </div>
  );
}
