// The tree of a trace's call stacks. A stack is named by its innermost frame.

import { baseName } from "../format";
import type { StackTables } from "./types";

/** For each stack, whether one of its frames is in one of the regions. */
export function stacksWith({ parents, regions }: StackTables, wanted: number[]) {
  const [isWanted, marks] = [new Set(wanted), new Uint8Array(parents.length)];
  for (let id = 0; id < marks.length; id++) {
    marks[id] = Number((parents[id] >= 0 && marks[parents[id]]) || isWanted.has(regions[id]));
  }
  return marks;
}

export class Stacks {
  /** For each region, the first that has its name and binary. */
  private readonly firsts: number[];
  private readonly inlined: Set<number>;

  constructor(readonly tables: StackTables) {
    const known = new Map<string, number>();
    this.firsts = tables.functions.map(([name, path], id) => {
      const key = `${path} ${name}`;
      return known.get(key) ?? (known.set(key, id), id);
    });
    this.inlined = new Set(tables.inlined);
  }

  /** The id of the function of a stack's innermost frame. */
  function(stack: number) {
    return this.firsts[this.tables.regions[stack]];
  }

  private region(stack: number) {
    return this.tables.functions[this.tables.regions[stack]];
  }

  name(stack: number) {
    return this.region(stack)[0];
  }

  binary(stack: number) {
    return this.tables.paths[this.region(stack)[1]];
  }

  role(stack: number) {
    return this.region(stack)[2];
  }

  /** False for no stack, and for a frame that stands for a thread. */
  isCode(stack: number) {
    return stack >= 0 && this.tables.runtimes[stack] >= 0;
  }

  isPython(stack: number) {
    return this.name(stack).startsWith("py::");
  }

  /** A GPU's sample has the reason of its stall as a frame. */
  isStall(stack: number) {
    return this.name(stack).startsWith("stall: ");
  }

  isInlined(stack: number) {
    return this.inlined.has(stack);
  }

  parent(stack: number) {
    return this.tables.parents[stack];
  }

  place(stack: number) {
    const place = this.tables.places[this.tables.lines[stack]];
    return place?.[1] ? place : undefined;
  }

  /** Innermost first. */
  frames(stack: number) {
    const frames = [];
    for (; this.isCode(stack); stack = this.parent(stack)) frames.push(stack);
    return frames;
  }

  thread(stack: number) {
    while (this.isCode(stack)) stack = this.parent(stack);
    return stack < 0 ? undefined : this.name(stack);
  }

  /** Those whose name passes a test, or whose library's does. */
  regionsMatching(test: (text: string) => boolean) {
    const isLibrary = (path: string) => /\.so\b|^\[/.test(path);
    const libraries = this.tables.paths.map((path) => isLibrary(path) && test(baseName(path)));
    return this.tables.functions.flatMap(([name, path], id) =>
      libraries[path] || test(name) ? [id] : [],
    );
  }

  regionsWhere(test: (name: string) => boolean) {
    return this.tables.functions.flatMap(([name], id) => (test(name) ? [id] : []));
  }
}
