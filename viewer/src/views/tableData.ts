// The tables: those that the viewer adds up from the selection's costs, and the report's.

import {
  groupBy,
  isMetric,
  metricOf,
  outline,
  paths,
  rowsWhere,
  stacks,
  total,
} from "../data/trace";
import type { Cell, Cost, ReportTable, Track } from "../data/types";
import { baseName, count, duration, instant, quantity, share, withMicro } from "../format";
import {
  goToFunction,
  goToLongest,
  goToSource,
  goToTrack,
  select,
  show,
  sought,
} from "../navigation";
import { amountText, compareNames, lineKey, totalsBy, type Sum } from "../profile";
import { profiles, type Profile } from "../selection";
import { jump, view } from "../state";
import { totalText } from "./ProfileBar";

export interface TableRow {
  cells: Cell[];
  /** The function that it is about. */
  name?: string;
  /** Leads to its place in time. */
  go?: () => unknown;
}

export interface TableData {
  title: string;
  note: string;
  columns: string[];
  rows(): TableRow[];
  isFromReport?: boolean;
}

const text = (value: string): Cell => [value, null];
const time = (ns: number): Cell => [duration(ns), ns];
const number = (value: number): Cell => [count(value), value];
const about = (name: string) => ({ name, go: () => goToFunction(name) });

function profileTables(profile: Profile): TableData[] {
  const { measure, label, entries, whole, functions } = profile;
  const part = ({ weight }: Sum): Cell => [
    share(weight / whole.value.weight),
    weight / whole.value.weight,
  ];
  const amount = (sum: Sum): Cell => [
    amountText(measure, sum),
    measure.is_timed ? sum.ns : sum.weight,
  ];
  const [name, by] = [measure.name, label.slice(measure.name.length).replace(" samples", "")];
  const unit = measure.is_timed ? "time" : "count";
  const functionRows = () =>
    functions.value.map(({ stack, self, total }) => ({
      cells: [
        part(self),
        part(total),
        amount(self),
        amount(total),
        text(stacks.name(stack)),
        text(baseName(stacks.binary(stack))),
      ],
      ...about(stacks.name(stack)),
    }));
  const lineRows = () =>
    totalsBy(stacks, entries.value, (frame) => lineKey(stacks, frame)).map(
      ({ stack, self, total }) => {
        const [path, line] = stacks.place(stack) ?? [];
        return {
          cells: [
            part(self),
            part(total),
            text(`${baseName(paths[path ?? 0])}:${line}`),
            text(stacks.name(stack)),
          ],
          name: stacks.name(stack),
          go: () => (goToSource(stack), goToFunction(stacks.name(stack))),
        };
      },
    );
  const note = totalText(profile);
  const tables = [
    {
      title: `${name} functions${by}`,
      note,
      columns: ["self", "total", `self ${unit}`, `total ${unit}`, "function", "binary"],
      rows: functionRows,
    },
    {
      title: `${name} lines${by}`,
      note,
      columns: ["self", "total", "line", "function"],
      rows: lineRows,
    },
  ];
  return stacks.tables.places.length ? tables : [tables[0]];
}

/** The spans of each name, whatever their callers. */
function spanTotals(costs: Cost[]) {
  return [...groupBy(costs, ([stack]) => stacks.name(stack))].map(([name, all]) => {
    const [count, untimed, ns] = [1, 2, 3].map((field) => total(all.map((cost) => cost[field])));
    return {
      name,
      count,
      untimed,
      ns,
      max: all.reduce((most, cost) => Math.max(most, cost[4]), 0),
    };
  });
}

const shortNames = new Map(outline.summary.short_names);
const wholeNames = new Map(outline.summary.short_names.map(([name, short]) => [short, name]));

function spanRows(profile: Profile, costs: Cost[], hasKind: boolean) {
  return spanTotals(costs).map(({ name, count, untimed, ns, max }): TableRow => {
    const timed = (value: number): Cell => (count > untimed ? time(value) : ["-", -1]);
    const extra = hasKind ? text(profile.label) : untimed ? number(untimed) : (["-", -1] as Cell);
    return {
      cells: [
        timed(ns),
        number(count),
        timed(ns / (count - untimed)),
        timed(max),
        extra,
        text(shortNames.get(name) ?? name),
      ],
      ...about(name),
    };
  });
}

const byTime = (rows: TableRow[]) =>
  rows.sort(
    (a, b) =>
      (b.cells[0][1] ?? 0) - (a.cells[0][1] ?? 0) || compareNames(a.name ?? "", b.name ?? ""),
  );

