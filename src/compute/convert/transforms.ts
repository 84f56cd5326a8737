import type { Transform } from "../../common/checkpoint/architectures/architecture.js";

/** A tile of this width stays in the processor's first cache. */
const TILE = 32;

function transpose(source: Float32Array, columns: number, target: Float32Array): void {
  const rows = source.length / columns;
  for (let tile = 0; tile < columns; tile += TILE) {
    const tileEnd = Math.min(columns, tile + TILE);
    for (let row = 0; row < rows; row++) {
      for (let column = tile; column < tileEnd; column++) {
        target[row * columns + column] = source[column * rows + row] as number;
      }
    }
  }
}

/** In each head, target row 2i is source row i, and target row 2i + 1 is source row i + headRows / 2. */
function interleave(source: Float32Array, columns: number, headRows: number, target: Float32Array): void {
  for (let row = 0; row < source.length / columns; row++) {
    const inHead = row % headRows;
    const from = row - inHead + (inHead >> 1) + (inHead % 2) * (headRows / 2);
    target.set(source.subarray(from * columns, (from + 1) * columns), row * columns);
  }
}

/** The fewest rows of a tensor that can be transformed apart from the rest. */
export function independentRows(transform: Transform | undefined, rows: number): number {
  if (!transform) return 1;
  return transform.kind === "transpose" ? rows : transform.headRows;
}

/** `columns` is the width of a row of `target`. */
export function applyTransform(
  transform: Transform,
  source: Float32Array,
  columns: number,
  target: Float32Array,
): void {
  if (transform.kind === "transpose") transpose(source, columns, target);
  else interleave(source, columns, transform.headRows, target);
}
