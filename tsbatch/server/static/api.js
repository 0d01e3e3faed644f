// Calls to the service. Every address is relative, so that the page works behind a path prefix.

let key = "";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function useKey(text) {
  key = String.fromCharCode(...new TextEncoder().encode(text.trim())); // a header holds bytes
}

export const hasKey = () => key !== "";

export async function call(path, options = {}) {
  // The first header shows that this is the service's own page, behind any proxy.
  const headers = { "tsbatch-page": "1", ...(key && { authorization: `Bearer ${key}` }) };
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service does not answer. Check that it is running.");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({})); // a proxy's errors are not JSON
  throw new Refusal(reply.status, error ?? `The service answered with status ${reply.status}.`);
}

export const upload = (route, body, options, signal) =>
  call(`page/${route}?${options}`, { method: "POST", body, signal });
