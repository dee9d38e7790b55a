/** Policies for plain async code. They run on the same engine as the root entry's, with no Effect in sight. */
export * from "./createBalancer.ts"
export * from "./createGroup.ts"
export * from "./createPolicy.ts"
export * from "./errors.ts"
export type * from "./options.ts"
export type * from "./reports.ts"
export * from "./toResponse.ts"
export type * from "./types.ts"
