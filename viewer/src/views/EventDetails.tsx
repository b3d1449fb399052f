// All that the trace knows of one event, and the ways that lead on from it.

import { color, lookOf } from "../colors";
import { attribute, hasStacks, isMetric, metricOf, names, paths, rows } from "../data/trace";
import { measures, rowsWhere, source, stacks, trackOf } from "../data/trace";
import { CUT, END, type Interval, type Item, type Search } from "../data/types";
import { baseName, count, duration, instant, quantity } from "../format";
import { useAnswer } from "../hooks";
import { goTo, goToFunction, goToSource, goToTrack, reveal, select, showSms } from "../navigation";
import { findWhere } from "../navigation";
import { labelOf } from "../selection";
import * as state from "../state";
import { keyOf } from "../timeline/messages";
import { nameOf } from "../timeline/paint";
import { Card, Facts } from "./Card";

const IO_MODES = ["read", "write", "flush"];

const exact = (ns: number) => (ns < 1000 ? duration(ns) : `${duration(ns)} (${count(ns)} ns)`);

function valueText(name: string, value: number) {
  if (/bytes$|_memory$/.test(name))
    return value < 1000 ? `${value} B` : `${quantity(value, "B")} (${count(value)})`;
  if (name.endsWith("::duration")) return exact(value);
  if (name === "cuda::lanes") return `0x${value.toString(16)}`;
  if (name === "message::communicator") return names.communicators[value] || `${value}`;
  if (name === "io::mode") return IO_MODES[value];
  // The trace has a 64-bit number, which may stand for a negative one.
  return Number.isSafeInteger(value) ? `${value}` : `about ${value.toPrecision(15)}`;
}

/** An attribute's three axes share a line. */
function attributeFacts(item: Item) {
  const facts = new Map<string, string>();
  const named = item[6].filter(([id]) => id in names.attributes).sort((a, b) => a[0] - b[0]);
  for (const [id, value] of named) {
    const [name, isStack, isText] = names.attributes[id];
    if (isStack && name !== "vesper::thread") continue;
    const axes = /_[xyz]$/.test(name)
      ? [..."xyz"].map((axis) => attribute(item, name.slice(0, -1) + axis)?.[1] ?? "?")
      : undefined;
    const label = name.replace(/^\w+::|_[xyz]$/g, "").replaceAll("_", " ");
    facts.set(
      label,
      axes?.join(name.includes("index") ? ", " : " × ") ??
        (isStack ? stacks.name(value) : isText ? names.texts[value] : valueText(name, value)),
    );
  }
  return [...facts];
}

function factsOf(row: number, item: Item) {
  const [[start, length, what, samples, amount, flags], { kind, sample_ns }, track] = [
    item,
    rows[row],
    trackOf(row),
  ];
  const [isMessage, stack] = [
    kind === "sends" || kind === "receives",
    hasStacks(rows[row]) ? what : -1,
  ];
  const thread = stacks.thread(stack);
  const facts = [
    ["value", isMetric(rows[row]) && quantity(amount, metricOf(rows[row]).unit)],
    [length ? "start" : "at", instant(start)],
    ["end", length > 0 && instant(start + length)],
    ["duration", length > 0 && exact(length) + (flags & CUT ? ", of a longer span" : "")],
    ["stands for", sample_ns > 0 && duration(samples * sample_ns)],
    ["samples", samples > 1 && count(samples)],
    [
      measures[rows[row].measure ?? -1]?.event ?? "events",
      kind === "samples" && amount > 0 && count(amount),
    ],
    [
      kind === "sends" ? "to rank" : "from rank",
      isMessage && `${names.ranks[what] ?? "not known"}`,
    ],
    ["bytes", (isMessage || (kind === "io" && !source.edges)) && valueText("bytes", amount)],
    ["track", track.name],
    ["thread", thread !== track.name && thread],
    ["process", track.kind !== "metrics" && track.process],
    ["host", track.host],
    ["binary", stack >= 0 && stacks.binary(stack)],
    ...attributeFacts(item),
  ];
  return facts.filter((fact): fact is [string, string] => !!fact[1]);
}

/** Several senders can use one tag, so the first event with a message's attributes may be another. */
async function goToOtherEnd(row: number, item: Item) {
  const isSend = rows[row].kind === "sends";
  const others = rowsWhere(
    ({ kind }, track) => kind === (isSend ? "receives" : "sends") && track.mpi_process === item[2],
  );
  for (const is_backwards of [!isSend, isSend]) {
    const search: Search = {
      rows: others,
      after: [item[0], -1],
      is_backwards,
      attributes: item[6],
    };
    const found = await findWhere(search, (end) => keyOf(end) === keyOf([row, item]));
    if (found) return state.jump(() => reveal(...found));
  }
  state.problem.value = "The trace does not have the message's other end.";
}

