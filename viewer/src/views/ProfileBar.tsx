// The toolbar of the flame graph and the call tree: whose costs, and how their stacks are shown.

import type { Signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { counted, share } from "../format";
import { reshape } from "../navigation";
import { amountText, weightText } from "../profile";
import { choices, hasPython, measureAt, profile, tree, type Profile } from "../selection";
import * as state from "../state";

export function ProfileMenu() {
  const choose = (label: string) =>
    state.jump(() => ([state.profile.value, state.flamePath.value] = [label, []]));
  return (
    <select
      id="profile"
      aria-label="Whose time"
      onChange={({ currentTarget }) => choose(currentTarget.value)}
    >
      {choices.map((one) => (
        <option selected={one === profile.value} disabled={!one.entries.value.length}>
          {one.label}
        </option>
      ))}
    </select>
  );
}

/** A profile's total, and whether it is an estimate. */
export function totalText({ measure, costs, whole: { value: whole } }: Profile) {
  const parts = [`${amountText(measure, whole)} in all`];
  if (measure.is_timed && measure.event)
    parts.push(`estimated from ${counted(whole.count, "sample")}`);
  if (measure.name === "combined") parts.push("partly estimated from samples");
  if (measure.is_timed && measure.unit === "events")
    parts.push(`shares of ${weightText(measure, whole.weight)}`);
  const launches = costs.value.filter(([stack]) => measureAt(measure, stack)?.name === "stream");
  const untimed = launches.reduce((sum, [, , untimed]) => sum + untimed, 0);
  if (untimed) parts.push(`without ${counted(untimed, "untimed launch")}`);
  return parts.join(", ");
}

function Switch({ label, flag }: { label: string; flag: Signal<boolean> }) {
  const flip = () => state.jump(() => ([flag.value, state.flamePath.value] = [!flag.value, []]));
  return (
    <label>
      <input type="checkbox" checked={flag.value} onChange={flip} />
      {label}
    </label>
  );
}

/** A button for each change of the stacks, which takes it back. */
function Changes() {
  const { focused, merged, dropped } = state;
  const chip = (words: string, name: string, undo: () => unknown) => (
    <button
      class="primary chip"
      title={`${name}\nClick to take this back`}
      onClick={() => reshape(undo)}
    >
      × {words} {name}
    </button>
  );
  return (
    <>
      {focused.value && chip("from", focused.value, () => (focused.value = ""))}
      {merged.value.map((name) => chip("merged", name, () => state.toggle(merged, name)))}
      {dropped.value.map((name) => chip("without", name, () => state.toggle(dropped, name)))}
    </>
  );
}

export function ProfileBar({ children }: { children?: ComponentChildren }) {
  const [shown, matched] = [profile.value, tree.value?.root.total.weight ?? 0];
  const isCut = !!state.focused.value || state.dropped.value.length > 0;
  const how = isCut ? "is shown" : state.search.value && "matches the search";
  const found = shown && how && `${share(matched / (shown.whole.value.weight || 1))} ${how}; `;
  return (
    <div class="toolbar">
      <ProfileMenu />
      <Switch label="Invert" flag={state.isInverted} />
      {hasPython && <Switch label="Python only" flag={state.isPythonOnly} />}
      <Changes />
      {children}
      <output id="total">
        {found}
        {shown ? totalText(shown) : "The trace has no samples, calls or kernels."}
      </output>
    </div>
  );
}
