import { createReadStream } from "node:fs"
import { pipeline, type Readable } from "node:stream"
import { createGunzip } from "node:zlib"
import { limits } from "./Trace.ts"

/** How much of a file its format and its columns are recognised by. */
const headLength = 256 * 1024

/** Spreadsheets save "Unicode text" as UTF-16, which starts with a mark. */
const encodingOf = (start: Buffer) => (start[0] === 0xff ? "utf-16le" : start[0] === 0xfe ? "utf-16be" : "utf-8")

async function* chunksOf(path: string): AsyncGenerator<string> {
  const file = createReadStream(path)
  // A failure reaches the loop below, through the stream that it reads.
  const bytes: Readable = path.endsWith(".gz") ? pipeline(file, createGunzip(), () => {}) : file
  let decoder: TextDecoder | undefined
  let length = 0
  for await (const chunk of bytes) {
    decoder ??= new TextDecoder(encodingOf(chunk))
    const text = decoder.decode(chunk, { stream: true })
    length += text.length
    if (length > limits.characters) throw new Error("is larger than the limit of 1 GiB")
    yield text
  }
}

/** Gives the start of a file, and then all of it. It reads the file once, so that a pipe will do. */
export const withText = async <A>(
  path: string,
  use: (head: string, text: AsyncIterable<string>) => Promise<A>
): Promise<A> => {
  const chunks = chunksOf(path)
  let head = ""
  async function* whole() {
    yield head
    yield* chunks
  }
  try {
    while (head.length < headLength) {
      const next = await chunks.next()
      if (next.done) break
      head += next.value
    }
    if (head.includes("\0"))
      throw new Error("is not text; save it as CSV in UTF-8, or end its name with .gz if it is gzipped")
    return await use(head, whole())
  } finally {
    await chunks.return(undefined)
  }
}
