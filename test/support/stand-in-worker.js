// A stand-in for the worker program that loads nothing. Its model path says how it behaves.
process.stdin.on("close", () => process.exit());
process.stdin.once("data", (line) => {
  const { modelPath } = JSON.parse(line);
  console.error("loading tensors");
  if (modelPath === "crash") process.exit(3);
  if (modelPath !== "hang") {
    console.log(JSON.stringify({ type: "ready", port: 1, loaded: { placement: {}, tuning: {} } }));
  }
});
