// Draws the bars of a band as one line of pixels, which is then stretched to the band's height.
// A rectangle for each bar, with a colour of its own, takes several times as long.

import type { Rgb } from "../colors";

export class Strip {
  private readonly pixels: ImageData;
  private readonly pen: OffscreenCanvasRenderingContext2D;

  constructor(width: number) {
    this.pixels = new ImageData(Math.ceil(width), 1);
    const canvas = new OffscreenCanvas(this.pixels.width, 1);
    this.pen = canvas.getContext("2d") as OffscreenCanvasRenderingContext2D;
  }

  /** Where bars overlap, the stronger is seen. */
  fill(from: number, to: number, color: Rgb, opacity: number) {
    const { data, width } = this.pixels;
    const alpha = Math.round(255 * opacity);
    for (let at = 4 * Math.max(0, from); at < 4 * Math.min(width, to); at += 4) {
      if (data[at + 3] > alpha) continue;
      data[at] = color[0];
      data[at + 1] = color[1];
      data[at + 2] = color[2];
      data[at + 3] = alpha;
    }
  }

  /** It is empty afterwards. */
  draw(onto: CanvasRenderingContext2D, top: number, height: number) {
    this.pen.putImageData(this.pixels, 0, 0);
    onto.imageSmoothingEnabled = false;
    onto.drawImage(this.pen.canvas, 0, top, this.pixels.width, height);
    this.pixels.data.fill(0);
  }
}
