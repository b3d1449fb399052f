// The flame graph. Nothing is folded away: a frame that is too narrow appears as one zooms in.

import { computed } from "@preact/signals";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { changeColor, color, lookOf } from "../colors";
import { Stacks } from "../data/stacks";
import { source, stacks } from "../data/trace";
import { baseName, counted, share } from "../format";
import { useViewport } from "../hooks";
import { amountText, weightText, type Node } from "../profile";
import { isNarrowed, kindOf, labelOf, measureAt, profile, tree, treeOf } from "../selection";
import { chosen, flamePath, isInverted, jump } from "../state";
import { ProfileBar } from "./ProfileBar";
import { Tooltip } from "./Tooltip";

const ROW = 18;
const NARROWEST = 2;

interface Box {
  node: Node;
  left: number;
  width: number;
  /** If it stands for the children of `node` that are too narrow: how many they are. */
  narrow?: number;
  /** With --diff, the node of the same stack in the earlier trace. */
  before?: Node;
}

const earlierStacks = source.baseline && new Stacks(source.baseline.stacks);

/** With --diff, the earlier trace's tree, if that was measured alike. It has no time axis. */
const earlier = computed(() => {
  const [{ baseline }, shown] = [source, profile.value];
  if (!baseline || !earlierStacks || !shown || isNarrowed.value) return;
  const { measures } = baseline.stacks;
  const id = measures.findIndex(
    (m) => labelOf(m, measures) === shown.label && m.unit === shown.measure.unit,
  );
  return id < 0 ? undefined : treeOf(earlierStacks, measures[id], baseline.costs[id]);
});

function boxesOf(focus: Node, width: number, earlierRoot?: Node) {
  const peerOf = (node: Node, above?: Node) =>
    above?.children.find(({ name }) => name === node.name);
  const line: Node[] = [];
  for (let node: Node | undefined = focus; node; node = node.parent) line.unshift(node);
  let before = earlierRoot;
  const boxes = line.map((node): Box => ({
    node,
    left: 0,
    width,
    before: (before = node.parent ? peerOf(node, before) : before),
  }));
  const scale = width / (focus.total.weight || 1);
  for (let at = boxes.length - 1; at < boxes.length; at++) {
    const { node, narrow, before } = boxes[at];
    let [{ left }, rest, count] = [boxes[at], 0, 0];
    for (const child of narrow ? [] : node.children) {
      const width = child.total.weight * scale;
      if (width < NARROWEST) [rest, count] = [rest + width, count + 1];
      else
        boxes.push({
          node: child,
          left: (left += width) - width,
          width,
          before: peerOf(child, before),
        });
    }
    if (rest >= 1) boxes.push({ node, left, width: rest, narrow: count });
  }
  return boxes;
}

export function Flame() {
  const { ref, width, height, top } = useViewport();
  const [pointer, setPointer] = useState<MouseEvent>();
  const [shown, earlierRoot] = [profile.value, earlier.value?.root];
  const focus = tree.value?.at(flamePath.value);
  const boxes = useMemo(
    () => (focus ? boxesOf(focus, width, earlierRoot) : []),
    [focus, width, earlierRoot],
  );
  const rowOf = ({ node, narrow }: Box) => node.depth + (narrow ? 1 : 0);

  useLayoutEffect(() => {
    // The widest frame of the selected function is brought into sight.
    const own = boxes.filter(({ node }) => node.name === chosen.value && !focus?.parent);
    const y = ((own.sort((a, b) => b.width - a.width)[0]?.node ?? focus)?.depth ?? 0) * ROW;
    if (y < top || y > top + height - 3 * ROW) ref.current?.scrollTo(0, y - height / 3);
  }, [focus, chosen.value, height > 0]);

  function zoomTo(node?: Node) {
    if (node)
      jump(() => ([flamePath.value, chosen.value] = [node.path, node.parent ? node.name : ""]));
  }

  function onKeyDown(event: KeyboardEvent) {
    if (!focus || !event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const peers = focus.parent?.children ?? [];
    const beside = peers[peers.indexOf(focus) + (event.key === "ArrowLeft" ? -1 : 1)];
    zoomTo(
      event.key === "ArrowUp"
        ? focus.parent
        : event.key === "ArrowDown"
          ? focus.children[0]
          : beside,
    );
  }

  function colorOf({ node, before }: Box) {
    if (earlierRoot) return changeColor(before?.total.weight ?? 0, node.total.weight);
    if (!node.parent || !shown) return color("on a CPU");
    // The frames above a kernel or a wait are those of a CPU thread.
    const measure = measureAt(shown.measure, node.stack);
    const isInnermost = isInverted.value ? node.depth === 1 : !node.children.length;
    const isOwn = measure && (measure.is_profile || isInnermost);
    return color(lookOf(node.stack, isOwn ? kindOf(measure) : "thread"), node.name);
  }

  function describe({ node, narrow, before }: Box) {
    if (narrow || !shown)
      return [counted(narrow ?? 0, "narrow frame"), "click to zoom to the widest"];
    const { measure, whole } = shown;
    const part = (label: string, sum: Node["self"]) =>
      `${label} ${amountText(measure, sum)} (${share(sum.weight / whole.value.weight)})`;
    const change = [before, node].map((one) => weightText(measure, one?.total.weight ?? 0));
    return [
      node.name,
      `${part("total", node.total)}, ${part("self", node.self)}`,
      earlierRoot
        ? `${change[0]} before, ${change[1]} after`
        : node.parent
          ? baseName(stacks.binary(node.stack))
          : "",
    ];
  }

  const visible = boxes.filter(
    (box) => (rowOf(box) + 3) * ROW > top && (rowOf(box) - 2) * ROW < top + height,
  );
  const boxAt = ({ clientX, clientY }: MouseEvent) => {
    const outer = (ref.current as HTMLElement).getBoundingClientRect();
    const [x, row] = [clientX - outer.left, Math.floor((clientY - outer.top + top) / ROW)];
    return visible.find((box) => rowOf(box) === row && box.left <= x && x < box.left + box.width);
  };
  const pointed = pointer && boxAt(pointer);
  const classOf = ({ node, narrow }: Box) =>
    narrow
      ? "narrow"
      : `frame ${node.depth < (focus?.depth ?? 0) ? "above" : ""} ${node.name === chosen.value ? "chosen" : ""}`;
  return (
    <>
      <ProfileBar>
        {focus?.parent && (
          <>
            <button class="primary" onClick={() => zoomTo(tree.value?.root)}>
              Show all
            </button>
            <button onClick={() => zoomTo(focus.parent)}>Up</button>
          </>
        )}
      </ProfileBar>
      <div
        class="flame scrolls"
        ref={ref}
        tabIndex={0}
        aria-label="Flame graph"
        onKeyDown={onKeyDown}
      >
        <div
          style={{ height: boxes.reduce((most, box) => Math.max(most, rowOf(box) + 1), 0) * ROW }}
          onPointerMove={setPointer}
          onPointerLeave={() => setPointer(undefined)}
        >
          {visible.map((box) => (
            <div
              class={classOf(box)}
              style={{
                left: box.left,
                width: box.width,
                top: rowOf(box) * ROW,
                backgroundColor: box.narrow ? "" : colorOf(box),
              }}
              onClick={() => zoomTo(box.narrow ? box.node.children.at(-box.narrow) : box.node)}
            >
              {box.width > 24 && !box.narrow && box.node.name}
            </div>
          ))}
        </div>
      </div>
      {pointer && pointed && <Tooltip at={pointer} lines={describe(pointed)} />}
    </>
  );
}
