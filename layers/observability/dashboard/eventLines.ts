import { makeBasics } from "../../charts/browser/kit.ts"
import type { Tone } from "../../charts/index.ts"
import { joinCause } from "../events/errors.ts"
import type { RecentEvent } from "../events/Journal.ts"
import type { EventLine } from "./view.ts"

const { breakerState } = makeBasics()

const badges: Record<string, { label: string; tone: Tone }> = {
  Refused: { label: "Refused", tone: "purple" },
  Expired: { label: "Timed out", tone: "amber" },
  Retrying: { label: "Retry", tone: "blue" },
  RetryStopped: { label: "Gave up", tone: "grey" },
  Hedged: { label: "Hedge", tone: "blue" },
  LimitChanged: { label: "Limit", tone: "grey" },
  FellBack: { label: "Fallback", tone: "teal" },
  Custom: { label: "Pattern", tone: "grey" },
  Reloaded: { label: "Reload", tone: "grey" }
}

export const lineOf = ({ type, time, policy, key, summary, details, error, count }: RecentEvent): EventLine => {
  const cause = [joinCause(error?.type, details.source), error?.message].filter(Boolean).join(": ")
  return {
    time,
    name: policy,
    key: [key, details.tenant && `tenant ${details.tenant}`].filter(Boolean).join(", ") || undefined,
    ...(type === "Transition" ? breakerState(String(details.to)) : (badges[type] ?? { label: type, tone: "grey" })),
    text: cause ? `${summary} (${cause})` : summary,
    count
  }
}
