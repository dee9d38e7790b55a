import type { JsonSchema } from "effect/JsonSchema"
import { catalogWith, type OwnPattern, type Shape } from "./catalog.ts"
import { ownRoot } from "./internals.ts"

const placeholder = { $ref: "#/definitions/placeholder" }
const policy = { $ref: "#/definitions/policy" }

/** `undefined` for what only code can give. */
const schemaOf = ({ fields, named, value }: Shape): JsonSchema | undefined => {
  const properties = [...(fields ?? [])].map(([name, field]) => [name, schemaOf(field)])
  const forms = [
    // A section with nothing in it is null in YAML.
    ...(fields
      ? [{ type: ["object", "null"], properties: Object.fromEntries(properties), additionalProperties: false }]
      : []),
    ...(named ? [{ type: "object", additionalProperties: schemaOf(named) }] : []),
    ...(value?.json ? [value.json, placeholder] : [])
  ]
  return forms.length > 1 ? { description: value?.allowed, anyOf: forms } : forms[0]
}

const fileSchema = (options: JsonSchema): JsonSchema => ({
  $schema: "http://json-schema.org/draft-07/schema#",
  title: "effect-resilience policies",
  type: "object",
  properties: {
    [ownRoot]: {
      description: "Options by policy name",
      type: ["object", "null"],
      properties: {
        defaults: { description: "For every policy", allOf: [policy] },
        bases: { description: "Named options to extend", type: ["object", "null"], additionalProperties: policy }
      },
      additionalProperties: policy
    }
  },
  definitions: {
    placeholder: { type: "string", pattern: "\\$\\{.+\\}" },
    policy: {
      ...options,
      properties: { extends: { description: "The name of a base", type: "string" }, ...(options.properties as object) }
    }
  }
})

/** The JSON Schema of a policy file, for editors. It knows the built-in patterns, and those that are given. */
export const jsonSchema = (patterns?: ReadonlyArray<OwnPattern>): JsonSchema =>
  fileSchema(schemaOf(catalogWith(patterns).shape) as JsonSchema)
