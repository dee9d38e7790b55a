export * as Adapter from "./Adapter.ts"
export * as Extension from "./Extension.ts"
export * as Options from "./Options.ts"
export * as Pattern from "./Pattern.ts"
