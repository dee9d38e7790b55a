export { InvalidPolicyFile } from "./InvalidPolicyFile.ts"
export * as PolicyFile from "./PolicyFile.ts"
