import { listSome } from "../errors.js";
import type { Architecture, TensorRule, Transform } from "./architectures/architecture.js";
import { corrupt, unsupported } from "./refusals.js";
import { FLOAT_BYTES, type StoredTensor } from "./safetensors.js";

export interface MappedTensor {
  /** The GGUF name. */
  name: string;
  /** After the transform, in PyTorch's order. */
  shape: number[];
  data: StoredTensor | number[];
  transform?: Transform;
}

/** Buffers that old checkpoints store and the engine computes. Whole segments only: `c_attn.bias` is a weight. */
const IGNORED = /(^|\.)(rotary_emb\.inv_freq|(attn|attention)\.(masked_)?bias|position_ids)$/;

/** A checkpoint's tensors, each of which must be taken, discarded or a known buffer. */
export class TensorMap {
  private readonly left = new Map<string, StoredTensor>();

  constructor(stored: readonly StoredTensor[], { prefix }: Architecture) {
    for (const tensor of stored) {
      const name = tensor.name.startsWith(prefix) ? tensor.name.slice(prefix.length) : tensor.name;
      const twin = this.left.get(name);
      if (twin) throw corrupt(`The tensor ${name} is stored twice, in ${twin.file} and ${tensor.file}`);
      if (!IGNORED.test(name)) this.left.set(name, tensor);
    }
  }

  has(name: string): boolean {
    return this.left.has(name);
  }

  rowsOf(name: string): number {
    return this.find(name).shape[0] ?? 0;
  }

  take({ from, to, shape, transform }: TensorRule): MappedTensor {
    const tensor = this.find(from);
    if (!FLOAT_BYTES.has(tensor.dtype)) {
      throw unsupported(
        `The tensor ${tensor.name} is stored as ${tensor.dtype}. Save the model as float32, float16 or bfloat16.`,
      );
    }
    if (tensor.shape.join() !== shape.join()) {
      throw corrupt(
        `The tensor ${tensor.name} has the shape [${tensor.shape.join(", ")}], but config.json implies [${shape.join(", ")}]`,
      );
    }
    this.left.delete(from);
    return { name: to, shape: transform?.kind === "transpose" ? shape.toReversed() : shape, data: tensor, transform };
  }

  discard(name: string): void {
    this.left.delete(name);
  }

  requireAllTaken(): void {
    if (this.left.size === 0) return;
    throw unsupported(
      `The weights hold tensors that config.json does not account for: ${listSome([...this.left.keys()])}. ` +
        `Correct the config, or save the model again without them.`,
    );
  }

  private find(name: string): StoredTensor {
    const tensor = this.left.get(name);
    if (!tensor) throw corrupt(`The weights lack the tensor ${name}, which config.json implies`);
    return tensor;
  }
}
