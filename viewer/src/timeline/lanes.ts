// What the timeline is made of, and the lanes of the view of all tracks.

import { greatest, groupBy, isMetric, metricOf, names, outline } from "../data/trace";
import { rows, total, trackAt, trackOf } from "../data/trace";
import { counted } from "../format";

export const ROW = 17;

/** The part of a lane's height in which one row is drawn. Later bands lie over earlier ones. */
export interface Band {
  row: number;
  top: number;
  height: number;
  /** Coloured by the share of time in runtimes, and not by name. */
  isHeat?: boolean;
  isUnlabelled?: boolean;
}

export interface Lane {
  /** It stays the same from one visit to the next. */
  key: string;
  label: string;
  height: number;
  bands: Band[];
  /** What a click on its label selects. Without any, the click folds or unfolds it. */
  tracks: number[];
  isHeading?: boolean;
  children?: Lane[];
  startsOpen?: boolean;
  /** For SMs: the rows that say when they were watched. */
  watched?: number[];
  /** For the graph of busy SMs: the rows of each. */
  sms?: number[][];
  /** The rows of the messages that start or end on it. */
  messages?: number[];
}

const rowsByTrack = groupBy(rows.keys(), (id) => rows[id].location);
export const rowsOf = (track: number, ...kinds: string[]) =>
  (rowsByTrack.get(track) ?? []).filter((id) => kinds.includes(rows[id].kind));

export const trackGroups = groupBy(
  [...outline.tracks.keys()].filter((id) => outline.tracks[id]),
  (id) => trackAt(id).group,
);

export const ofKind = (tracks: number[], ...kinds: string[]) =>
  tracks.filter((id) => kinds.includes(trackAt(id).kind));

/** The time in which code ran on a track. */
export const activity = (track: number) =>
  total(rowsOf(track, "samples", "own_time").map((id) => rows[id].whole[3]));

export function heading(key: string, label: string, children: Lane[], startsOpen: boolean): Lane[] {
  const lane = {
    key,
    label,
    height: 21,
    bands: [],
    tracks: [],
    isHeading: true,
    children,
    startsOpen,
  };
  return children.length ? [lane] : [];
}

/** The spans of a track by their depth, with its samples over the outermost. */
export function eventLanes(track: number): Lane[] {
  const band = (row: number, depth: number) => ({ row, top: 2 + depth * ROW, height: ROW - 1 });
  const bands = rowsOf(track, "spans", "io").map((row) => band(row, rows[row].index));
  bands.push(...rowsOf(track, "samples").map((row) => band(row, 0)));
  const [label, height] = [trackAt(track).name, greatest(bands.map(({ top }) => top)) + ROW + 1];
  const messages = rowsOf(track, "sends", "receives");
  const lanes: Lane[] = bands.length
    ? [{ key: `t${track}`, label, height, bands, tracks: [track], messages }]
    : [];
  for (const row of rowsOf(track, "untimed")) {
    lanes.push({
      key: `r${row}`,
      label: "not timed",
      height: ROW + 3,
      bands: [band(row, 0)],
      tracks: [],
    });
  }
  return lanes;
}

function metricLane(row: number): Lane {
  const [{ name }, track] = [metricOf(rows[row]), trackOf(row)];
  const isAlone = track.kind === "metrics" && (track.device || name.startsWith("process::"));
  const label =
    track.kind === "lost_records" ? track.name : isAlone ? name : `${name}, ${track.name}`;
  const bands = [{ row, top: 2, height: 26 }];
  return { key: `r${row}`, label, height: 30, bands, tracks: [rows[row].location] };
}

function isProminent(row: number) {
  const [{ name, is_prominent }, { kind, device }] = [names.metrics[rows[row].index], trackOf(row)];
  // Nothing is known of the metrics of other accelerators, so all of them are shown.
  if (is_prominent || device === "accelerator") return true;
  return kind === "metrics" && !device && !name.startsWith("process::");
}

/** How many of a GPU's SMs had a block. */
export function busyLanes(tracks: number[]): Lane[] {
  const byIndex = groupBy(ofKind(tracks, "sm"), (id) => trackAt(id).index);
  const sms = [...byIndex.values()].map((all) => all.flatMap((id) => rowsOf(id, "spans")));
  const watched = ofKind(tracks, "sm_windows").flatMap((id) => rowsOf(id, "spans"));
  const lane = {
    key: `b${tracks[0]}`,
    label: "SMs with a block",
    height: 40,
    bands: [],
    tracks: [],
  };
  return sms.length ? [{ ...lane, sms, watched }] : [];
}

const busiest = greatest(ofKind([...trackGroups.values()].flat(), "thread", "cpu").map(activity));

/** An idle thread ran for less than 2% as long as the busiest, and used no traced API. */
function isIdle(tracks: number[]) {
  const ran = total(tracks.map(activity));
  const isThread = ofKind(tracks, "thread", "cpu").length > 0;
  return isThread && ran < busiest / 50 && !ofKind(tracks, "api_calls", "ranges").length;
}

function groupLanes(title: string, tracks: number[]) {
  const drawn = tracks.filter((id) => !["sm", "sm_windows", "warps"].includes(trackAt(id).kind));
  // A thread's calls, waits and counters stay with it.
  const threads = [...groupBy(drawn, (id) => trackAt(id).tid ?? -1 - id).values()];
  const idle = threads.filter(isIdle);
  const metricsOf = (track: number) =>
    (rowsByTrack.get(track) ?? []).filter((id) => isMetric(rows[id]));
  const lanesOf = (threads: number[][]) =>
    threads.flatMap((ids) => [
      ...ids.flatMap(eventLanes),
      ...ids.flatMap(metricsOf).filter(isProminent).map(metricLane),
    ]);
  const isCode = (id: number) => trackAt(id).kind === "thread";
  threads.forEach((ids) => ids.sort((a, b) => Number(isCode(b)) - Number(isCode(a))));
  const busy = threads.filter((ids) => !isIdle(ids));
  const [metrics, events] = [true, false].map((wanted) =>
    busy.filter((ids) => ["metrics", "lost_records"].includes(trackAt(ids[0]).kind) === wanted),
  );
  const others = drawn.flatMap(metricsOf).filter((row) => !isProminent(row));
  const key = `g${tracks[0]}`;
  const children = [
    ...lanesOf(events),
    ...busyLanes(tracks),
    ...lanesOf(metrics),
    ...heading(`${key}i`, counted(idle.length, "idle thread"), lanesOf(idle), false),
    ...heading(`${key}m`, counted(others.length, "more metric"), others.map(metricLane), false),
  ];
  const group = heading(key, title, children, events.length > 0 || !idle.length);
  return group.map((lane) => ({ ...lane, tracks }));
}

/** Devices come first, then the processes that did something, and last the machine's sensors. */
function place(tracks: number[]) {
  const works = ofKind(tracks, "stream", "device_thread", "device_samples").length > 0;
  const threads = ofKind(tracks, "thread", "cpu");
  return works ? 0 : !threads.length ? 2 : isIdle(tracks) ? 3 : 1;
}

export function trackLanes() {
  const groups = [...trackGroups].map(([title, tracks]) => {
    const rank = trackAt(tracks[0]).device ? 0 : (trackAt(tracks[0]).rank ?? 0);
    return { title, tracks, place: place(tracks), rank };
  });
  groups.sort((a, b) => a.place - b.place || a.rank - b.rank);
  return groups.flatMap(({ title, tracks }) => groupLanes(title, tracks));
}
