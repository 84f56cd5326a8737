/** Of 16-bit mono samples. Without their size, it is a stream's. */
export function wavHeader(sampleRate: number, dataBytes?: number): Uint8Array<ArrayBuffer> {
  const [header, text] = [new Uint8Array(44), new TextEncoder()];
  const view = new DataView(header.buffer);
  header.set(text.encode("RIFF    WAVEfmt "));
  header.set(text.encode("data"), 36);
  const unknown = 0xffffffff;
  view.setUint32(4, dataBytes === undefined ? unknown : dataBytes + 36, true);
  view.setUint32(16, 16, true);
  view.setUint16(20, 1, true);
  view.setUint16(22, 1, true);
  view.setUint32(24, sampleRate, true);
  view.setUint32(28, 2 * sampleRate, true);
  view.setUint16(32, 2, true);
  view.setUint16(34, 16, true);
  view.setUint32(40, dataBytes ?? unknown, true);
  return header;
}

export function toInt16(samples: Float32Array, gain = 1): Int16Array<ArrayBuffer> {
  const scaled = new Int16Array(samples.length);
  for (let index = 0; index < samples.length; index++) {
    scaled[index] = Math.round(32767 * Math.max(-1, Math.min(1, gain * (samples[index] as number))));
  }
  return scaled;
}

export const peakOf = (samples: Float32Array): number =>
  samples.reduce((peak, each) => Math.max(peak, Math.abs(each)), 0);
