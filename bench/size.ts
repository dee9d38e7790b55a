// What the core weighs: in a bundle, and in memory for each key.
import { printBundles } from "./size/bundles.ts"
import { printKeys } from "./size/keys.ts"

await printBundles()
await printKeys()
