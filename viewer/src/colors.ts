// The colours of frames and bars, in the light and the dark theme.

import { computed, signal } from "@preact/signals";
import { stacks } from "./data/trace";
import { theme } from "./state";

/** For each look: its hue, its saturation, and how far the hue varies from name to name. */
const PALETTE = {
  "on a CPU": [224, 16, 0],
  compute: [208, 82, 10],
  Python: [56, 62, 7],
  system: [196, 26, 8],
  MPI: [354, 80, 8],
  OpenMP: [318, 58, 8],
  NCCL: [14, 88, 6],
  CUDA: [266, 70, 10],
  "other runtime": [290, 40, 8],
  VE: [28, 92, 8],
  kernel: [140, 52, 42],
  copy: [40, 92, 6],
  range: [180, 44, 14],
  wait: [24, 24, 8],
};
export type Look = keyof typeof PALETTE;
const RUNTIMES: Look[] = ["compute", "MPI", "OpenMP", "NCCL", "CUDA"];

const query = matchMedia("(prefers-color-scheme: dark)");
const prefersDark = signal(query.matches);
query.onchange = () => (prefersDark.value = query.matches);
export const isDark = computed(() => (theme.value ? theme.value === "dark" : prefersDark.value));

const lightness = () => (isDark.value ? 62 : 70);

export type Rgb = number[];

export const css = (color: Rgb) => `rgb(${color.join(" ")})`;

function fromHsl(hue: number, saturation: number, lightness: number): Rgb {
  const reach = (saturation / 100) * Math.min(lightness, 100 - lightness);
  return [0, 8, 4].map((offset) => {
    const turn = (offset + 12 + hue / 30) % 12;
    return Math.round(2.55 * (lightness - reach * Math.max(-1, Math.min(turn - 3, 9 - turn, 1))));
  });
}

export const color = (look: Look, name = "") => css(rgbOf(look, name));

/** Names of one look differ a little, so that neighbours can be told apart. */
export function rgbOf(look: Look, name: string) {
  const [hue, saturation, spread] = PALETTE[look];
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 9973;
  const [turn, shade] = name && spread ? [((hash % 19) - 9) / 9, (hash % 11) - 5] : [0, 0];
  return fromHsl(
    hue + turn * spread,
    saturation,
    lightness() - (look === "kernel" ? 8 : 0) + shade,
  );
}

/** `kind` is that of the track on which the stack is the innermost frame. */
export function lookOf(stack: number, kind = "thread"): Look {
  const [role, runtime] = [stacks.role(stack), RUNTIMES[stacks.tables.runtimes[stack]]];
  if (!stacks.isCode(stack)) return "on a CPU";
  if (["stream", "sm", "warps", "device_samples"].includes(kind)) {
    return role === "copy" || role === "NCCL" ? role : "kernel";
  }
  if (kind === "ranges" || kind === "marks") return "range";
  if (kind === "device_thread") return "VE";
  if (!["thread", "cpu", "api_calls"].includes(kind)) return "wait";
  if (stacks.isPython(stack)) return "Python";
  return runtime === "compute" && role === "system" ? "system" : (runtime ?? "other runtime");
}

/** From the colour of compute at 0 to that of MPI at 1. */
export function heat(share: number): Rgb {
  const mix = (a: number, b: number) => Math.round(a + (b - a) * share);
  return [mix(84, 240), mix(160, 84), mix(236, 96)];
}

/** Red for what grew, and blue for what shrank. A doubling or a halving is the strongest. */
export function changeColor(before: number, after: number) {
  const strength = Math.min(1, Math.abs(Math.log2(after / before)) || 0);
  return `hsl(${after > before ? 4 : 212} ${100 * Math.sqrt(strength)}% ${lightness()}%)`;
}
