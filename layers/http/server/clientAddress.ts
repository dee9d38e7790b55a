import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as IpNetwork from "effect/net/IpNetwork"
import * as NetAddress from "effect/net/NetAddress"
import * as Option from "effect/Option"
import * as Result from "effect/Result"

/** One subscriber holds at least a /64, and can pick any address in it. */
const ipv6Prefix = 64

const plainIpv4 = /^[\d.]+$/

/** How a server that listens on both families shows every IPv4 client, so it is worth a short cut. */
const mappedIpv4 = /^::ffff:\d+\.[\d.]+$/

/** One key for every spelling of a client's address: without port or zone, and IPv6 cut to its network. */
export const addressKey = (address: string): string => {
  if (plainIpv4.test(address)) return address
  if (mappedIpv4.test(address)) return address.slice("::ffff:".length)
  const text = address.replace(/%[^\]]*/, "")
  const parsed = Result.orElse(NetAddress.ipFromString(text), () =>
    Result.map(NetAddress.inetAddressFromString(text), (inet) => inet.address)
  )
  if (Result.isFailure(parsed)) return address
  const ip = NetAddress.toCanonical(parsed.success)
  return NetAddress.isIpv4Address(ip)
    ? NetAddress.formatIp(ip)
    : IpNetwork.format(IpNetwork.fromAddressUnsafe(ip, ipv6Prefix))
}

/** The client's address as a key. Requests whose platform gives no address share one key. */
export const clientKey = (request: HttpServerRequest): string => {
  const address = request.remoteAddress
  return Option.isSome(address) ? addressKey(address.value) : "unknown"
}
