// The lanes of the two views that have a row for each SM and for each rank.

import { greatest, groupBy, measures, rows, trackAt } from "../data/trace";
import { activity, busyLanes, eventLanes, heading, ofKind, rowsOf, trackGroups } from "./lanes";
import type { Band, Lane } from "./lanes";

const WARP = 6;
const everyTrack = [...trackGroups.values()].flat();

export const hasSms = ofKind(everyTrack, "sm").length > 0;

/** A GPU's SM numbers by GPC. The last group may be of those whose GPC is not known. */
export function gpcsOf(gpu: string) {
  const sms = ofKind(trackGroups.get(gpu) ?? [], "sm").map(trackAt);
  const gpcs = sms.find((track) => track.gpcs)?.gpcs ?? [];
  const numbers = [...new Set([...gpcs.keys(), ...sms.map((track) => track.index ?? 0)])];
  const groups = groupBy(
    numbers.sort((a, b) => a - b),
    (sm) => gpcs[sm] ?? Infinity,
  );
  const unknown = groups.size > 1 ? "no known GPC" : "SMs";
  return [...groups]
    .sort((a, b) => a[0] - b[0])
    .map(([gpc, sms]) => ({ title: gpc < Infinity ? `GPC ${gpc}` : unknown, sms }));
}

/** A lane for each sub-core of an SM, with a band for each of its warp slots. */
function warpLanes(key: string, warps: number[]): Lane[] {
  const cores = [...groupBy(warps, (row) => rows[row].slot % 4)].sort((a, b) => a[0] - b[0]);
  const each = Math.max(WARP, 13 / Math.ceil(warps.length / cores.length));
  return cores.map(([core, slots]) => ({
    key: `${key}w${core}`,
    label: `sub-core ${core} (inferred)`,
    height: Math.max(15, Math.ceil(slots.length * each) + 2),
    bands: slots.map((row, at) => ({ row, top: 1 + at * each, height: each - 1 })),
    tracks: [],
  }));
}

function gpuLanes(gpu: string, tracks: number[], isCompact: boolean) {
  const [busy] = busyLanes(tracks);
  if (!busy) return [];
  const bySm = groupBy(ofKind(tracks, "sm"), (id) => trackAt(id).index);
  const allWarps = ofKind(tracks, "warps").flatMap((id) => rowsOf(id, "warps"));
  const warps = groupBy(allWarps, (row) => rows[row].index);
  const smLane = (sm: number): Lane => {
    const [key, own] = [
      `s${tracks[0]}.${sm}`,
      (bySm.get(sm) ?? []).flatMap((id) => rowsOf(id, "spans")),
    ];
    const height = isCompact ? 3 : Math.max(15, own.length * 7);
    // Kernels that share the SM lie side by side.
    const each = (height - (isCompact ? 0 : 1)) / own.length;
    const bands = own.map((row, at) => ({ row, top: at * each, height: each }));
    const children = warps.has(sm) && !isCompact ? warpLanes(key, warps.get(sm) ?? []) : undefined;
    return { key, label: `SM ${sm}`, height, bands, tracks: [], watched: busy.watched, children };
  };
  const gpcs = gpcsOf(gpu).flatMap(({ title, sms }, at) => {
    const lanes = sms.map(smLane);
    return isCompact ? lanes : heading(`s${tracks[0]}g${at}`, title, lanes, true);
  });
  const streams = ofKind(tracks, "stream").flatMap(eventLanes);
  return heading(`s${tracks[0]}`, gpu, [...streams, busy, ...gpcs], true);
}

export function smLanes(isCompact: boolean) {
  return [...trackGroups].flatMap(([gpu, tracks]) => gpuLanes(gpu, tracks, isCompact));
}

const byRank = groupBy(everyTrack, (id) => trackAt(id).rank ?? -1);
byRank.delete(-1);

export const rankCount = byRank.size;
export const tracksOfRank = (rank: number) => byRank.get(rank) ?? [];

/** Each rank is shown by its busiest thread, which may be on a VE, and by its calls of MPI. */
export function rankLanes(room: number, isCompact: boolean) {
  const height = isCompact ? 3 : Math.max(15, Math.min(44, Math.floor(room / rankCount)));
  const ranks = [...byRank].sort((a, b) => a[0] - b[0]);
  return ranks.map(([rank, tracks]): Lane => {
    const threads = ofKind(tracks, "thread", "device_thread");
    const most = greatest(threads.map(activity));
    const busiest = threads.find((id) => activity(id) === most) ?? -1;
    const isMpi = (row: number) => measures[rows[row].measure ?? -1]?.name === "MPI api_calls";
    const calls = tracks
      .flatMap((id) => rowsOf(id, "spans"))
      .filter((row) => isMpi(row) && !rows[row].index);
    const [top, inner] = isCompact ? [0, height] : [1, height - 2];
    // Where there is room, the calls lie below the samples. Otherwise they lie over them.
    const isSplit = calls.length > 0 && inner >= 26;
    const each = isSplit ? Math.floor(inner / 2) : inner;
    const band = (row: number): Band => ({
      row,
      top: top + (isSplit && isMpi(row) ? each : 0),
      height: each,
      isHeat: !isMpi(row),
      isUnlabelled: calls.length > 0 && !isSplit && !isMpi(row),
    });
    const { host } = trackAt(tracks[0]);
    return {
      key: `k${rank}`,
      label: `rank ${rank}${host ? ` on ${host}` : ""}`,
      height,
      bands: [...rowsOf(busiest, "own_time", "samples"), ...calls].map(band),
      tracks,
      messages: tracks.flatMap((id) => rowsOf(id, "sends", "receives")),
    };
  });
}
