// Loaded when /openapi.json is first asked for, so that it costs nothing at the start.
import { Hono } from "hono";
import { describeRoute, type DescribeRouteOptions, generateSpecs } from "hono-openapi";
import type { RouterRoute } from "hono/types";
import { z } from "zod";
import { VERSION } from "../../host/version.js";
import { ITEM_SCHEMAS } from "../../input/validation.js";
import { DECLARATIONS, LATER_SCHEMAS, type RouteDeclaration } from "../accounts/route.js";

const JSON_TYPE = "application/json";
const FILE = { type: "string", format: "binary" };

/** Responses are described as inputs are, since that leaves an object open to the fields of a later release. */
function jsonSchemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const described = z.toJSONSchema(LATER_SCHEMAS.get(schema) ?? schema, {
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

function parametersOf(query: z.ZodObject): object[] {
  const { properties = {}, required = [] } = jsonSchemaOf(query);
  const fields = Object.entries(properties);
  return fields.map(([name, schema]) => ({ name, in: "query", required: required.includes(name), schema }));
}

/** A schema that several routes share is written once, under the first name that `named` is given for it. */
function operationOf(
  operationId: string,
  declared: RouteDeclaration,
  named: Map<z.ZodType, string>,
): DescribeRouteOptions {
  const { tag, summary, role, query, document, body = document, form, takes, response, gives } = declared;
  function json(schema: z.ZodType, name: string): object {
    if (!named.has(schema)) named.set(schema, name);
    return { [JSON_TYPE]: { schema: { $ref: `#/components/schemas/${named.get(schema)}` } } };
  }
  const content = body
    ? json(body, operationId)
    : form
      ? { "multipart/form-data": { schema: formSchemaOf(form) } }
      : takes && { [takes]: { schema: FILE } };
  return {
    operationId,
    summary,
    tags: tag ? [tag] : [],
    description: role === "anonymous" ? undefined : `On a server with keys, it takes the ${role} role.`,
    security: role === "anonymous" ? [] : [{ key: [] }],
    ...(query && { parameters: parametersOf(query) }),
    ...(content && { requestBody: { required: true, content } }),
    responses: {
      200: {
        description: "Success",
        content: { ...(gives && { [gives]: {} }), ...(response && json(response, `${operationId}_response`)) },
      },
      default: {
        description: "An error, whose message names the cause and the remedy",
        content: { [JSON_TYPE]: { schema: { type: "object" } } },
      },
    },
  } as DescribeRouteOptions;
}

/** The routes that are mounted, as they were declared. */
export function describe(routes: readonly RouterRoute[]): Promise<object> {
  const [described, named, seen] = [new Hono(), new Map<z.ZodType, string>(), new Set<string>()];
  for (const { method, path, handler } of routes) {
    const declared = DECLARATIONS.get(handler);
    const operationId = `${method.toLowerCase()}${path}`.replace(/:|\{.*?\}/g, "").replace(/\W/g, "_");
    if (!declared || seen.has(operationId)) continue;
    seen.add(operationId);
    const operation = operationOf(operationId, method === "GET" ? { ...declared, body: undefined } : declared, named);
    described.on(method, path, describeRoute(operation));
  }
  const schemas = Object.fromEntries([...named].map(([schema, name]) => [name, jsonSchemaOf(schema) as object]));
  return generateSpecs(described, {
    excludeStaticFile: false,
    documentation: {
      info: { title: "paddock", version: VERSION, description: "Serves, checks and compares chat models." },
      components: { securitySchemes: { key: { type: "http", scheme: "bearer" } }, schemas },
    },
  });
}
