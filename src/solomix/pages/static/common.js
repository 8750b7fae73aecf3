// What every served page needs: elements, the banner for failures, and requests.

const READ_WITHIN_MS = 60_000; // the server may have to decode a long file first

export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

/** A new element. Strings among `children` stay text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves the element alone if it has that text, so that a screen reader does not say it again. */
export function write(where, text) {
  if (where.textContent !== text) where.textContent = text;
}

/** Add a message to the red banner, where it stays until it is closed. `remedy` is a button: {label, run}. */
export function showFailure(message, remedy = null) {
  const banner = byId("failure");
  [...banner.children].find((each) => each.firstChild.textContent === message)?.remove();
  const line = element("div", {}, element("span", {}, message));
  for (const { label, run } of [remedy, { label: "Close" }].filter(Boolean)) {
    line.append(element("button", { onclick: () => [line.remove(), run?.()] }, label));
  }
  banner.append(line);
}

export function clearFailures() {
  byId("failure").replaceChildren();
}

/**
 * The reply's body, as read by its method `kind`. It rejects with a readable message. If the server answered,
 * the error has its `status`.
 */
export async function fetched(address, kind = "json", options = {}) {
  let response;
  try {
    response = await fetch(address, { signal: AbortSignal.timeout(READ_WITHIN_MS), ...options });
    if (response.ok) return await response[kind]();
  } catch {
    throw new Error("The server does not answer.");
  }
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (${response.status}).`), { status: response.status });
}

export function post(address, body, withinMs = READ_WITHIN_MS) {
  const headers = { "Content-Type": "application/json" }, signal = AbortSignal.timeout(withinMs);
  return fetched(address, "json", { method: "POST", headers, body: JSON.stringify(body), signal });
}

/** Call `refresh` when the person comes back to this tab, since another may have saved meanwhile. */
export function onReturn(refresh) {
  addEventListener("focus", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
