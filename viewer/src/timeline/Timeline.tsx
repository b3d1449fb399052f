// The timeline: it fetches what is in view, draws it, and takes the pointer and the arrow keys.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { isDark, type Look } from "../colors";
import { source } from "../data/trace";
import type { Bar, Interval } from "../data/types";
import { useAnswer, useViewport, watched } from "../hooks";
import { goAlong, goTo, pan, show, showAround, sought, zoom } from "../navigation";
import * as state from "../state";
import { Tooltip } from "../views/Tooltip";
import { Axis, Legend, MODES, Toolbar } from "./Controls";
import { Label } from "./Label";
import { ROW, trackLanes, type Lane } from "./lanes";
import { inSight, layOut, pathTo, uncover, type Placed } from "./layout";
import { rankLanes, smLanes } from "./maps";
import { messagesIn } from "./messages";
import { paint, type Scene } from "./paint";
import { hitAt, otherEdge, timeAt } from "./pointer";

const LABELS = 210;

interface Drag {
  x: number;
  view: Interval;
  /** The end of the selection that stays where it is. */
  anchor: number;
  pans: boolean;
  hasMoved: boolean;
}

/** The time under the pointer, while that is on the timeline. */
export let pointedTime: () => number | undefined = () => undefined;

function lanesOf(mode: string, room: number, isCompact: boolean) {
  if (mode === "sms") return smLanes(isCompact);
  return mode === "ranks" ? rankLanes(room, isCompact) : trackLanes();
}

/** Thin lanes, and the many rows behind a graph of SMs, are fetched more coarsely. */
function useContent(shown: Placed[], view: Interval, width: number) {
  const rowsOf = (lanes: Placed[]) => lanes.flatMap(({ lane }) => lane.bands.map(({ row }) => row));
  const windows = shown.flatMap(({ lane }) => lane.watched ?? []);
  const fine = new Set([...rowsOf(shown.filter(({ lane }) => lane.height > 8)), ...windows]);
  const rest = [...rowsOf(shown), ...shown.flatMap(({ lane }) => lane.sms?.flat() ?? [])];
  const groups = [[...fine], [...new Set(rest)].filter((row) => !fine.has(row))];
  const messageRows = shown.flatMap(({ lane }) => lane.messages ?? []);
  const [content, isCurrent] = useAnswer([groups, messageRows, view, width], async () => {
    const pixel = (view[1] - view[0]) / Math.max(width, 1);
    // A sample just past the view reaches back into it.
    const range: Interval = [view[0], view[1] + (view[1] - view[0]) / 10 + 1];
    const [messages, ...answers] = await Promise.all([
      messagesIn(messageRows, view),
      ...groups.map((rows, at) =>
        rows.length ? source.bars(rows, range, pixel * (at ? 5 : 2)) : [],
      ),
    ]);
    const bars = answers.flat();
    return {
      bars: new Map<number, Bar[]>(groups.flat().map((row, at) => [row, bars[at]])),
      messages,
    };
  });
  return {
    bars: content?.bars ?? new Map<number, Bar[]>(),
    messages: content?.messages,
    isCurrent,
  };
}

/** Left and right go along the picked event's row. Up and down go to the next row that has any. */
async function step(key: string, placed: Placed[]) {
  const all = placed.flatMap(({ lane }) => lane.bands.map(({ row }) => row));
  const [row, time] = state.picked.value ?? [-1, state.view.value[0]];
  if (row >= 0 && (key === "ArrowLeft" || key === "ArrowRight"))
    return goAlong(key === "ArrowLeft");
  const next = all[row < 0 ? 0 : all.indexOf(row) + (key === "ArrowUp" ? -1 : 1)];
  if (next === undefined) return;
  const near = (is_backwards: boolean) =>
    goTo({ rows: [next], after: [time, next + 1], is_backwards });
  return (await near(true)) || near(false);
}

