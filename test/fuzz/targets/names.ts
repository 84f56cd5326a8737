// The one-line formats: formatters' templates, hub names and links, gallery URIs, GGUF choices, times and languages.
import { languageCode } from "../../../src/audio/languages.js";
import { PaddockError } from "../../../src/errors/errors.js";
import { ggufFiles, isModelFile } from "../../../src/hub/model-files.js";
import { fromHubLink, isSourceName, parseHubName } from "../../../src/hub/source.js";
import { formatterChoiceSchema, formatterLayout, PRESETS, resolveFormatter } from "../../../src/prompt/formatter.js";
import { shownUri } from "../../../src/input/secrets.js";
import { timeSchema } from "../../../src/input/time.js";
import { validate } from "../../../src/input/validation.js";
import { ollamaModelOf, urlOf } from "../../../src/server/sources/localai/gallery/uri.js";
import { sampleOf } from "../fixtures.js";
import { textMutation } from "../mutations.js";

const CHAT = { memory: "A pilot.", botName: "Marit", userName: "Ann", messages: [{ role: "user", content: "{hi}" }] };
const FILES = ["m.Q4_K_M.gguf", "f16/m-00001-of-00002.gguf", "f16/m-00002-of-00002.gguf"].map((name) => ({ name }));

const rendering = (key) => (text) => {
  const templates = resolveFormatter(validate(formatterChoiceSchema, { [key]: text }, "formatter"), "auto");
  formatterLayout(templates, CHAT, () => 0).render(CHAT);
};

/** These only read text. Nothing is fetched. */
const READERS = {
  memory: [rendering("memory_template"), "{{{memory}}}", ...Object.values(PRESETS).map((each) => each.memory_template)],
  message: [rendering("user_template"), ...Object.values(PRESETS).map((each) => each.user_template)],
  hub: [
    (text) => {
      const name = fromHubLink(text);
      if (!isSourceName(name)) throw new PaddockError("invalid_request", "It is no name.");
      ggufFiles(name, FILES, { choice: parseHubName(name)?.choice });
    },
    "owner/name@refs/pr/1:Q4_K_M",
    "owner/name:f16",
    "https://huggingface.co/owner/name/blob/main/m.Q4_K_M.gguf?download=true",
  ],
  listing: [
    (name) => isModelFile(name) && ggufFiles("it", [...FILES, { name }], {}),
    "a/b-00001-of-00001.gguf",
    "m.gguf",
  ],
  uri: [
    (uri) => [shownUri(uri), ollamaModelOf(uri) ?? urlOf(uri, { endpoint: "http://127.0.0.1:1" })],
    "huggingface://owner/name/m.gguf@main",
    "github:owner/name/gallery/index.yaml@master",
    "ollama://localhost:5000/owner/model:tag",
    "https://user:word@localhost:8080/a.gguf?signature=1",
    "file:///models/a.yaml",
  ],
  time: [(text) => validate(timeSchema, text, "time"), "2024-06-26T09:00:00+00:00", "2024-06-26 09:00:00.5 01:00"],
  language: [languageCode, "en-GB", "Norwegian"],
};

export const samples = Object.entries(READERS).flatMap(([kind, [, ...texts]]) =>
  texts.map((text) => sampleOf(kind, text)),
);

const mutateText = textMutation({
  words: [..."{}/@:.+-?#[", "{{", "{bot_name}", "{0}", "//", "%2F", ".gguf", "-00001-of-00002", "mmproj"],
  brackets: [
    ["{", "}"],
    ["a/", "/a"],
  ],
});
export const mutate = ({ bytes }, random, others) => mutateText(bytes, random, others);

export const run = ({ kind, bytes }) => READERS[kind][0](bytes.toString());
