// The call tree, from the outermost functions down, or inverted from the innermost up.

import { useLayoutEffect, useMemo, useReducer, useState } from "preact/hooks";
import { stacks } from "../data/trace";
import { baseName, share } from "../format";
import { useViewport } from "../hooks";
import { goToFunction } from "../navigation";
import { amountText, type Node } from "../profile";
import { profile, tree } from "../selection";
import { chosen, isInverted } from "../state";
import { ProfileBar } from "./ProfileBar";

const ROW = 21;
const INDENT = 11;
/** An inverted tree can have millions of nodes. */
const MOST_OPEN = 50_000;

/** The nodes that start open: the way down through each node's greatest child, while it matters. */
function hotPath(root?: Node) {
  const open = new Set<Node>();
  for (
    let node = root;
    node && node.total.weight >= (root?.total.weight ?? 0) / 10;
    node = node.children[0]
  ) {
    open.add(node);
    if (isInverted.value) break;
  }
  return root ? open.add(root) : open;
}

export function CallTree() {
  const { ref, top, height } = useViewport();
  const [root, shown] = [tree.value?.root, profile.value];
  const open = useMemo(() => hotPath(root), [root]);
  const [version, changed] = useReducer<number, void>((count) => count + 1, 0);
  const [current, setCurrent] = useState<Node>();
  const nodes = useMemo(() => {
    const [list, pending] = [[] as Node[], root?.children.toReversed() ?? []];
    for (let node; (node = pending.pop());) {
      list.push(node);
      if (open.has(node)) node.children.toReversed().forEach((child) => pending.push(child));
    }
    return list;
  }, [open, version]);
  const at = current ? nodes.indexOf(current) : -1;

  useLayoutEffect(() => {
    if (at >= 0)
      ref.current?.scrollTo(0, Math.min(at * ROW, Math.max(top, (at + 2) * ROW - height)));
  }, [at]);

  function choose(node?: Node) {
    if (!node?.parent) return;
    setCurrent(node);
    chosen.value = node.name;
  }

  function fold(node: Node) {
    if (!open.delete(node)) open.add(node);
    changed();
  }

  function unfoldAll(top?: Node) {
    for (let pending = top ? [top] : [], node; (node = pending.pop()) && open.size < MOST_OPEN;) {
      open.add(node);
      node.children.toReversed().forEach((child) => pending.push(child));
    }
    changed();
  }

  function onKeyDown(event: KeyboardEvent) {
    const [node, isOpen] = [nodes[at], open.has(nodes[at])];
    const actions: Record<string, () => unknown> = {
      ArrowDown: () => choose(nodes[at + 1]),
      ArrowUp: () => choose(nodes[at - 1]),
      ArrowRight: () => node && (isOpen ? choose(node.children[0]) : fold(node)),
      ArrowLeft: () => node && (isOpen ? fold(node) : choose(node.parent)),
      "*": () => unfoldAll(node ?? root),
      Enter: () => node && goToFunction(node.name),
    };
    if (!Object.hasOwn(actions, event.key) || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  const first = Math.max(0, Math.floor(top / ROW) - 2);
  const visible = nodes.slice(first, first + Math.ceil(height / ROW) + 4);
  // Deep stacks would run off the side, so the indentation starts at the shallowest row in sight.
  const least = Math.min(...visible.map(({ depth }) => depth));
  const whole = shown?.whole.value.weight || 1;
  return (
    <>
      <ProfileBar />
      <div
        class="tree scrolls"
        ref={ref}
        tabIndex={0}
        role="tree"
        aria-label="Call tree"
        onKeyDown={onKeyDown}
      >
        <div class="row head">
          <span>total</span>
          <span />
          <span>self</span>
          <span>function</span>
        </div>
        <div style={{ height: nodes.length * ROW, paddingTop: first * ROW }}>
          {visible.map((node) => (
            <div
              class={`row ${node.name === chosen.value ? "chosen" : ""}`}
              role="treeitem"
              aria-level={node.depth}
              aria-selected={node === current}
              aria-expanded={node.children.length ? open.has(node) : undefined}
              onClick={() => choose(node)}
              onDblClick={() => goToFunction(node.name)}
            >
              <span class="share" style={{ "--share": node.total.weight / whole }}>
                {share(node.total.weight / whole)}
              </span>
              <span>{shown && amountText(shown.measure, node.total)}</span>
              <span>{node.self.weight > 0 && share(node.self.weight / whole)}</span>
              <span style={{ paddingLeft: Math.min(40, node.depth - least) * INDENT }}>
                <i class="fold" onClick={() => fold(node)}>
                  {node.children.length > 0 && (open.has(node) ? "▾" : "▸")}
                </i>
                <b>{node.name}</b> <small>{baseName(stacks.binary(node.stack))}</small>
              </span>
            </div>
          ))}
        </div>
      </div>
    </>
  );
}