/** The buttons that lead on from an event. */
function linksOf(row: number, item: Item) {
  const [[start, length, what], track] = [item, trackOf(row)];
  const links: [string, () => unknown][] = [];
  if (length)
    links.push(["Select its time", () => state.jump(() => select([start, start + length]))]);
  const [correlation, probed] = ["cuda::correlation", "cuda::probed"].map((name) =>
    attribute(item, name),
  );
  const rowsOf = (kind: string) =>
    rowsWhere(
      (row, other) =>
        row.kind === "spans" && other.kind === kind && other.process === track.process,
    );
  const isWork = track.kind === "stream";
  if (correlation && rowsOf(isWork ? "api_calls" : "stream").length) {
    const [after, others]: [Interval, number[]] = [
      [isWork ? END : 0, -1],
      rowsOf(isWork ? "api_calls" : "stream"),
    ];
    const search = { rows: others, after, is_backwards: isWork, attributes: [correlation] };
    // The two clocks differ a little, so the search from the event's own time can miss.
    const go = async () =>
      (await goTo({ ...search, after: [start, -1] })) ||
      (await goTo(search)) ||
      (state.problem.value = "The trace has no such event.");
    links.push([isWork ? "Go to its call" : "Go to its GPU work", go]);
  }
  if (track.mpi_process !== null && ["sends", "receives"].includes(rows[row].kind))
    links.push([
      `Go to its ${rows[row].kind === "sends" ? "receive" : "send"}`,
      () => goToOtherEnd(row, item),
    ]);
  if (probed && isWork) links.push(["Show its SMs", () => showSms(row, item)]);
  if (!hasStacks(rows[row]) || !stacks.isCode(what)) return links;
  const thread = stacks.thread(what);
  if (isWork && thread)
    links.push(["Go to its thread", () => goToTrack(({ name }) => name === thread)]);
  const own = rowsWhere(
    ({ location, measure }) => location === rows[row].location && measure !== null,
  );
  const measure = measures[rows[row].measure ?? rows[own[0]]?.measure ?? -1];
  const inFlameGraph = () =>
    state.jump(() => {
      state.flamePath.value = stacks
        .frames(what)
        .map((frame) => stacks.function(frame))
        .reverse();
      [state.profile.value, state.tab.value, state.search.value] = [
        labelOf(measure),
        "Flame graph",
        "",
      ];
      state.isInverted.value = state.isPythonOnly.value = false;
      [state.focused.value, state.merged.value, state.dropped.value] = ["", [], []];
    });
  if (measure) links.push(["Show in the flame graph", inFlameGraph]);
  links.push(["Select its function", () => goToFunction(stacks.name(what))]);
  return links;
}

const placeText = (frame: number, [path, line] = stacks.place(frame) ?? [-1, 0]) =>
  line ? `${paths[path]}:${line}` : "";

function Frames({ title, frames }: { title: string; frames: number[] }) {
  const python = frames.filter((frame) => stacks.isPython(frame));
  const shown = state.isPythonOnly.value && python.length ? python : frames;
  return (
    <>
      <h3>
        {title}
        {python.length > 0 && (
          <label>
            <input
              type="checkbox"
              checked={state.isPythonOnly.value}
              onChange={() => (state.isPythonOnly.value = !state.isPythonOnly.value)}
            />
            Python only
          </label>
        )}
      </h3>
      <ol class="frames">
        {shown.map((frame) => (
          <li style={{ borderColor: color(lookOf(frame)) }}>
            <button
              class="link name"
              title={stacks.name(frame)}
              onClick={() => state.jump(() => (state.chosen.value = stacks.name(frame)))}
            >
              {stacks.name(frame)}
            </button>
            {stacks.place(frame) ? (
              <button class="link place" title={placeText(frame)} onClick={() => goToSource(frame)}>
                {baseName(placeText(frame))}
              </button>
            ) : (
              <small>{baseName(stacks.binary(frame))}</small>
            )}
            {stacks.isInlined(frame) && <small> inlined</small>}
          </li>
        ))}
      </ol>
    </>
  );
}

export function EventDetails({ event: [row, start] }: { event: Interval }) {
  const [answer] = useAnswer([row, start], async () => {
    const [items] = await source.items([row], [start, start + 1], 8);
    return { row, item: items.findLast((item) => item[0] === start) };
  });
  const close = () => (state.picked.value = null);
  if (!answer?.item)
    return <Card title={answer ? "The trace has no such event" : "…"} text="" close={close} />;
  const { item } = answer;
  const [{ kind }, what] = [rows[answer.row], item[2]];
  const messages: Record<string, string> = {
    sends: "A message is sent",
    receives: "A message is received",
  };
  const title = isMetric(rows[answer.row])
    ? metricOf(rows[answer.row]).name
    : (messages[kind] ?? nameOf(answer.row, what));
  const facts = factsOf(answer.row, item);
  const frames = hasStacks(rows[answer.row])
    ? stacks.frames(what).slice(kind === "spans" || kind === "warps" ? 1 : 0)
    : [];
  const heading =
    trackOf(answer.row).kind === "stream"
      ? "Launched from"
      : kind === "spans"
        ? "Called from"
        : "Stack";
  const lines = [
    title,
    ...facts.map((fact) => fact.join(": ")),
    ...frames.map((frame) => `  ${stacks.name(frame)} ${placeText(frame)}`),
  ];
  return (
    <Card title={title} text={lines.join("\n")} close={close} links={linksOf(answer.row, item)}>
      <Facts facts={facts} />
      {source.edges && <p class="note">This page is too large to hold attributes.</p>}
      {frames.length > 0 && <Frames title={heading} frames={frames} />}
    </Card>
  );
}
