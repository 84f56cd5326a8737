import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";

const ajv = new Ajv2020({ strict: false });
formats.default(ajv);

/** Whether the text is JSON that meets the schema, by a validator that paddock itself does not use. */
export function meets(schema: object, text: string): boolean {
  try {
    return ajv.validate(schema, JSON.parse(text));
  } catch (error) {
    if (error instanceof SyntaxError) return false;
    throw error;
  }
}
