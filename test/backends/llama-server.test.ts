import { expect, test } from "vitest";
import { modelFolder } from "../../bench/models.js";
import { withLlamaServer } from "../../bench/serving/llama-server.js";
import { otherEngines } from "../support/conda.js";
import { fixture, scratch } from "../support/fixtures.js";
import { convertFolder } from "../support/native.js";
import { paddock, serve } from "../support/processes.js";

const NAME = "HuggingFaceTB/SmolLM2-135M-Instruct";

test("a real llama-server passes the stress check, keeps to a schema, fights a battle, and is missed when it dies", async () => {
  const flags = [
    "--model",
    await convertFolder(await modelFolder(NAME), "Q8_0"),
    "--api-key",
    "sesame",
    "--ctx-size",
    "2048",
  ];
  const server = await serve(["--data", scratch()]);
  await withLlamaServer(otherEngines()("llama-server"), flags, async ({ url, pid }) => {
    const short = ["--max-output-tokens", "12", "--max-input-tokens", "128", "--json"];
    const submitted = await paddock(["submit", NAME, "--at", url, "--best-of", "2", ...short], {
      env: { PADDOCK_URL: server.url, PADDOCK_URL_KEY: "sesame" },
    });
    const { submission_id: model, stress_check } = JSON.parse(submitted.stdout);
    expect(stress_check, submitted.stderr).toMatchObject({ requests: 5, failed: 0 });
    const chat = (content, more) =>
      server.openai.chat.completions.create({
        model,
        messages: [{ role: "user", content }],
        temperature: 0,
        max_tokens: 60,
        ...more,
      });
    expect((await chat("What is the capital of France?")).choices[0].message.content).toContain("Paris");
    const schema = {
      type: "object",
      properties: { 'é"': { enum: ["yes", "no"] } },
      required: ['é"'],
      additionalProperties: false,
    };
    const shaped = await chat("Is it raining?", {
      response_format: { type: "json_schema", json_schema: { name: "a", schema } },
    });
    expect(JSON.parse(shaped.choices[0].message.content)).toEqual({ 'é"': expect.stringMatching(/^(yes|no)$/) });
    const tools = [{ type: "function", function: { name: "rain", parameters: schema } }];
    expect(
      (await chat("Is it raining?", { tools, tool_choice: "required" })).choices[0].message.tool_calls[0].function.name,
    ).toBe("rain");
    await expect(chat("word ".repeat(5000), { max_input_tokens: 9000 })).rejects.toMatchObject({
      code: "context_length_exceeded",
    });

    const rival = await server.deploy({
      model_repo: fixture("tiny-llama"),
      generation_params: { max_input_tokens: 128, max_output_tokens: 12 },
    });
    const [voter] = await server.guests({ count: 1 });
    const { id } = await voter.ok("/v1/battles/next", {});
    const vote = JSON.stringify(await voter.ok(`/v1/battles/${id}/vote`, { winner: "a" }));
    for (const each of [model, rival.submission_id]) expect(vote).toContain(each);

    const stream = await chat("Count.", { stream: true, ignore_eos: true, max_tokens: 500, best_of: 1 });
    const reading = async () => {
      for await (const chunk of stream) if (chunk.choices[0].delta.content) process.kill(pid, "SIGKILL");
    };
    await expect(reading()).rejects.toThrow(/broke off its answer/);
    await expect(chat("Hello?")).rejects.toThrow(/^502 .*cannot be reached/);
  });
});
