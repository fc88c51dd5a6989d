// Values that outlast a reload, and end with the tab. A browser may have this switched off.

import { ENDPOINT } from "./client.js";

/** The value that was kept under a name, or null. */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`${ENDPOINT} ${name}`));
  } catch {
    return null;
  }
}

/** Keep a value, if the browser allows it. Each agent at an origin has its own names. */
export function keep(name, value) {
  try {
    sessionStorage.setItem(`${ENDPOINT} ${name}`, JSON.stringify(value));
  } catch {
    // All else works without it.
  }
}
