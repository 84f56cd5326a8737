const SAMPLE_RATE = 16_000;
/** Of a Fourier transform over 400 samples. */
export const FREQUENCY_BINS = 201;
/** Slaney's scale is linear up to here, and logarithmic above. */
const KNEE = { hertz: 1000, mels: 15 };
const LOG_STEP = Math.log(6.4) / 27;

const hertzOf = (mels: number): number =>
  mels < KNEE.mels ? (mels * KNEE.hertz) / KNEE.mels : KNEE.hertz * Math.exp(LOG_STEP * (mels - KNEE.mels));

/** Triangles of equal area, a row for each band. Newer checkpoints do not store them. */
export function melFilters(bands: number): Float32Array {
  const topMels = KNEE.mels + Math.log(SAMPLE_RATE / 2 / KNEE.hertz) / LOG_STEP;
  const corner = (index: number): number => hertzOf((topMels * index) / (bands + 1));
  return Float32Array.from({ length: bands * FREQUENCY_BINS }, (_, index) => {
    const band = Math.floor(index / FREQUENCY_BINS);
    const hertz = ((index % FREQUENCY_BINS) * SAMPLE_RATE) / 2 / (FREQUENCY_BINS - 1);
    const [low, middle, high] = [corner(band), corner(band + 1), corner(band + 2)];
    const height = Math.min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
    return (Math.max(0, height) * 2) / (high - low);
  });
}
