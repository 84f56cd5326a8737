import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { validate } from "../input/validation.js";
import { ChatTemplate } from "./chat-template.js";
import { promptText } from "./conversation.js";
import { parseFormatString } from "./format-string.js";
import { formatterLayout } from "./formatter-layout.js";
import { formatterChoiceSchema, PYGMALION, resolveFormatter } from "./formatter.js";
import { truncate } from "./truncation.js";

/** One token for each character, so that expected cuts can be worked out by eye. */
const count = (prompt) => promptText(prompt).length;
const user = (content) => ({ role: "user", content });
const bot = (content) => ({ role: "assistant", content });
const CHAT = { botName: "Ada", userName: "You", memory: "M", example: "E", messages: [bot("Hi"), user("Yo")] };
const formatter = (choice) => resolveFormatter(validate(formatterChoiceSchema, choice, "formatter"), "auto");
const render = (templates, chat = CHAT) => promptText(formatterLayout(templates, chat, count).render(chat));

describe("formatters", () => {
  test.each([
    ["Pygmalion", "Ada's Persona: M\n####\nE\n<START>\nAda: Hi\nYou: Yo\nAda:"],
    ["vicuna", "### Instruction:\nM\n### Input:\nE\nAda: Hi\nYou: Yo\n### Response:\nAda:"],
    [
      "ChatML",
      "<|im_start|>system\nM<|im_end|>\n<|im_start|>user\nE<|im_end|>\n<|im_start|>assistant\nAda: Hi<|im_end|>\n" +
        "<|im_start|>user\nYou: Yo<|im_end|>\n<|im_start|>assistant\nAda:",
    ],
    ["moderator", "M\nE\nAda: Hi\nYou: Yo\n"],
    ["XLReward", "Ada: Hi\nYou: Yo\n"],
    ["empty", ""],
    [{ memory_template: null, prompt_template: "{{{user_name}}} " }, "{You} Ada: Hi\nYou: Yo\nAda:"],
  ])("%o", (choice, prompt) => expect(render(formatter(choice))).toBe(prompt));

  test("inserted text is not expanded again", () => {
    expect(render(formatter("xlreward"), { ...CHAT, messages: [user("{bot_name} {{ $&")] })).toBe(
      "You: {bot_name} {{ $&\n",
    );
  });

  test.each([
    [{ bot_template: "{mesage}" }, /bot_template: uses {mesage}, but knows only {message}, {bot_name}, {user_name}/],
    [{ response_template: "{bot_name" }, /response_template: has a single "{"; write "{{"/],
    [{ user_templat: "" }, /user_templat is not a known key/],
    ["alpaca", /one of auto, pygmalion, vicuna, chatml/],
  ])("%o is refused", (choice, message) => expect(() => formatter(choice)).toThrow(message));

  test("any template is either refused, or parsed without losing a character", () => {
    const pieces = fc.array(fc.constantFrom("{", "}", "{{", "}}", "{a}", "a", "\n"));
    const spell = (part) => ("field" in part ? `{${part.field}}` : part.literal.replace(/[{}]/, "$&$&"));
    fc.assert(
      fc.property(pieces, (parts) => {
        const template = parts.join("");
        if (/^(\{\{|\}\}|\{a\}|[^{}])*$/.test(template)) {
          expect(parseFormatString(template, ["a"]).map(spell).join("")).toBe(template);
        } else expect(() => parseFormatString(template, ["a"])).toThrow(SyntaxError);
      }),
    );
  });
});

describe("truncation", () => {
  const TAGS = {
    memory_template: "[{memory}]",
    prompt_template: "({prompt})",
    user_template: "<{message}>",
    response_template: ">>",
  };
  function cut(parts, tokens, step) {
    const chat = { botName: "B", userName: "U", ...parts, messages: parts.messages.map(user) };
    const layout = formatterLayout({ ...PYGMALION, ...TAGS }, chat, count);
    const { conversation, truncation } = truncate(chat, layout, { tokens, step });
    return { text: promptText(layout.render(conversation)), ...truncation };
  }

  test.each([
    ["everything fits", { memory: "mm", example: "ee", messages: ["a"] }, 13, "[mm](ee)<a>>>", []],
    ["memory gets half, and loses its end", { memory: "0123456789", messages: ["a"] }, 15, "[0123]<a>>>", ["memory"]],
    [
      "the example gets the rest, and loses its start",
      { example: "0123456789", messages: ["a"] },
      10,
      "(789)<a>>>",
      ["prompt"],
    ],
    ["old messages go whole", { messages: ["aaaa", "bb", "c"] }, 14, "<bb><c>>>", []],
    ["a long message loses its start", { messages: ["a", "0123456789"] }, 8, "<6789>>>", ["message"]],
    ["no character is split", { messages: ["😀😀😀"] }, 7, "<😀>>>", ["message"]],
  ])("%s", (_, parts, tokens, text, shortened) => expect(cut(parts, tokens, 0)).toMatchObject({ text, shortened }));

  test("an overflow drops down to three quarters, and the cut then stays", () => {
    const dropped = (length) => cut({ messages: Array(length).fill("12345678") }, 102, 0.25).droppedMessages;
    expect([10, 11, 12, 13, 14, 15].map(dropped)).toEqual([0, 4, 4, 4, 4, 8]);
  });

  test("a prompt always fits, keeps the newest message's end, and changes its start only when it must", () => {
    const text = fc.string({ unit: fc.constantFrom("a", "b", " "), maxLength: 80 });
    const chats = fc.record({
      memory: text,
      example: text,
      messages: fc.array(text, { minLength: 2, maxLength: 30, size: "max" }),
    });
    fc.assert(
      fc.property(chats, fc.integer({ min: 20, max: 150 }), fc.constantFrom(0.1, 0.25, 0.5), (chat, tokens, step) => {
        const newest = chat.messages.at(-1);
        const before = cut({ ...chat, messages: chat.messages.slice(0, -1) }, tokens, step);
        const after = cut(chat, tokens, step);
        expect(after.text.length).toBeLessThanOrEqual(tokens);
        expect(after.text.endsWith(`${newest.slice(-5)}>>>`)).toBe(true);
        expect(after.droppedMessages).toBeGreaterThanOrEqual(before.droppedMessages);
        const extended = `${before.text.slice(0, -2)}<${newest}>>>`;
        if (extended.length <= tokens && !before.shortened.includes("prompt")) expect(after.text).toBe(extended);
      }),
    );
  });
});

describe("chat templates", () => {
  const renderWith = (source, chat = CHAT) =>
    promptText(
      new ChatTemplate(source, { bos: "<s>", eos: "</s>", pattern: /<\/?s>/g }).layout(chat, count).render(chat),
    );
  const LOOP = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}|{% endfor %}";

  test("memory and example form the system message", () => {
    expect(renderWith(`{{ bos_token }}${LOOP}`)).toBe("<s>s:M\nE|a:Hi|u:Yo|");
  });

  test("a template that insists on alternating turns gets them", () => {
    const strict =
      "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('no') }}{% endif %}{% endfor %}";
    expect(renderWith(strict + LOOP)).toBe("u:M\nE|a:Hi|u:Yo|");
  });

  test.each([
    ["{% if %}", /cannot be parsed.*set a formatter/],
    ["{{ raise_exception('Only French') }}", /failed on these messages \(Only French\)/],
    ["{% for a in range(9999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", /timed out/],
  ])("%s is an error with its cause", (source, message) => expect(() => renderWith(source)).toThrow(message));
});
