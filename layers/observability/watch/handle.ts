import type { Observer } from "./Observer.ts"

/** The observer behind each public service, for the admin routes. */
export const observers: WeakMap<object, Observer> = new WeakMap()
