import { unsupported } from "../../hub/refusals.js";
import { f32, type GgufMetadata, u32 } from "../gguf-types.js";
import type { Backbone, TensorRule, Transform } from "./architecture.js";

export function perLayer(layers: number, rules: (layer: number) => TensorRule[]): TensorRule[] {
  return Array.from({ length: layers }, (_, layer) => rules(layer)).flat();
}

/** A module's weight: a norm's vector, or a matrix of [outputs, inputs]. */
export function weight(from: string, to: string, shape: number[], transform: Transform = {}): TensorRule[] {
  return [{ from: `${from}.weight`, to: `${to}.weight`, shape, ...transform }];
}

/** The same with its bias, whose values move with the weight's rows. */
export function biased(from: string, to: string, shape: number[], transform: Transform = {}): TensorRule[] {
  return [
    ...weight(from, to, shape, transform),
    { from: `${from}.bias`, to: `${to}.bias`, shape: shape.slice(0, 1), ...transform },
  ];
}

export const biasedIf = (hasBias: boolean): typeof weight => (hasBias ? biased : weight);

export function headWidthOf(width: number, heads: number): number {
  if (width % heads === 0) return width / heads;
  throw unsupported(
    `config.json gives ${heads} attention heads, which do not divide its width of ${width}. Correct it.`,
  );
}

export function requireGroups(heads: number, keyHeads: number): void {
  if (heads % keyHeads === 0) return;
  throw unsupported(
    `config.json gives ${keyHeads} key/value heads, which do not divide its ${heads} heads. Correct it.`,
  );
}

/** From QKV that is stored group by group (its queries, one key, one value) to all Q, all K, all V. */
export function regroupedQkv(heads: number, keyHeads: number, headWidth: number): Transform {
  const queries = heads / keyHeads;
  return {
    rowFrom(row) {
      const head = Math.floor(row / headWidth);
      const [group, inGroup] =
        head < heads
          ? [Math.floor(head / queries), head % queries]
          : [(head - heads) % keyHeads, queries + Math.floor((head - heads) / keyHeads)];
      return (group * (queries + 2) + inGroup) * headWidth + (row % headWidth);
    },
  };
}

/** For a loader that attends to everything: up to the window, that is the same. */
export function withinWindow(backbone: Backbone, window: number | null | undefined): Backbone {
  if (!window || window >= backbone.contextTokens) return backbone;
  const note = `The engine has no sliding window for this family, so the context ends at the window's ${window} tokens.`;
  return { ...backbone, contextTokens: window, notes: [...(backbone.notes ?? []), note] };
}

/** The keys that every family with plain layer norms has. */
export function layerNormMetadata(inner: number, heads: number, epsilon: number): GgufMetadata {
  return {
    feed_forward_length: u32(inner),
    "attention.head_count": u32(heads),
    "attention.layer_norm_epsilon": f32(epsilon),
  };
}
