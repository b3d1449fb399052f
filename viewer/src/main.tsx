// Lays out the page: the timeline above, one of the other views below, and the details beside them.

import { effect } from "@preact/signals";
import { render } from "preact";
import { isDark } from "./colors";
import { outline } from "./data/trace";
import { pending } from "./hooks";
import { listenToKeys } from "./keys";
import { coverage, isNarrowed, useCosts } from "./selection";
import { chosen, isTimelineAlone, jump, picked, problem, range, split, tab, tracks } from "./state";
import { Timeline } from "./timeline/Timeline";
import { CallTree } from "./views/CallTree";
import { EventDetails } from "./views/EventDetails";
import { Flame } from "./views/Flame";
import { FunctionDetails } from "./views/FunctionDetails";
import { Header } from "./views/Header";
import { Matrix, hasMessages } from "./views/Matrix";
import { Overview } from "./views/Overview";
import { SmUse } from "./views/SmUse";
import { Source } from "./views/Source";
import { Tables } from "./views/Tables";
import "./style/page.css";
import "./style/timeline.css";
import "./style/views.css";
import "./style/details.css";

const VIEWS = Object.entries({
  Overview,
  "Flame graph": Flame,
  "Call tree": CallTree,
  Source,
  Tables,
  ...(outline.summary.sms && { "SM use": SmUse }),
  ...(hasMessages && { Messages: Matrix }),
});

function Splitter() {
  function move(percent: number) {
    if (percent === split.value) return;
    [split.value, isTimelineAlone.value] = [Math.round(Math.max(12, Math.min(88, percent))), false];
  }
  function onPointerMove({ buttons, clientY, currentTarget }: PointerEvent) {
    const { top, height } = (
      (currentTarget as Element).parentElement as Element
    ).getBoundingClientRect();
    if (buttons && (currentTarget as Element).matches(":active"))
      move((100 * (clientY - top)) / height);
  }
  return (
    <div
      role="separator"
      aria-label="Height of the timeline"
      aria-valuenow={split.value}
      tabIndex={0}
      onPointerDown={({ currentTarget, pointerId }) => currentTarget.setPointerCapture(pointerId)}
      onPointerMove={onPointerMove}
      onKeyDown={({ key }) =>
        move(split.value + (key === "ArrowDown" ? 5 : key === "ArrowUp" ? -5 : 0))
      }
    />
  );
}

function Views() {
  const isCurrent = useCosts();
  const [title, View] = VIEWS.find(([title]) => title === tab.value) ?? VIEWS[0];
  return (
    <section class={`views ${isCurrent ? "" : "stale"}`}>
      <div class="tabs">
        <div role="tablist">
          {VIEWS.map(([one]) => (
            <button
              role="tab"
              aria-selected={one === title}
              onClick={() => ([tab.value, isTimelineAlone.value] = [one, false])}
            >
              {one}
            </button>
          ))}
        </div>
        <output id="selection">{coverage.value}</output>
        {isNarrowed.value && (
          <button onClick={() => jump(() => ([range.value, tracks.value] = [null, []]))}>
            Clear
          </button>
        )}
      </div>
      {!isTimelineAlone.value && <View />}
    </section>
  );
}

function Details() {
  if (!picked.value && !chosen.value) return null;
  return (
    <aside class="scrolls" aria-label="Details">
      {chosen.value && <FunctionDetails name={chosen.value} />}
      {picked.value && <EventDetails event={picked.value} />}
    </aside>
  );
}

function Problem() {
  if (!problem.value) return null;
  return (
    <p role="alert">
      {problem.value} <button onClick={() => (problem.value = "")}>Close</button>
    </p>
  );
}

document.title = `${outline.summary.title.slice(0, 200)} · Vesper`;
effect(() => void (document.documentElement.dataset.theme = isDark.value ? "dark" : "light"));
effect(() => void (document.body.ariaBusy = `${pending.value > 0}`));
listenToKeys(VIEWS.map(([title]) => title));
document.body.replaceChildren();
render(
  <>
    <Header />
    <main>
      <Timeline />
      <Splitter />
      <Views />
    </main>
    <Details />
    <Problem />
  </>,
  document.body,
);
