import type { RouterRoute } from "hono/types";
import { z } from "zod";
import { ITEM_SCHEMAS } from "../../../input/validation.js";
import { VERSION } from "../../../host/version.js";
import type { Role } from "../../accounts/caller.js";
import { DIALECTS } from "./dialects.js";
import type { Operation } from "./operation.js";
import { OWN } from "./own.js";

const JSON_TYPE = "application/json";
const FILE = { type: "string", format: "binary" };

const OPERATIONS = new Map(
  Object.entries({ ...DIALECTS, ...OWN }).flatMap(([tag, operations]) =>
    Object.entries(operations).flatMap(([routes, operation]) =>
      routes
        .split(", ")
        .map((route): [string, Operation & { tag: string }] => [
          route,
          { tag, ...(typeof operation === "string" ? { summary: operation } : operation) },
        ]),
    ),
  ),
);

function jsonSchemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const described = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      const item = ITEM_SCHEMAS.get(zodSchema)?.item;
      if (item) jsonSchema.items = jsonSchemaOf(item as z.ZodType);
    },
  });
  return { ...described, $schema: undefined };
}

function formSchemaOf(form: z.ZodObject): object {
  return { type: "object", properties: { file: FILE, ...jsonSchemaOf(form).properties }, required: ["file"] };
}

function parametersOf(path: string, query: Operation["query"]): object[] {
  const { properties = {}, required = [] } = query ? jsonSchemaOf(query) : {};
  return [
    ...[...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
      name,
      in: "path",
      required: true,
      schema: { type: "string" },
    })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
  ];
}

let known: { routes: readonly RouterRoute[]; document: object } | undefined;

function build(routes: readonly RouterRoute[]): object {
  const paths: Record<string, Record<string, object>> = {};
  const bodies = new Map<z.ZodType, string>();
  for (const { method, path: pattern, handler } of routes.filter((route) => route.method !== "ALL")) {
    const path = pattern.replace(/:(\w+)(\{[^}]*\})?/g, "{$1}");
    const operation = OPERATIONS.get(`${method} ${path}`) ?? OPERATIONS.get(`${method} ${path.replace(/^\/v1/, "")}`);
    // A route's first handler is its guard, if it has one.
    if (!operation || paths[path]?.[method.toLowerCase()]) continue;
    const { role = "anonymous" } = handler as { role?: Role };
    const { tag, summary, body, query, form, takes, gives = JSON_TYPE, streams } = operation;
    const operationId = `${method.toLowerCase()}${path}`.replace(/[{}]/g, "").replace(/\W/g, "_");
    if (body && !bodies.has(body)) bodies.set(body, operationId);
    const content = body
      ? { [JSON_TYPE]: { schema: { $ref: `#/components/schemas/${bodies.get(body)}` } } }
      : form
        ? { "multipart/form-data": { schema: formSchemaOf(form) } }
        : takes && { [takes]: { schema: FILE } };
    (paths[path] ??= {})[method.toLowerCase()] = {
      operationId,
      summary,
      tags: [tag],
      description: role === "anonymous" ? undefined : `On a server with keys, it takes the ${role} role.`,
      security: role === "anonymous" ? [] : [{ key: [] }],
      parameters: parametersOf(path, query),
      requestBody: content && { required: true, content },
      responses: {
        200: { description: "Success", content: { [gives]: {}, ...(streams && { [streams]: {} }) } },
        default: {
          description: "An error, whose message names the cause and the remedy",
          content: { [JSON_TYPE]: { schema: { type: "object" } } },
        },
      },
    };
  }
  return {
    openapi: "3.1.0",
    info: { title: "paddock", version: VERSION },
    paths,
    components: {
      securitySchemes: { key: { type: "http", scheme: "bearer" } },
      schemas: Object.fromEntries([...bodies].map(([schema, name]) => [name, jsonSchemaOf(schema)])),
    },
  };
}

/** The routes that are mounted, with the schemas that they validate by. */
export function describe(routes: readonly RouterRoute[]): object {
  if (known?.routes !== routes) known = { routes, document: build(routes) };
  return known.document;
}
