// A checkpoint's text files: configs of every family, adapters' configs, shard indexes and tokenizers.
import { planWith, samplesNamed } from "../fixtures.js";
import { jsonMutation, lineMutation, ODD_NUMBERS, ODD_TEXTS, textMutation } from "../mutations.js";

export const samples = samplesNamed(/^(config|adapter_config|tokenizer(_config)?|.*index)\.json$|\.txt$/);

const ROPES = ["default", "linear", "dynamic", "yarn", "llama3", "longrope"];
const NUMBERS = [
  ...["head_dim", "sliding_window", "partial_rotary_factor", "rope_theta", "num_key_value_heads", "eos_token_id"],
  ...["factor", "original_max_position_embeddings", "low_freq_factor", "high_freq_factor", "attention_factor"],
];

const mutateJson = jsonMutation({
  words: ["<s>", "<unk>", "[CLS]", "▁", "Ġ", "<0x0A>", "ForSequenceClassification", "Sequence"],
  members(random) {
    const number = () => random.pick(random.oneIn(2) ? ODD_NUMBERS : [1, 2, 8, 16, 64]);
    const numbers = () => Object.fromEntries(random.some(6, () => [random.pick(NUMBERS), number()]));
    const [token, factors] = [random.pick([...ODD_TEXTS, "<s>"]), Array.from({ length: random.pick([4, 8]) }, number)];
    const rope = {
      rope_type: random.pick(ROPES),
      factor: 2,
      long_factor: factors,
      short_factor: factors,
      ...numbers(),
    };
    return {
      ...numbers(),
      rope_scaling: rope,
      rope_parameters: rope,
      alpha_pattern: { [token]: number() },
      id2label: { 0: token },
      eos_token: token,
      added_tokens_decoder: { [number()]: { content: token, special: random.oneIn(2) } },
      added_tokens: [{ id: number(), content: token }],
    };
  },
});
const mutateText = textMutation({ words: ["\\x", "\\U000fffff", "b'", "[UNK]", "##", "\n"] });

export function mutate({ kind, bytes }, random, others) {
  const mutation = kind.endsWith(".json") ? mutateJson : random.oneIn(2) ? mutateText : lineMutation(mutateText);
  return mutation(bytes, random, others);
}

export const run = (input) => planWith(input);
