import type { RemoteFile } from "../config-schema.js";

const STOCK_VOICE =
  /^(?:rhasspy\/piper-voices[/:](?:.*\/)?)?(([a-z]{2,3})_[A-Z]{2})-([\p{L}\w]+)-(x_low|low|medium|high)(?:\.onnx)?$/u;

/** The two files of a voice in rhasspy/piper-voices, by its name, such as en_US-ljspeech-medium. The weights come first. */
export function stockVoiceFiles(name: string): [RemoteFile, RemoteFile] | undefined {
  const [, locale, language, speaker, quality] = STOCK_VOICE.exec(name) ?? [];
  const fileOf = (extension: string): RemoteFile => {
    const filename = `${locale}-${speaker}-${quality}.${extension}`;
    return {
      filename,
      uri: `huggingface://rhasspy/piper-voices/${language}/${locale}/${speaker}/${quality}/${filename}`,
    };
  };
  return locale ? [fileOf("onnx"), fileOf("onnx.json")] : undefined;
}
