// Model-written schemas, in the styles of Pydantic, Zod, OpenAPI and hand-made tools. The last five cannot be enforced.
type Schema = Record<string, unknown>;

const typed =
  (type: string) =>
  (more: Schema = {}): Schema => ({ type, ...more });
const [text, integer, number, flag] = [typed("string"), typed("integer"), typed("number"), typed("boolean")];
const between = (minimum: number, maximum: number): Schema => ({ minimum, maximum });
const oneOfThese = (...values: unknown[]): Schema => ({ enum: values });
const list = (items: Schema, more: Schema = {}): Schema => ({ type: "array", items, ...more });
const object = (properties: Schema, more: Schema = {}): Schema => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  ...more,
});
const strict = (properties: Schema): Schema => object(properties, { additionalProperties: false });
const orNull = (schema: Schema): Schema => ({ anyOf: [schema, { type: "null" }], default: null });
const ref = (name: string): Schema => ({ $ref: `#/$defs/${name}` });
const format = (name: string): Schema => text({ format: name });
const pattern = (source: string): Schema => text({ pattern: source });
const shape = (kind: string, properties: Schema): Schema => strict({ kind: { const: kind }, ...properties });

/** By what the model is asked to describe. */
export const SAMPLES: Record<string, Schema> = {
  "a person": strict({ name: text(), age: integer() }),
  "a city": object({ city: text(), country: text(), population: integer({ minimum: 0 }) }),
  "a book": object({ title: text(), author: text(), year: integer(between(1450, 2030)) }, { required: ["title"] }),
  "a film": strict({ title: text(), genres: list(text()), rating: number(between(0, 10)) }),
  "a recipe": strict({
    name: text(),
    ingredients: list(strict({ item: text(), grams: number() })),
    steps: list(text()),
  }),
  "the weather": strict({ celsius: number(between(-90, 60)), sky: oneOfThese("clear", "cloudy", "rain") }),
  "a review's sentiment": strict({
    label: oneOfThese("positive", "neutral", "negative"),
    confidence: number(between(0, 1)),
  }),
  "a meeting": strict({ title: text(), starts: format("date-time"), guests: list(format("email"), { maxItems: 3 }) }),
  "a birthday": strict({ who: text(), date: format("date") }),
  "an alarm": strict({ at: format("time"), snooze: format("duration") }),
  "a session": strict({ id: format("uuid"), active: flag() }),
  "a server": strict({ host: format("hostname"), address: format("ipv4"), port: integer(between(1, 65535)) }),
  "a router": strict({ address: format("ipv6") }),
  "a bookmark": strict({ title: text({ maxLength: 60 }), url: format("uri") }),
  "a login": strict({ user: pattern("^[a-z][a-z0-9_]{2,15}$"), password: format("password") }),
  "a colour": strict({ hex: pattern("^#[0-9a-fA-F]{6}$") }),
  "a phone number": strict({ phone: pattern(String.raw`^\+?\d{1,3}[- ]\d{3}[- ]\d{4}$`) }),
  "a postcode": strict({ zip: pattern(String.raw`^\d{5}(-\d{4})?$`) }),
  "a version": strict({ version: pattern(String.raw`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)$`) }),
  "a currency": strict({ code: pattern("^[A-Z]{3}$"), rate: number({ exclusiveMinimum: 0 }) }),
  "a slug": text({ pattern: "^[a-z-]+$", minLength: 3, maxLength: 20 }),
  "a text file": strict({ path: pattern(String.raw`\.txt$`) }),
  "a ticket": strict({ id: pattern("^TKT-"), summary: text({ maxLength: 80 }) }),
  "a Windows path": strict({ path: pattern(String.raw`^[A-Z]:\\\w+$`) }),
  "a yes or a no": flag(),
  "a die roll": integer(between(1, 6)),
  "a percentage": number(between(0, 100)),
  "a debt": integer({ exclusiveMaximum: 0 }),
  "a small probability": number({ exclusiveMinimum: 0, exclusiveMaximum: 0.001 }),
  "a place": strict({ lat: number(between(-90, 90)), lon: number(between(-180, 180)) }),
  "a score in fives": integer({ ...between(0, 100), multipleOf: 5 }),
  "a rating in halves": number({ ...between(0, 5), multipleOf: 0.5 }),
  "a word": text({ minLength: 1, maxLength: 12 }),
  "a sentence": text(),
  "a motto of at least forty letters": text({ minLength: 40, maxLength: 120 }),
  "a long essay's title": strict({ title: text({ maxLength: 5000 }) }),
  nothing: { type: "null" },
  "a weekday": oneOfThese("Mon", "Tue", "Wed", "Thu", "Fri"),
  "a mixed choice": oneOfThese(1, "one", true, null, [1], { n: 1 }),
  "a greeting": oneOfThese("héllo", "你好", "👋", 'say "hi"\n'),
  "a constant": { const: { ok: true } },
  "a name or a number": { type: ["string", "integer"] },
  "a nickname": strict({ nickname: { type: ["string", "null"] } }),
  "a pet": object({ name: text(), tag: text({ nullable: true }) }),
  "three fruits": list(text(), { minItems: 3, maxItems: 3 }),
  "some primes": list(integer({ minimum: 2 }), { maxItems: 10 }),
  "some animals": list(text()),
  "a matrix": list(list(integer(between(0, 9)), { minItems: 2, maxItems: 2 }), { minItems: 2, maxItems: 2 }),
  "pizza toppings": list(oneOfThese("ham", "egg", "olive", "onion"), { uniqueItems: true, minItems: 2 }),
  "some months": list(oneOfThese(...Array(12).keys()), { uniqueItems: true, maxItems: 4 }),
  "a point": { type: "array", prefixItems: [number(), number()], items: false, minItems: 2 },
  "a labelled row": { type: "array", prefixItems: [text()], items: integer(), maxItems: 4 },
  "an empty list": { type: "array", maxItems: 0 },
  "any list": { type: "array" },
  "any object": { type: "object" },
  anything: {},
  "an empty object": strict({}),
  "word counts": { type: "object", additionalProperties: integer({ minimum: 0 }), maxProperties: 4 },
  "capitals by country": { type: "object", additionalProperties: text(), minProperties: 1 },
  "HTTP headers": { type: "object", patternProperties: { "^x-[a-z]{1,10}$": text() }, additionalProperties: false },
  "feature flags": { type: "object", propertyNames: { pattern: "^[a-z_]{1,12}$" }, additionalProperties: flag() },
  "optional settings": object({ theme: oneOfThese("light", "dark"), size: integer(), beta: flag() }, { required: [] }),
  "a patch": object({ a: flag(), b: flag(), c: flag() }, { required: [], minProperties: 1, maxProperties: 2 }),
  "odd keys": strict({ "first name": text(), "a/b~c": integer(), ünï: flag(), '"q"': flag() }),
  "a required but undescribed key": { type: "object", required: ["id"] },
  "an untyped object": { properties: { id: integer() }, required: ["id"] },
  "an address": { ...object({ street: text({ title: "Street" }), flat: orNull(integer()) }), title: "Address" },
  "a customer": {
    ...object({ name: text(), home: ref("Address") }),
    $defs: { Address: object({ city: text(), zip: orNull(text()) }) },
  },
  "a task": {
    ...object({ state: { ...ref("State"), description: "Where it is" } }),
    $defs: { State: text(oneOfThese("open", "done")) },
  },
  "an old-style reference": {
    ...object({ size: { allOf: [{ $ref: "#/definitions/Size" }] } }),
    definitions: { Size: integer(between(1, 3)) },
  },
  "a folder tree": strict({ name: text(), children: list({ $ref: "#" }, { maxItems: 2 }) }),
  "a linked list": { ...ref("Node"), $defs: { Node: strict({ value: integer(), next: orNull(ref("Node")) }) } },
  "a sum": {
    ...ref("Term"),
    $defs: { Term: { anyOf: [integer(), strict({ left: ref("Term"), right: ref("Term") })] } },
  },
  "a shape": { oneOf: [shape("circle", { radius: number() }), shape("square", { side: number() })] },
  "a cat or a dog": {
    oneOf: [ref("Cat"), ref("Dog")],
    $defs: { Cat: shape("cat", { lives: integer() }), Dog: shape("dog", { good: flag() }) },
  },
  "an id of either type": { oneOf: [integer(), pattern("^[a-f]{4}$")] },
  "a result or an error": { anyOf: [strict({ result: number() }), strict({ error: text() })] },
  "a contact": object(
    { email: format("email"), phone: text() },
    { required: [], anyOf: [{ required: ["email"] }, { required: ["phone"] }] },
  ),
  "an employee": { allOf: [object({ name: text() }), object({ salary: integer({ minimum: 1000 }) })] },
  "a narrowed number": { allOf: [integer({ minimum: 10 }), { maximum: 20 }] },
  "a narrowed choice": { type: "string", enum: ["a", "bb", "ccc", 4], minLength: 2 },
  "an invoice": strict({
    number: pattern(String.raw`^INV\d{4}$`),
    lines: list(strict({ item: text(), count: integer({ minimum: 1 }) }), { minItems: 1 }),
    paid: flag(),
  }),
  "a role-play character": strict({
    name: text(),
    mood: oneOfThese("calm", "angry"),
    stats: strict({ strength: integer(between(3, 18)), wit: integer(between(3, 18)) }),
  }),
  "a quiz question": strict({
    question: text(),
    options: list(text(), { minItems: 4, maxItems: 4 }),
    answer: integer(between(0, 3)),
  }),
  "reasoning about 2 + 2": strict({
    steps: list(strict({ explanation: text(), output: text() })),
    final_answer: text(),
  }),
  "the names in 'Ann met Bob in Rome'": strict({
    entities: list(strict({ text: text(), type: oneOfThese("person", "place") })),
  }),
  "a chat's title": strict({ title: text({ maxLength: 40 }) }),
  "a chat's tags": strict({ tags: list(text({ maxLength: 20 }), { minItems: 1, maxItems: 3 }) }),
  "a shell command": strict({ command: text(), dangerous: flag() }),
  "a search": object({ query: text(), limit: integer({ ...between(1, 50), default: 10 }) }, { required: ["query"] }),
  "a flight": strict({
    from: pattern("^[A-Z]{3}$"),
    to: pattern("^[A-Z]{3}$"),
    date: format("date"),
    seats: integer(between(1, 9)),
  }),
  "a deep setting": strict({ a: strict({ b: strict({ c: strict({ d: strict({ e: flag() }) }) }) }) }),
  "twenty switches": strict(Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`switch${index}`, flag()]))),
  "one of 500 codes": oneOfThese(...Array.from({ length: 500 }, (_, index) => `code-${index}`)),
  "an annotated product": {
    ...strict({ sku: text({ examples: ["A1"], "x-internal": true }), price: number({ minimum: 0.01 }) }),
    $comment: "For sale",
  },
  "anything but a string": { not: text() },
  "a parcel": {
    ...object({ heavy: flag() }),
    if: { properties: { heavy: { const: true } } },
    then: { required: ["crane"] },
  },
  "distinct tags": list(text(), { uniqueItems: true }),
  "a password with a digit": pattern(String.raw`^(?=.*\d).{8,}$`),
  "a card": object({ number: text(), cvc: text() }, { required: [], dependentRequired: { number: ["cvc"] } }),
};
