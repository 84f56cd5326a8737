import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { validate } from "../input/validation.js";
import { ChatTemplate } from "./chat-template.js";
import { promptText } from "./conversation.js";
import { formatterChoiceSchema, formatterLayout, parseFormatString, PYGMALION, resolveFormatter } from "./formatter.js";
import { fit } from "./truncation.js";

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
    const { prompt, kept, truncation } = fit({ conversation: chat, layout, encode: promptText }, { tokens, step });
    return { text: promptText(prompt), kept, droppedMessages: 0, shortened: [], ...truncation };
  }
  const lore = [
    { text: "XX", at: 0, priority: 1 },
    { text: "YY", at: 2, priority: 2 },
  ];
  const FULL = { memory: "mm", lore, example: "ee", messages: ["aa", "b"] };

  test.each([
    ["everything fits", { memory: "mm", example: "ee", messages: ["a"] }, 13, "[mm](ee)<a>>>", []],
    ["so does lore", FULL, 23, "[XX\nmm\nYY](ee)<aa><b>>>", []],
    ["the example goes first", FULL, 19, "[XX\nmm\nYY]<aa><b>>>", ["prompt"]],
    ["then old history", FULL, 18, "[XX\nmm\nYY]<b>>>", ["prompt"]],
    ["then the least important lore", FULL, 14, "[mm\nYY]<b>>>", ["lore", "prompt"]],
    ["then the rest of it", FULL, 9, "[mm]<b>>>", ["lore", "prompt"]],
    ["and only then the persona's end", FULL, 8, "[m]<b>>>", ["memory", "lore", "prompt"]],
    [
      "a long persona and a long message get half each",
      { memory: "0123456789", messages: ["abcdefghij"] },
      14,
      "[0123]<ghij>>>",
      ["memory", "message"],
    ],
    [
      "the example gets the rest, and loses its start",
      { example: "0123456789", messages: ["a"] },
      10,
      "(789)<a>>>",
      ["prompt"],
    ],
    ["an empty example keeps its template", { example: "", messages: ["aaaa", "b"] }, 8, "()<b>>>", []],
    ["old messages go whole", { messages: ["aaaa", "bb", "c"] }, 14, "<bb><c>>>", []],
    ["a long message loses its start", { messages: ["a", "0123456789"] }, 8, "<6789>>>", ["message"]],
    ["no character is split", { messages: ["😀😀😀"] }, 7, "<😀>>>", ["message"]],
  ])("%s", (_, parts, tokens, text, shortened) => expect(cut(parts, tokens, 0)).toMatchObject({ text, shortened }));

  test("an overflow drops down to three quarters, and the cut then stays", () => {
    const dropped = (length) => cut({ messages: Array(length).fill("12345678") }, 102, 0.25).droppedMessages;
    expect([10, 11, 12, 13, 14, 15].map(dropped)).toEqual([0, 4, 4, 4, 4, 8]);
  });

  test("a part loses text only to make room for those that matter more", () => {
    const text = (letter, minLength = 1) => fc.integer({ min: minLength, max: 60 }).map((n) => letter.repeat(n));
    const entry = fc.record({ text: text("l"), at: fc.constant(0), priority: fc.nat(3) });
    const chats = fc.record({
      memory: text("m"),
      lore: fc.array(entry, { maxLength: 4 }),
      example: text("e"),
      messages: fc.array(text("a", 0), { minLength: 1, maxLength: 6 }),
    });
    fc.assert(
      fc.property(chats, fc.integer({ min: 12, max: 400 }), fc.constantFrom(0, 0.25), (chat, tokens, step) => {
        const { text, kept, shortened, droppedMessages } = cut(chat, tokens, step);
        const [left, persona, newest] = [tokens - 2, chat.memory.length + 2, chat.messages.at(-1).length + 2];
        const keptNewest = kept.messages.at(-1).content.length + 2;
        expect(text.length).toBeLessThanOrEqual(tokens);
        expect(keptNewest).toBe(Math.min(newest, Math.max(left - persona, Math.ceil(left / 2))));
        expect(shortened.includes("memory")).toBe(persona + keptNewest > left);

        const lost = chat.lore.filter((each) => !kept.lore.includes(each)).sort((a, b) => b.priority - a.priority);
        expect(shortened.includes("lore")).toBe(lost.length > 0);
        if (lost.length > 0) {
          const withNext = [...kept.lore, lost[0]].reduce((sum, each) => sum + each.text.length + 1, persona);
          expect(withNext + keptNewest).toBeGreaterThan(left);
          expect(kept.lore.every(({ priority }) => priority >= lost[0].priority)).toBe(true);
        }
        if (droppedMessages > 0 || lost.length > 0 || shortened.includes("memory")) expect(text).not.toContain("e");
      }),
      { numRuns: 500 },
    );
  });

  test("a prompt always fits, keeps the newest message's end, and changes its start only when it must", () => {
    const text = fc.string({ unit: fc.constantFrom("a", "b", " "), maxLength: 80 });
    const chats = fc.record({
      memory: text,
      lore: fc.array(fc.record({ text: fc.constant("lore"), at: fc.constant(0), priority: fc.nat(3) })),
      example: text,
      messages: fc.array(text, { minLength: 2, maxLength: 30, size: "max" }),
    });
    fc.assert(
      fc.property(chats, fc.integer({ min: 20, max: 400 }), fc.constantFrom(0.1, 0.25, 0.5), (chat, tokens, step) => {
        const newest = chat.messages.at(-1);
        const before = cut({ ...chat, messages: chat.messages.slice(0, -1) }, tokens, step);
        const after = cut(chat, tokens, step);
        expect(after.text.length).toBeLessThanOrEqual(tokens);
        expect(after.text.endsWith(`${newest.slice(-5)}>>>`)).toBe(true);
        if ([before, after].some(({ shortened }) => shortened.some((part) => part !== "prompt"))) return;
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
