// The GPUs here are stand-ins: only their figures.
import { expect, test } from "vitest";
import { fixture } from "../../../test/support/fixtures.js";
import { PaddockError } from "../../errors/errors.js";
import { fitLayers, loadPlaced, withFewerLayers } from "./placement.js";

test.each([
  [[], 0, undefined],
  [[9e9], 33, undefined],
  [[4.768e9], 16, "it needs 8 GB, and the GPU can spare 4 GB"],
  [[4.768e9, 4.768e9], 33, undefined],
  [[0.5e9], 0, "it needs 8 GB, and the GPU can spare 0 B"],
])("with %j bytes free, %d of an 8 GB model's 33 layers go to the GPU", (free, gpuLayers, reason) => {
  const gpus = free.map((freeBytes) => ({ freeBytes }));
  expect(fitLayers(gpus, 33, 8e9)).toEqual({ gpuLayers, layers: 33, reason });
});

test("a load that fails on the GPU is tried with fewer layers, and says why", async () => {
  const fittingUpTo = (most) => async (placement) => {
    if (placement.gpuLayers > most) throw new PaddockError("out_of_memory", "No room.");
    return placement;
  };
  const all = { gpuLayers: 33, layers: 33 };
  expect(await withFewerLayers(all, fittingUpTo(10))).toEqual({
    gpuLayers: 8,
    layers: 33,
    reason: "with 16 there, No room",
  });
  expect(await withFewerLayers(all, fittingUpTo(0))).toMatchObject({ gpuLayers: 0 });
  await expect(withFewerLayers(all, fittingUpTo(-1))).rejects.toThrow("No room.");
});

test("a model file that is gone is reported with the remedy", async () => {
  await expect(loadPlaced(fixture("gone.gguf"), 0, async () => {})).rejects.toThrow(
    /cannot load .*submit the model again/s,
  );
});
