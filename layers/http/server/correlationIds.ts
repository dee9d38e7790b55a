const idLength = 36
const idsAtOnce = 64

let unused = ""

/**
 * A random UUID. Node builds one from twenty strings, which must be joined before it can be sent as a header, and doing
 * that for many at once costs a fraction as much.
 */
export const newCorrelationId = (): string => {
  if (unused === "") unused = Array.from({ length: idsAtOnce }, () => crypto.randomUUID()).join("")
  const id = unused.slice(0, idLength)
  unused = unused.slice(idLength)
  return id
}
