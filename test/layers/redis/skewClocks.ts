// Preloaded with --import, it sets this process's wall and monotonic clocks ahead by CLOCK_SKEW_MS.
const skew = Number(process.env.CLOCK_SKEW_MS)
const wall = Date.now
const monotonic = process.hrtime.bigint
Date.now = () => wall() + skew
process.hrtime.bigint = () => monotonic() + BigInt(skew) * 1_000_000n
