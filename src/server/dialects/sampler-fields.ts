// The parameters as a request's body spells them, in every dialect.
import type { z } from "zod";
import { type GivenParams, looseSchema, PARAMETER_ROWS, spellingsIn } from "../../protocol/parameters.js";

const ALIASES = spellingsIn("alias");

/** It holds the aliases too, which only `samplerParams` reads. */
export const samplerFields = Object.fromEntries([
  ...PARAMETER_ROWS.map(([name, row]) => [name, looseSchema(row).optional()]),
  ...ALIASES.map(({ spelling, row }) => [spelling, looseSchema(row, row.unsetAt).optional()]),
]) as { [Name in keyof GivenParams]-?: z.ZodOptional<z.ZodType<GivenParams[Name]>> };

export const stopField = samplerFields.stopping_words;

/** A parameter's own name wins over an alias, except that two lists are joined. */
export function samplerParams(body: GivenParams): GivenParams {
  const params: Record<string, unknown> = Object.fromEntries(PARAMETER_ROWS.map(([name]) => [name, body[name]]));
  for (const { spelling, name, row } of ALIASES) {
    const values = [params[name], (body as Record<string, unknown>)[spelling]].filter((value) => value != null).flat();
    params[name] = Array.isArray(row.default) && values.length > 0 ? values : values[0];
  }
  return params;
}
