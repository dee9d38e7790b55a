import { gzipSync } from "node:zlib"
import { bundle, patternsIn, programs } from "../../scripts/bundle.ts"

const kilobytes = (bytes: number): string => (bytes / 1000).toFixed(1)

const weigh = async (source: string) => {
  const { code, modules } = await bundle(source)
  return { minified: Buffer.byteLength(code), gzipped: gzipSync(code).length, modules }
}

export const printBundles = async (): Promise<void> => {
  const plain = await weigh(programs.plain(""))
  const withSchema = await weigh(programs.withSchema(""))
  console.log(
    `kB that one import adds to a minified bundle. The Effect program alone is ${kilobytes(plain.minified)} kB, or ${kilobytes(withSchema.minified)} kB if it uses Schema.\n`
  )
  console.log(
    "| Import | Minified | Gzipped | Minified, where Schema is in use | Patterns in the bundle |\n|-|-|-|-|-|"
  )
  for (const [name, use] of Object.entries(programs.uses)) {
    const alone = await weigh(programs.plain(use))
    const beside = await weigh(programs.withSchema(use))
    const added = [
      alone.minified - plain.minified,
      alone.gzipped - plain.gzipped,
      beside.minified - withSchema.minified
    ]
    console.log(`| ${name} | ${added.map(kilobytes).join(" | ")} | ${patternsIn(alone.modules).join(", ") || "none"} |`)
  }
}
