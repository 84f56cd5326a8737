import { statSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { invalid } from "../../../../errors/errors.js";
import { isRecord } from "../../../../input/text.js";
import { defined, validate } from "../../../../input/validation.js";
import type { GrpcBackend } from "../../../../protocol/backends.js";
import { flag, listOf, numeric, text } from "./config-schema.js";
import { pathIn } from "./paths.js";

export type GrpcTargets = ReadonlyMap<string, GrpcBackend["target"]>;

const [whole, real] = [numeric(z.int32()), numeric(z.number())];

/** A config's key, and the field of `ModelOptions` that it sets. */
const FIELDS: [schema: z.ZodType, fields: Record<string, string>][] = [
  [
    text,
    {
      main_gpu: "MainGPU",
      tensor_split: "TensorSplit",
      lora_base: "LoraBase",
      lora_adapter: "LoraAdapter",
      draft_model: "DraftModel",
      quantization: "Quantization",
      mmproj: "MMProj",
      rope_scaling: "RopeScaling",
      type: "Type",
      flash_attention: "FlashAttention",
      load_format: "LoadFormat",
      cache_type_k: "CacheTypeKey",
      cache_type_v: "CacheTypeValue",
      dtype: "DType",
      "parameters.tokenizer": "Tokenizer",
      "tts.audio_path": "AudioPath",
      "vall-e.audio_path": "AudioPath",
      "autogptq.device": "Device",
      "autogptq.model_base_name": "ModelBaseName",
      "diffusers.pipeline_type": "PipelineType",
      "diffusers.scheduler_type": "SchedulerType",
      "diffusers.clip_model": "CLIPModel",
      "diffusers.clip_subfolder": "CLIPSubfolder",
      "diffusers.control_net": "ControlNet",
      "diffusers.enable_parameters": "EnableParameters",
    },
  ],
  [
    whole,
    {
      context_size: "ContextSize",
      gpu_layers: "NGPULayers",
      threads: "Threads",
      swap_space: "SwapSpace",
      max_model_len: "MaxModelLen",
      tensor_parallel_size: "TensorParallelSize",
      "parameters.batch": "NBatch",
      "diffusers.clip_skip": "CLIPSkip",
    },
  ],
  [
    real,
    {
      cfg_scale: "CFGScale",
      "diffusers.cfg_scale": "CFGScale",
      lora_scale: "LoraScale",
      gpu_memory_utilization: "GPUMemoryUtilization",
      "parameters.rope_freq_base": "RopeFreqBase",
      "parameters.rope_freq_scale": "RopeFreqScale",
    },
  ],
  [
    flag,
    {
      f16: "F16Memory",
      mmlock: "MLock",
      mmap: "MMap",
      low_vram: "LowVRAM",
      embeddings: "Embeddings",
      reranking: "Reranking",
      numa: "NUMA",
      cuda: "CUDA",
      "diffusers.cuda": "CUDA",
      "diffusers.img2img": "IMG2IMG",
      trust_remote_code: "TrustRemoteCode",
      enforce_eager: "EnforceEager",
      no_kv_offloading: "NoKVOffload",
      disable_log_stats: "DisableLogStatus",
      "autogptq.triton": "UseTriton",
      "autogptq.use_fast_tokenizer": "UseFastTokenizer",
    },
  ],
  [listOf(text), { lora_adapters: "LoraAdapters", options: "Options", overrides: "Overrides" }],
  [listOf(real), { lora_scales: "LoraScales" }],
  [z.record(z.string(), z.unknown()).transform((values) => JSON.stringify(values)), { engine_args: "EngineArgs" }],
];
/** A back end opens these as files or repositories. */
const PATH_FIELDS =
  /^(Lora(Base|Adapters?)|DraftModel|MMProj|Tokenizer|AudioPath|ModelBaseName|CLIP(Model|Subfolder)|ControlNet)$/;
const KEYS = FIELDS.flatMap(([schema, fields]) =>
  Object.entries(fields).map(([key, field]) => ({ key, field, schema })),
);
const keysSchema = z.object(Object.fromEntries(KEYS.map(({ key, schema }) => [key, schema.optional()])));

/** Whether a key, or a section, reaches a gRPC back end. */
export const isPassedOn = (name: string): boolean => KEYS.some(({ key }) => key === name || key.startsWith(`${name}.`));

export function modelOptionsIn(folder: string, config: Record<string, unknown>): Record<string, unknown> {
  const at = (key: string): unknown =>
    key.split(".").reduce<unknown>((value, part) => (isRecord(value) ? value[part] : undefined), config);
  const values = defined(Object.fromEntries(KEYS.map(({ key }) => [key, at(key)])));
  const given = validate(keysSchema, values, "config", "invalid_config");
  const options = KEYS.filter(({ key }) => key in given).map(({ key, field }) => [field, given[key]] as const);
  const paths = options.flatMap(([field, value]) => (PATH_FIELDS.test(field) ? (value as string | string[]) : []));
  for (const path of paths.filter(Boolean)) pathIn(folder, path);
  return Object.fromEntries(options);
}

/** Reads the items of EXTERNAL_GRPC_BACKENDS. */
export function grpcTargets(items: readonly string[]): GrpcTargets {
  return new Map(
    items.map((item): [string, GrpcBackend["target"]] => {
      const [, name, uri = ""] = /^([^:]+):(.+)$/.exec(item) ?? [];
      if (name && statSync(uri, { throwIfNoEntry: false })?.isFile()) return [name, { program: resolve(uri) }];
      if (name && /^([\w.-]+|\[[\da-f:]+\]):\d{1,5}$/i.test(uri)) return [name, { address: uri }];
      throw invalid(
        `EXTERNAL_GRPC_BACKENDS has ${JSON.stringify(item)}, which names no file and no address. Write name:/path/to/program or name:host:port.`,
      );
    }),
  );
}
