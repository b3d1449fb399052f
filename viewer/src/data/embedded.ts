// The data of `report --html`, which is in the page. It answers as the server does.

import { stacksWith } from "./stacks";
import { IN_RUNTIME } from "./types";
import type { Bar, Baseline, Cost, Interval, Item, Outline, Row } from "./types";
import type { Search, Source, SourceText } from "./types";

interface Columns {
  steps: number[];
  lengths: number[];
  whats: number[];
  counts: number[];
  amounts: number[];
  flags: number[];
  attributes: Record<number, (number | null)[]>;
}

interface Overview {
  bars: Bar[][];
  edges: number[];
  costs: Record<number, Cost[]>[];
}

interface Page extends Outline {
  content: { items?: Columns[]; overview?: Overview };
  is_by_total: boolean;
  sources: Record<number, SourceText> | null;
  baseline: Baseline | null;
}

/** The items or the bars of one row. */
interface List {
  starts: number[];
  lengths: number[];
  bar(at: number): Bar;
  /** Undefined for a bar of several items. */
  item(at: number): Item | undefined;
}

/** The least index below `length` that passes a test which all later ones pass too. */
export function firstWhere(length: number, test: (index: number) => boolean) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const isMetric = (row: Row) => row.kind === "metric" || row.kind === "rate";

function listOfItems(row: Row, columns: Columns): List {
  const { lengths, whats, counts, amounts, flags } = columns;
  const attributes = Object.entries(columns.attributes);
  let time = 0;
  const starts = columns.steps.map((step) => (time += step));
  return {
    starts,
    lengths,
    bar(at) {
      const ns = row.kind === "samples" ? counts[at] * (row.sample_ns || 1) : lengths[at];
      const sum = isMetric(row) ? amounts[at] : ns;
      const low = isMetric(row) || flags[at] & IN_RUNTIME ? sum : 0;
      return [starts[at], lengths[at], 1, sum, low, sum, whats[at]];
    },
    item(at) {
      const pairs: Item[6] = [];
      for (const [id, { [at]: value }] of attributes) if (value != null) pairs.push([+id, value]);
      return [starts[at], lengths[at], whats[at], counts[at], amounts[at], flags[at], pairs];
    },
  };
}

function listOfBars(row: Row, bars: Bar[]): List {
  return {
    starts: bars.map((bar) => bar[0]),
    lengths: bars.map((bar) => bar[1]),
    bar: (at) => [...bars[at]],
    item(at) {
      const [start, length, items, sum, , , what] = bars[at];
      const isKnown = items === 1 && row.kind !== "sends" && row.kind !== "receives";
      return isKnown ? [start, length, what, 1, isMetric(row) ? sum : 0, 0, []] : undefined;
    },
  };
}

/** The positions of what reaches into a range. An instant counts if the range starts at it. */
function within({ starts, lengths }: List, [from, to]: Interval) {
  const first = firstWhere(
    starts.length,
    (at) => starts[at] + lengths[at] > from || starts[at] >= from,
  );
  return [first, firstWhere(starts.length, (at) => starts[at] >= to)];
}

function join(bar: Bar, [start, length, items, sum, low, peak, what]: Bar, row: Row) {
  bar[1] = start + length - bar[0];
  bar[2] += items;
  bar[3] += sum;
  bar[4] = isMetric(row) ? Math.min(bar[4], low) : bar[4] + low;
  if (!isMetric(row) && what === bar[6]) bar[5] += peak;
  else if (peak > bar[5]) [bar[5], bar[6]] = [peak, what];
}

function add(costs: Map<number, Cost>, ...[what, count, amount, ns, maxNs]: Cost) {
  const cost = costs.get(what);
  if (!cost) return void costs.set(what, [what, count, amount, ns, maxNs]);
  cost[1] += count;
  cost[2] += amount;
  cost[3] += ns;
  cost[4] = Math.max(cost[4], maxNs);
}

async function unpack(base64: string): Promise<Page> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

export async function embedded(base64: string): Promise<Source> {
  const page = await unpack(base64).catch(() => {
    throw new Error("This page's data is cut or damaged. Copy the file again.");
  });
  const { items = [], overview } = page.content;
  const lists: List[] = [];
  const list = (id: number) =>
    (lists[id] ??= overview
      ? listOfBars(page.rows[id], overview.bars[id])
      : listOfItems(page.rows[id], items[id]));

  function barsOf(id: number, range: Interval, resolution: number) {
    const [all, bars] = [list(id), [] as Bar[]];
    for (let [at, end] = within(all, range); at < end; at++) {
      const [next, last] = [all.bar(at), bars.at(-1)];
      if (last && next[0] + next[1] - last[0] < resolution) join(last, next, page.rows[id]);
      else bars.push(next);
    }
    return bars;
  }

  function itemsOf(id: number, range: Interval, limit: number) {
    const [first, end] = within(list(id), range);
    const length = Math.max(0, Math.min(limit, end - first));
    return Array.from({ length }, (_, at) => list(id).item(first + at)).filter((item) => !!item);
  }

  function costsOf(rows: number[], [from, to]: Interval) {
    const costs = new Map<number, Cost>();
    overview?.costs.forEach((step, at) => {
      if (overview.edges[at] >= to || overview.edges[at + 1] <= from) return;
      for (const id of rows) step[id]?.forEach((cost) => add(costs, ...cost));
    });
    for (const id of overview ? [] : rows) {
      const [{ starts }, { lengths, whats, counts, amounts }] = [list(id), items[id]];
      for (let [at, end] = within(list(id), [from, to]); at < end; at++) {
        const ns = Math.min(to, starts[at] + lengths[at]) - Math.max(from, starts[at]);
        add(
          costs,
          whats[at],
          counts[at],
          amounts[at],
          ns + counts[at] * page.rows[id].sample_ns,
          ns,
        );
      }
    }
    return [...costs.values()];
  }

  function find({ rows, after: [time, row], is_backwards, ...search }: Search) {
    const { regions, attributes = [], least_ns = 0 } = search;
    const wanted = regions && stacksWith(page.stacks, regions);
    const step = is_backwards ? -1 : 1;
    let best: [number, Item] | null = null;
    for (const id of rows.toSorted((a, b) => (a - b) * step)) {
      const { starts, bar, item } = list(id);
      const edge = time + Number(is_backwards ? id < row : id <= row);
      let at = firstWhere(starts.length, (at) => starts[at] >= edge) - Number(is_backwards);
      for (; at in starts && !(best && (starts[at] - best[1][0]) * step >= 0); at += step) {
        const found = !wanted || wanted[bar(at)[6]] ? item(at) : undefined;
        const has = ([key, value]: number[]) =>
          found?.[6].some((own) => own[0] === key && own[1] === value);
        if (found && found[1] >= least_ns && attributes.every(has)) best = [id, found];
      }
    }
    return best;
  }

  const withoutSource =
    "This page holds no source. Write it with --source-root DIR, or use --serve";
  return {
    outline: page,
    bars: async (rows, range, resolution) => rows.map((id) => barsOf(id, range, resolution)),
    items: async (rows, range, limit) => rows.map((id) => itemsOf(id, range, limit)),
    costs: async (groups, range) => groups.map((rows) => costsOf(rows, range)),
    find: async (search) => find(search),
    source: async (path) => page.sources?.[path] ?? { problem: withoutSource },
    edges: overview?.edges,
    baseline: page.baseline ?? undefined,
    isByTotal: page.is_by_total,
  };
}
