// What src/report/viewer gives the script. Times are nanoseconds since the trace's start.

export type Interval = [from: number, to: number];

/** Where the viewer's data comes from: a server, or the page itself. */
export interface Source {
  outline: Outline;
  /** For each row, bars that are one item or are shorter than `resolution`. */
  bars(rows: number[], range: Interval, resolution: number): Promise<Bar[][]>;
  /** For each row, the first items that reach into the range. */
  items(rows: number[], range: Interval, limit: number): Promise<Item[][]>;
  /** For each group of rows, their sums by stack. Spans are cut to fit the range. */
  costs(groups: number[][], range: Interval): Promise<Cost[][]>;
  find(search: Search): Promise<[row: number, item: Item] | null>;
  /** The report on a selection. A page has only that on the whole. */
  summary?(range: Interval | null, tracks: number[] | null): Promise<Summary>;
  source(path: number): Promise<SourceText>;
  /** In a page that cannot hold every item: the only times at which costs can start or end. */
  edges?: number[];
  baseline?: Baseline;
  isByTotal?: boolean;
}

export interface Search {
  rows: number[];
  /** Items are in the order of their starts, and then of their rows. */
  after: [time: number, row: number];
  is_backwards: boolean;
  /** One of these must be in the item's stack. */
  regions?: number[];
  attributes?: [id: number, value: number][];
  /** No shorter item is wanted. */
  least_ns?: number;
}

/**
 * `sum` is of the items' times or readings. `low` is the part of it in a runtime such as MPI, or
 * the least reading. `peak` is the part known to be of `what`, or the greatest reading.
 */
export type Bar = [
  start: number,
  length: number,
  items: number,
  sum: number,
  low: number,
  peak: number,
  what: number,
];

/**
 * `what` is a stack, an I/O handle or a message's other process. `amount` is a sample's events, a
 * number of bytes, a reading, or 1 for an untimed kernel.
 */
export type Item = [
  start: number,
  length: number,
  what: number,
  count: number,
  amount: number,
  flags: number,
  attributes: [id: number, value: number][],
];

export const IN_RUNTIME = 1;
export const CUT = 2;
/** Later than any event. */
export const END = 2 ** 53;

export type Cost = [what: number, count: number, amount: number, ns: number, maxNs: number];

export interface Outline {
  from: number;
  to: number;
  /** How many rows a table shows at first. */
  top: number;
  summary: Summary;
  tracks: (Track | null)[];
  rows: Row[];
  stacks: StackTables;
  names: {
    metrics: { name: string; unit: string; is_prominent: boolean }[];
    attributes: [name: string, isStack: boolean, isText: boolean][];
    /** The values of the attributes that are texts. */
    texts: Record<number, string>;
    handles: string[];
    communicators: string[];
    /** By MPI process. */
    ranks: number[];
  };
}

export interface Track {
  name: string;
  /** A value of VESPER::KIND. */
  kind: string;
  group: string;
  process: string;
  host: string | null;
  device: "GPU" | "VE" | "accelerator" | null;
  rank: number | null;
  mpi_process: number | null;
  tid: number | null;
  index: number | null;
  /** On one SM of each GPU: the GPC of each SM. */
  gpcs: (number | null)[] | null;
}

export interface Row {
  location: number;
  kind:
    | "samples"
    | "own_time"
    | "spans"
    | "metric"
    | "rate"
    | "warps"
    | "io"
    | "sends"
    | "receives"
    | "untimed";
  /** The depth of spans, the id of a metric, or the SM of warps. */
  index: number;
  slot: number;
  measure: number | null;
  sample_ns: number;
  whole: Bar;
}

export interface Measure {
  name: string;
  is_profile: boolean;
  event: string | null;
  unit: "ns" | "events" | "samples";
  is_timed: boolean;
}

/** The first four lists are by stack. A parent comes before its children, and -1 is no id. */
export interface StackTables {
  parents: number[];
  regions: number[];
  lines: number[];
  /** -1 for a frame that stands for a thread. */
  runtimes: number[];
  inlined: number[];
  functions: [name: string, path: number, role: string][];
  places: [path: number, line: number][];
  paths: string[];
  measures: Measure[];
}

export interface Baseline {
  stacks: StackTables;
  /** By measure. */
  costs: Cost[][];
}

export interface SourceText {
  lines?: string[];
  problem?: string;
}

export interface Summary {
  title: string;
  pauses: Interval[];
  findings: Finding[];
  facts: [label: string, text: string][];
  tables: ReportTable[];
  /** Of kernels, by their whole names. */
  short_names: [name: string, short: string][];
  sms: {
    windows: number;
    watched_ns: number;
    untraced_launches: number;
    kernels: SmKernel[];
  } | null;
  messages: { from: number; to: number; count: number; bytes: number }[];
}

export interface Finding {
  shown: { id: string; cost: string; text: string; evidence: string; remedy: string };
  evidence: Record<
    "function" | "file" | "process" | "thread" | "device" | "kernel",
    string | null
  > &
    Record<"line" | "rank" | "from_ns" | "to_ns", number | null>;
}

/** A text, and for a number the value to sort by. */
export type Cell = [text: string, value: number | null];

export interface ReportTable {
  title: string;
  note: string;
  columns: string[];
  rows: Cell[][];
}

export interface SmKernel {
  name: string;
  gpu: string;
  grid: number[];
  block: number[];
  launches: number;
  inferred_launches: number;
  time_ns: number;
  blocks_per_sm: number | null;
  balance: number;
  tail_share: number;
  idle_lane_share: number;
  sub_cores: { warps: number[] };
  sms: { sm: number; blocks: number; busy_ns: number }[];
  verdict: string;
}
