// The selected function: its cost in the selection, its callers and what it called.

import { useMemo } from "preact/hooks";
import { greatest, stacks, total } from "../data/trace";
import { counted, duration, share } from "../format";
import { goToLongest, goToMatch, reshape } from "../navigation";
import { Sum, amountText, compareNames } from "../profile";
import { costs, profile, profiles, type Profile } from "../selection";
import { chosen, dropped, focused, jump, merged, sourceLine, tab } from "../state";
import { Card, Facts } from "./Card";

const MOST_NEIGHBOURS = 6;

/** A recursive function counts once, with the neighbours of its innermost call. */
function costIn(of: Profile, name: string) {
  const [self, total] = [new Sum(), new Sum()];
  const [callers, callees] = [new Map<string, Sum>(), new Map<string, Sum>()];
  let found = -1;
  for (const [stack, sum] of of.entries.value) {
    let [frame, below] = [stack, -1];
    while (stacks.isCode(frame) && stacks.name(frame) !== name)
      [frame, below] = [stacks.parent(frame), frame];
    if (!stacks.isCode(frame)) continue;
    found = frame;
    total.add(sum);
    if (below < 0 || stacks.isStall(below)) self.add(sum);
    for (const [all, other] of [
      [callers, stacks.parent(frame)],
      [callees, below],
    ] as const) {
      if (stacks.isCode(other))
        all.set(stacks.name(other), (all.get(stacks.name(other)) ?? new Sum()).add(sum));
    }
  }
  return { of, self, total, callers, callees, found };
}

function Neighbours({ title, all, whole }: { title: string; all: Map<string, Sum>; whole: Sum }) {
  const sorted = [...all]
    .sort((a, b) => b[1].weight - a[1].weight || compareNames(a[0], b[0]))
    .slice(0, MOST_NEIGHBOURS);
  if (!sorted.length) return null;
  return (
    <>
      <h3>{title}</h3>
      {sorted.map(([name, { weight }]) => (
        <div class="neighbour">
          <span>{share(weight / (whole.weight || 1))}</span>
          <button class="link" title={name} onClick={() => jump(() => (chosen.value = name))}>
            {name}
          </button>
        </div>
      ))}
    </>
  );
}

export function FunctionDetails({ name }: { name: string }) {
  const all = useMemo(
    () => profiles.map((one) => costIn(one, name)).filter(({ found }) => found >= 0),
    [name, costs.value],
  );
  const main = all.find(({ of }) => of === profile.value) ?? all.at(0);
  const facts = all.map(({ of: { label, measure, whole }, self, total }): [string, string] => {
    const part = (sum: Sum) =>
      `${amountText(measure, sum)} (${share(sum.weight / (whole.value.weight || 1))})`;
    return [label, `${part(total)}, self ${part(self)}`];
  });
  if (main && stacks.binary(main.found)) facts.push(["binary", stacks.binary(main.found)]);
  const add = (list: typeof merged) =>
    reshape(() => ([list.value, chosen.value] = [[...new Set([...list.value, name])], ""]));
  const links: [string, () => unknown][] = [
    ["Previous", () => goToMatch(true)],
    ["Next", () => goToMatch()],
    ["Source", () => jump(() => ([tab.value, sourceLine.value] = ["Source", null]))],
    ["Start stacks here", () => reshape(() => (focused.value = name))],
    ["Merge into callers", () => add(merged)],
    ["Drop its stacks", () => add(dropped)],
  ];
  const spans = profiles.flatMap(({ measure, costs }) =>
    measure.is_profile ? [] : costs.value.filter(([stack]) => stacks.name(stack) === name),
  );
  const longest = greatest(spans.map((cost) => cost[4]));
  if (longest) {
    const events = counted(total(spans.map((cost) => cost[1])), "event");
    facts.push(["longest", `${duration(longest)}, of ${events}`]);
    links.splice(2, 0, ["Longest", () => goToLongest(name)]);
  }
  const text = [name, ...facts.map((fact) => fact.join(": "))].join("\n");
  return (
    <Card title={name} text={text} close={() => (chosen.value = "")} links={links}>
      {main ? <Facts facts={facts} /> : <p class="note">It has no cost in the selection.</p>}
      {main && <Neighbours title="Called from" all={main.callers} whole={main.total} />}
      {main && <Neighbours title="Calls" all={main.callees} whole={main.total} />}
    </Card>
  );
}