export function Timeline() {
  const { ref, height, top: scrolled, width: outerWidth } = useViewport();
  const canvas = useRef<HTMLCanvasElement>(null);
  const drag = useRef<Drag>();
  const [pointer, setPointer] = useState<MouseEvent>();
  const [looks, setLooks] = useState<Look[]>([]);

  const mode = MODES.some(({ id }) => id === state.mode.value) ? state.mode.value : "tracks";
  const [view, isCompact, width] = [
    state.view.value,
    state.isCompact.value,
    Math.max(0, outerWidth - LABELS),
  ];
  const room = mode === "ranks" ? height : 0;
  const lanes = useMemo(() => lanesOf(mode, room, isCompact), [mode, room, isCompact]);
  const choices = [
    state.pinned.value,
    state.hidden.value,
    state.toggled.value,
    state.trackFilter.value,
  ];
  const layout = useMemo(() => layOut(lanes), [lanes, ...choices]);
  const { all, shown, fixed } = useMemo(
    () => inSight(layout, scrolled, height),
    [layout, scrolled, height],
  );
  const { bars, messages, isCurrent } = useContent(shown, view, width);
  const messageHeights = useMemo(() => {
    const middle = ({ lane, top }: Placed) =>
      top +
      lane.height -
      (mode === "ranks" ? (lane.bands.at(-1)?.height ?? lane.height) : ROW + 2) / 2;
    return new Map(
      all.flatMap((one) => (one.lane.messages ?? []).map((row) => [row, middle(one)])),
    );
  }, [all]);
  const scene: Scene = {
    view,
    width,
    height,
    lanes: shown,
    fixed,
    bars,
    messages: messages ?? [],
    messageHeights,
  };

  const marks = [state.picked.value, state.range.value, state.wantedStacks.value, isDark.value];
  useLayoutEffect(() => {
    const drawn = canvas.current && width ? paint(canvas.current, scene) : [];
    if (drawn.join() !== looks.join()) setLooks(drawn);
    if (isCurrent && width) performance.mark("drawn");
  }, [view, width, shown, bars, ...marks]);

  useLayoutEffect(() => {
    const wanted = new Set(sought.value);
    const has = ({ bands, messages = [] }: Lane) =>
      [...bands.map(({ row }) => row), ...messages].some((row) => wanted.has(row));
    const path = wanted.size ? pathTo(lanes, has) : undefined;
    if (wanted.size && !path && mode !== "tracks") return void (state.mode.value = "tracks");
    const placed = layout.placed.find(({ lane }) => lane === path?.at(-1));
    if (path && !placed) return uncover(path);
    const isShown =
      placed &&
      all.some(
        ({ lane, top }) =>
          lane === placed.lane && top >= 0 && top + Math.min(lane.height, 40) <= height,
      );
    if (placed && !isShown) ref.current?.scrollTo(0, placed.top - height / 2);
    if (wanted.size) sought.value = [];
  }, [sought.value, layout]);

  const placeOf = ({ clientX, clientY }: MouseEvent) => {
    const { left, top } = (canvas.current as HTMLElement).getBoundingClientRect();
    return [clientX - left, clientY - top] as const;
  };
  pointedTime = () => pointer && timeAt(scene, placeOf(pointer)[0]);

  function onPointerDown(event: PointerEvent) {
    if (event.button > 1) return;
    canvas.current?.setPointerCapture(event.pointerId);
    const [x] = placeOf(event);
    drag.current = {
      x,
      view,
      anchor: otherEdge(scene, state.range.value, x) ?? timeAt(scene, x),
      pans: event.shiftKey || event.button === 1,
      hasMoved: false,
    };
  }

  function onPointerMove(event: PointerEvent) {
    const [[x], held] = [placeOf(event), drag.current];
    setPointer(event);
    if (!held || !(held.hasMoved || Math.abs(x - held.x) > 3)) return;
    held.hasMoved = true;
    const shift = ((held.x - x) * (held.view[1] - held.view[0])) / width;
    if (held.pans) return show(held.view[0] + shift, held.view[1] + shift);
    const ends = [held.anchor, timeAt(scene, Math.max(0, Math.min(width, x)))].map(Math.round);
    if (ends[0] !== ends[1]) state.range.value = [Math.min(...ends), Math.max(...ends)];
  }

  function onPointerUp(event: PointerEvent) {
    const isClick = drag.current?.hasMoved === false;
    drag.current = undefined;
    if (!isClick) return;
    const { event: found, bar, lane } = hitAt(scene, ...placeOf(event)) ?? {};
    if (found) state.picked.value = found;
    else if (bar) state.jump(() => showAround([bar[0], bar[0] + bar[1]], 8));
    else if (lane?.sms && mode !== "sms") state.jump(() => (state.mode.value = "sms"));
    else state.jump(() => (state.picked.value = state.range.value = null));
  }

  function onWheel(event: WheelEvent) {
    const { deltaX, deltaY, ctrlKey, metaKey, shiftKey } = event;
    if (ctrlKey || metaKey) zoom(1.003 ** deltaY, timeAt(scene, placeOf(event)[0]));
    else if (shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) pan((deltaX || deltaY) / width);
    else return;
    event.preventDefault();
  }

  function onKeyDown(event: KeyboardEvent) {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    watched(step(event.key, layout.placed));
  }

  const hit = pointer && !drag.current?.hasMoved ? hitAt(scene, ...placeOf(pointer)) : undefined;
  const isOnEdge =
    pointer && otherEdge(scene, state.range.value, placeOf(pointer)[0]) !== undefined;
  const thin = shown.filter(
    ({ lane, top }) => lane.height < 12 && (top + scrolled) % 18 < lane.height,
  );
  const labelled = shown.filter((one) => one.lane.height >= 12 || thin.includes(one));
  return (
    <section
      class="timeline"
      style={{
        height: state.isTimelineAlone.value ? "calc(100% - 35px)" : `${state.split.value}%`,
        "--labels": `${LABELS}px`,
      }}
    >
      <Toolbar current={mode} />
      <Axis width={width} time={view} />
      <div class="lanes" ref={ref} tabIndex={0} aria-label="Timeline" onKeyDown={onKeyDown}>
        <div style={{ height: Math.max(layout.height, height) }}>
          <div class="screen" style={{ height }}>
            {labelled.map((placed) => (
              <Label key={placed.lane.key} placed={placed} />
            ))}
            <canvas
              ref={canvas}
              style={{ width, height, cursor: isOnEdge ? "col-resize" : "" }}
              onPointerLeave={() => setPointer(undefined)}
              {...{ onPointerDown, onPointerMove, onPointerUp, onWheel }}
            />
          </div>
        </div>
      </div>
      <Legend current={mode} looks={looks} hasTooManyMessages={messages === null} />
      {hit && pointer && <Tooltip at={pointer} lines={hit.lines} />}
    </section>
  );
}
