// Judges a call that got no answer, by the codes of Node and of its HTTP clients.
import { type Clues, cluesOf } from "./clues.ts"
import { fieldOf, keysOf } from "./fields.ts"
import { type Judge, outcomesByName, verdictOf } from "./Reading.ts"

const codes = outcomesByName({
  // The request could not be built.
  ignored: `ERR_INVALID_URL ERR_INVALID_PROTOCOL ERR_UNSUPPORTED_PROTOCOL ERR_INVALID_CHAR ERR_INVALID_HTTP_TOKEN
    ERR_HTTP_INVALID_HEADER_VALUE ERR_UNESCAPED_CHARACTERS ERR_SOCKET_BAD_PORT UND_ERR_INVALID_ARG
    UND_ERR_NOT_SUPPORTED UND_ERR_REQ_CONTENT_LENGTH_MISMATCH`,
  // A certificate that cannot be trusted, a peer that speaks no TLS, or an answer that the client will not take.
  fatal: `CERT_HAS_EXPIRED CERT_NOT_YET_VALID CERT_REVOKED CERT_UNTRUSTED CERT_REJECTED CERT_SIGNATURE_FAILURE
    CERT_CHAIN_TOO_LONG DEPTH_ZERO_SELF_SIGNED_CERT SELF_SIGNED_CERT_IN_CHAIN UNABLE_TO_GET_ISSUER_CERT
    UNABLE_TO_GET_ISSUER_CERT_LOCALLY UNABLE_TO_VERIFY_LEAF_SIGNATURE INVALID_CA INVALID_PURPOSE HOSTNAME_MISMATCH
    ERR_TLS_CERT_ALTNAME_INVALID ERR_SSL_WRONG_VERSION_NUMBER ERR_SSL_PACKET_LENGTH_TOO_LONG
    ERR_SSL_UNSUPPORTED_PROTOCOL ERR_SSL_TLSV1_ALERT_PROTOCOL_VERSION ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED
    ERR_TOO_MANY_REDIRECTS ERR_FR_TOO_MANY_REDIRECTS HPE_HEADER_OVERFLOW UND_ERR_HEADERS_OVERFLOW`
})

/** Failures to which some clients, `fetch` among them, give no code of their own. */
const messages = [
  ["ignored", "an invalid header", /^Cannot convert argument to a ByteString|is an invalid header (name|value)\.$/],
  ["ignored", "an invalid URL", /^(unknown scheme$|bad port$|Unsupported protocol |Request cannot be constructed)/],
  ["ignored", "an invalid URL", /^Invalid protocol: |URL scheme "\w+" is not supported/],
  ["ignored", "an invalid request", /^Request with GET\/HEAD method cannot have body/],
  ["fatal", "too many redirects", /^redirect count exceeded$/],
  ["fatal", "a peer without TLS", /:SSL routines:\w*:(wrong version number|packet length too long)/]
] as const

/** Judges the failures that no retry can cure. */
export const judgeLastingFailure: Judge = ({ code, message, response, headers }) => {
  const outcome = codes.get(code)
  if (outcome) return verdictOf(outcome, `code ${code}`)
  // With a response, the message may be the server's.
  if (!message || (response ?? headers)) return undefined
  const known = messages.find(([, , pattern]) => pattern.test(message))
  return known && verdictOf(known[0], known[1])
}

const nodeFields = new Set(["errno", "code", "syscall", "address", "port", "hostname"])

/** Node's own error for a failure to resolve or connect, to which no client has added anything. */
const isBareConnectError = ({ error, syscall }: Clues): boolean =>
  (syscall === "connect" || syscall === "getaddrinfo") && keysOf(error).every((key) => nodeFields.has(key))

/** Node tries each address of a host, and reports them together. */
const failedToConnect = (clues: Clues): boolean => {
  const { error, errors } = clues
  const indexes = errors === undefined ? [] : keysOf(errors)
  return indexes.length === 0
    ? isBareConnectError(clues)
    : indexes.every((index) => isBareConnectError(cluesOf(fieldOf(errors, index)))) &&
        keysOf(error).every((key) => nodeFields.has(key))
}

/** These may tell of a second connection: one for a redirect, or in place of one that broke with calls on it. */
const clientTags = new Set(["HttpClientError", "TransportError", "AiError", "RpcClientError"])

/** `Effect.tryPromise` and an application's tagged errors only pass an error on. */
const onlyWraps = ({ tag }: Clues): boolean => tag !== undefined && !clientTags.has(tag)

/**
 * A failure to connect proves that nothing was sent only if it comes straight from the socket. An HTTP client may have
 * delivered the request, and then failed to follow a redirect or to make a retry of its own.
 */
export const judgeConnectFailure: Judge = (clues, chain) =>
  failedToConnect(clues) && chain.slice(0, chain.indexOf(clues)).every(onlyWraps)
    ? { outcome: "unsent", source: codeIn(clues) }
    : undefined

/** Names a code of the system's or of undici's. Any other `code` might hold a user's data. */
export const codeIn = ({ code }: Clues): string | undefined =>
  typeof code === "string" && /^(E[A-Z]{3,14}|EAI_[A-Z]{3,8}|UND_ERR_[A-Z_]{3,30})$/.test(code)
    ? `code ${code}`
    : undefined