/** The report has this table where the trace lacks the times of some launches. */
export const ESTIMATED_KERNELS = "Kernels, estimated";

export function ownTables() {
  const tables = profiles.filter(({ measure }) => measure.is_profile).flatMap(profileTables);
  const streams = profiles.find(({ measure }) => measure.name === "stream");
  if (streams) {
    const kernels = () => streams.costs.value.filter(([stack]) => stacks.role(stack) !== "copy");
    const columns = ["time", "launches", "mean", "max", "untimed", "kernel"];
    tables.push({
      title: "Kernels",
      note: outline.summary.tables.some(({ title }) => title === ESTIMATED_KERNELS)
        ? "times leave out the launches that were not timed or not watched"
        : "",
      columns,
      rows: () => byTime(spanRows(streams, kernels(), false)),
    });
  }
  const others = profiles.filter((one) => !one.measure.is_profile && one !== streams);
  if (others.length) {
    const rows = () => byTime(others.flatMap((one) => spanRows(one, one.costs.value, true)));
    tables.push({
      title: "Calls, ranges and waits",
      note: "",
      columns: ["time", "count", "mean", "max", "kind", "name"],
      rows,
    });
  }
  return tables;
}

/** Where a row of the report leads, going by the names of its columns. */
function destination(columns: string[], cells: Cell[]): Omit<TableRow, "cells"> {
  const cell = (...names: string[]) =>
    names.map((name) => cells[columns.indexOf(name)]).find(Boolean);
  const [from, idle, at] = ["from", "idle", "at"].map((name) => cell(name)?.[1]);
  const shown = cell("function", "name", "in", "call", "kernel", "range", "kind")?.[0];
  const bare = shown?.replace(/^\* /, "");
  const name = bare && (wholeNames.get(bare) ?? bare);
  const owner = cell("thread", "slowest", "where", "process", "device")?.[0];
  const [metric, rank] = [
    cell("metric")?.[0],
    parseInt(cell("rank", "ranks")?.[0] ?? owner?.replace(/^rank /, "") ?? ""),
  ];
  const isOwner = (track: Track) =>
    track.rank === rank || [track.name, track.group].some((name) => owner?.includes(name));
  if (from != null && idle != null)
    return { go: () => jump(() => (select([from, from + idle]), goToTrack(isOwner))) };
  if (at != null) {
    const half = () => Math.min(view.value[1] - view.value[0], 1e9) / 2;
    return {
      go: () =>
        jump(() => (show(at - half(), at + half()), goToTrack(({ kind }) => kind === "marks"))),
    };
  }
  if (metric) {
    const isIt = (track: Track) => !track.device || isOwner(track);
    return {
      go: () =>
        (sought.value = rowsWhere(
          (row, track) => isMetric(row) && metricOf(row).name === metric && isIt(track),
        )),
    };
  }
  const reason = cell("reason")?.[0];
  if (reason) return about(`stall: ${reason}`);
  const caller = cell("called by")?.[0];
  if (name && caller && knownNames.has(name)) {
    // A wait has the ranks that waited. A call has their number, and the one with the most time.
    const waiter = parseInt(cell("on rank", "ranks")?.[0] ?? "");
    return { go: () => goToLongest(name, caller, waiter >= 0 ? waiter : undefined) };
  }
  if (name && knownNames.has(name)) return about(name);
  if (cell("file")) return { go: () => goToTrack(({ kind }) => kind === "io") };
  return owner || rank >= 0 ? { go: () => goToTrack(isOwner) } : {};
}

const knownNames = new Set(stacks.tables.functions.map(([name]) => name));

export function reportTable({ title, note, columns, rows }: ReportTable): TableData {
  // The text report gives a metric's unit a column. Here each number has it, as on the timeline.
  const unit = title === "Metrics" ? columns.indexOf("unit") : -1;
  const shown = (cells: Cell[]) =>
    cells.map(([text, value], at): Cell => {
      if (value === null || text === "-") return [text, value];
      if (["from", "at"].includes(columns[at]) && /s$/.test(text))
        return [instant(value, 1e3), value];
      return [unit < 0 ? withMicro(text) : quantity(value, cells[unit][0]), value];
    });
  const withoutUnit = <T>(all: T[]) => all.filter((_, at) => at !== unit);
  return {
    title,
    note,
    columns: withoutUnit(columns),
    rows: () =>
      rows.map((cells) => ({ cells: withoutUnit(shown(cells)), ...destination(columns, cells) })),
    isFromReport: true,
  };
}
