// Takes secrets out of text that is about to be logged, stored or shown. Such text may be hostile, so each pattern
// starts at a fixed mark and takes time in proportion to the text.
import * as Cause from "effect/Cause"

/** As Effect prints a `Redacted`. */
const hidden = "<redacted>"

const secretName =
  "(?:password|passwd|pwd|secret|token|(?:api|access|private|secret)[ _-]?key|signature|credentials?|authorization|cookie)"

/** Each keeps its first group, and hides the rest of its match. */
const secrets: ReadonlyArray<RegExp> = [
  // A URL's user and password. A password may hold an unescaped `/` or `@`, but digits and then `/` are a port.
  /(:\/\/)(?:[^\s/:@[]*:(?!\d*\/)(?:(?!:\/\/)\S)*|[^\s/?#]+)(?=@)/g,
  // Every value in a query or a fragment, since any name may hold a key. A bracket at its end closes the sentence's own.
  /([?&#][^\s?&#="]*=)(?:<redacted>|[^\s&"]*[^\s&"')])/g,
  // A query that is only a value.
  /([\w/]\?)[\w.~%+-]+(?=$|[\s"')])/g,
  // A header of several words, to the end of its line.
  /((?:authorization|cookie): )[^\r\n"']+/gi,
  /(\b(?:Bearer|Basic) )(?![a-z]+\b(?![\d.~+/=-]))[\w.~+/=-]+/g,
  // A setting, a header or a JSON field that is named as a secret.
  new RegExp(`(${secretName}\\\\?["']? ?[=:] ?\\\\?["'])[^"'\\r\\n]+`, "gi"),
  new RegExp(`(${secretName}(?:=|: ))(?:<redacted>|[^\\s"'&,;)]+)`, "gi"),
  // A JSON Web Token, wherever it stands.
  /(^|[^\w-])eyJ[\w-]+\.[\w-]+\.[\w.-]*/g
]

/**
 * The text without the values of any query, a URL's user and password, or anything that is marked as a credential.
 * A secret that nothing marks, such as one in a URL's path, stays. Redact before shortening: a cut can remove the mark.
 */
export const redact = (text: string): string =>
  secrets.reduce((rest, secret) => rest.replace(secret, `$1${hidden}`), text)

/** Errors may be each other's causes. */
const maxDepth = 8

const redactError = (error: Error, depth = 0): Error => {
  const inner = error.cause instanceof Error && depth < maxDepth ? { cause: redactError(error.cause, depth + 1) } : {}
  return Object.assign(new Error(redact(error.message), inner), { name: error.name, stack: redact(error.stack ?? "") })
}

/** A cause to log in place of this one: the name, message and stack of each error, redacted, and no other field. */
export const redactCause = (cause: Cause.Cause<unknown>): Cause.Cause<Error> =>
  Cause.fromReasons(Cause.prettyErrors(cause).map((error) => Cause.makeFailReason(redactError(error))))

/** The cause itself if it prints no secret, so that code further on can still tell its errors apart. Otherwise redacted. */
export const withoutSecrets = (cause: Cause.Cause<unknown>): Cause.Cause<unknown> => {
  const printed = Cause.pretty(cause)
  return redact(printed) === printed ? cause : redactCause(cause)
}
