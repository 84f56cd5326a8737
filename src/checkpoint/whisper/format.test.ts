import { expect, test } from "vitest";
import { FREQUENCY_BINS, melFilters } from "./format.js";

// From transformers' WhisperFeatureExtractor: three weights, then the sum of all.
test.each([
  [80, [0.024862594, 0.014735566, 0.002243795, 1.9990241]],
  [128, [0.012373986, 0.018091518, 0.005041602, 3.1909855]],
])("the %i mel filters are transformers'", (bands, expected) => {
  const filters = melFilters(bands);
  const at = (band, bin) => filters[band * FREQUENCY_BINS + bin];
  const found = [at(0, 1), at(bands / 2, 43), at(bands - 1, 195), filters.reduce((sum, each) => sum + each)];
  expect(found).toEqual(expected.map((value) => expect.closeTo(value, 6)));
});
