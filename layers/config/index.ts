export { InvalidPolicyFile } from "./InvalidPolicyFile.ts"
export { jsonSchema } from "./jsonSchema.ts"
export * as PolicyFile from "./PolicyFile.ts"
