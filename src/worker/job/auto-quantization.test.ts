import { expect, test } from "vitest";
import { klDivergence } from "./auto-quantization.js";

test("the divergence is scipy's rel_entr of the two softmaxes, in the right direction", () => {
  const [reference, other] = [Float32Array.of(2, 1, 0, -3), Float32Array.of(100, 101, 99.5, 98)];
  expect(klDivergence(reference, other)).toBeCloseTo(0.4480005, 6);
  expect(klDivergence(other, reference)).toBeCloseTo(0.4308295, 6);
});
