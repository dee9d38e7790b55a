// Run by `npm run schema`.
import { writeFileSync } from "node:fs"
import { jsonSchema } from "../layers/config/jsonSchema.ts"

writeFileSync("assets/policies.schema.json", `${JSON.stringify(jsonSchema(), null, 2)}\n`)
