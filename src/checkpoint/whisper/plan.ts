import { z } from "zod";
import { corrupt, unsupported } from "../../errors/errors.js";
import { readJson, type SourceReader } from "../../hub/reader.js";
import { biased, perLayer, type TensorRule, weight } from "../architectures/architecture.js";
import { readSettings } from "../architectures/settings.js";
import type { TensorType } from "../gguf-types.js";
import { type ModelSummary, SUMMARY_VERSION } from "../summary.js";
import { type MappedTensor, TensorMap } from "../tensor-map.js";
import { weightBytesOf } from "../tensor-types.js";
import { readTensors } from "../weights/shards.js";
import { parameterCount, type StoredTensor } from "../weights/stored-tensor.js";
import { AUDIO_POSITIONS, fileHeader, readTokens, type WhisperConfig, whisperConfigSchema } from "./format.js";

/** The thousands give the version of the quantized blocks. */
const FILE_TYPES: Record<string, number> = { F16: 1, Q8_0: 2007 };

export interface WhisperPlan {
  summary: ModelSummary;
  tensors: MappedTensor[];
  /** All that comes before the tensors. */
  headerFor(quantization: string): Buffer;
}

export function whisperTypeOf({ name, shape }: MappedTensor, quantization: string): TensorType {
  if (!name.endsWith(".weight") || shape.length === 1) return "F32";
  return shape.length === 3 ? "F16" : (quantization as TensorType);
}

function rulesFor(config: WhisperConfig): TensorRule[] {
  const width = config.d_model;
  const convolution = (name: string, inputs: number): TensorRule[] => [
    ...weight(name, name, [width, inputs, 3]),
    { from: `${name}.bias`, to: `${name}.bias`, shape: [width, 1] },
  ];
  const attention = (from: string, to: string): TensorRule[] => [
    ...biased(`${from}_layer_norm`, `${to}_ln`, [width]),
    ...biased(`${from}.q_proj`, `${to}.query`, [width, width]),
    ...weight(`${from}.k_proj`, `${to}.key`, [width, width]),
    ...biased(`${from}.v_proj`, `${to}.value`, [width, width]),
    ...biased(`${from}.out_proj`, `${to}.out`, [width, width]),
  ];
  const half = (part: "encoder" | "decoder", positions: number): TensorRule[] => [
    { from: `${part}.embed_positions.weight`, to: `${part}.positional_embedding`, shape: [positions, width] },
    ...biased(`${part}.layer_norm`, part === "encoder" ? "encoder.ln_post" : "decoder.ln", [width]),
    ...perLayer(config[`${part}_layers`], (layer) => {
      const [from, to] = [`${part}.layers.${layer}`, `${part}.blocks.${layer}`];
      return [
        ...attention(`${from}.self_attn`, `${to}.attn`),
        ...(part === "decoder" ? attention(`${from}.encoder_attn`, `${to}.cross_attn`) : []),
        ...biased(`${from}.final_layer_norm`, `${to}.mlp_ln`, [width]),
        ...biased(`${from}.fc1`, `${to}.mlp.0`, [4 * width, width]),
        ...biased(`${from}.fc2`, `${to}.mlp.2`, [width, 4 * width]),
      ];
    }),
  ];
  return [
    ...convolution("encoder.conv1", config.num_mel_bins),
    ...convolution("encoder.conv2", width),
    ...half("encoder", AUDIO_POSITIONS),
    ...weight("decoder.embed_tokens", "decoder.token_embedding", [config.vocab_size, width]),
    ...half("decoder", config.max_target_positions),
  ];
}

/** Undefined if the source is not a Whisper checkpoint. It reads no weights. */
export async function planWhisper(reader: SourceReader): Promise<WhisperPlan | undefined> {
  const values = await readJson(reader.base ?? reader, "config.json", z.looseObject({}));
  if (values?.model_type !== "whisper") return undefined;
  if (reader.base) throw unsupported(`${reader.name} is an adapter for Whisper. Merge it into its base first.`);
  const config = readSettings(whisperConfigSchema, values);
  const naming = { rename: (name: string) => name.replace(/^model\./, ""), ignored: /^proj_out\.weight$/ };
  const stored = new TensorMap(await readTensors(reader), naming);
  const tensors = rulesFor(config).map((rule) => stored.take(rule));
  stored.requireAllTaken();
  const tokens = await readTokens(reader);
  if (tokens.length >= config.vocab_size) throw corrupt("The tokenizer has more tokens than config.json allows");
  return {
    tensors,
    headerFor: (quantization) => fileHeader(config, FILE_TYPES[quantization] as number, tokens),
    summary: {
      version: SUMMARY_VERSION,
      architecture: "WhisperForConditionalGeneration",
      kind: "transcriber",
      parameters: parameterCount(tensors),
      contextTokens: config.max_target_positions,
      kvBytesPerToken: 0,
      hasChatTemplate: false,
      shards: [...new Set(tensors.map(({ parts }) => (parts[0] as StoredTensor).file))].sort(),
      weightBytes: weightBytesOf(tensors, whisperTypeOf, Object.keys(FILE_TYPES)),
      notes: ["It converts to whisper.cpp's ggml format, not to GGUF."],
    },
  };
}
