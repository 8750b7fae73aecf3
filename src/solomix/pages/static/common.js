// What the review page and the listening test share: requests and keys.

/** A new element. Strings among `children` stay text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Show a message in the red banner, or hide the banner. */
export function showFailure(message = "") {
  Object.assign(document.getElementById("failure"), { textContent: message, hidden: !message });
}

/** A response that is OK, or an error with a readable message. */
export async function fetched(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("The server does not answer. Check that the command is still running, then try again.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (${response.status}).`), { status: response.status });
}

/**
 * GET JSON or, given `body`, POST it. A failure shows in the banner and is thrown, with its `status` if the
 * server answered. Only a save replaces or clears what the banner says.
 */
export async function request(address, body) {
  const isSave = body !== undefined;
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    const answer = await (await fetched(address, isSave ? options : {})).json();
    if (isSave) showFailure();
    return answer;
  } catch (error) {
    if (isSave) showFailure(`Not saved. ${error.message}`);
    else if (document.getElementById("failure").hidden) showFailure(error.message);
    throw error;
  }
}

const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

/**
 * Bind keys, and list them in the help that "?" opens. Returns a function that opens it too.
 * Each binding is {keys: [values of KeyboardEvent.key, letters in lower case], help, run(event), repeats}.
 * A held key acts once unless `repeats`. Keys do nothing while the user types or a dialog is open.
 */
export function bindKeys(bindings) {
  const dialog = document.getElementById("keys");
  const showHelp = () => dialog.showModal();
  const all = [...bindings, { keys: ["?"], help: "Show or hide this list", run: showHelp }];
  for (const { keys, help } of all) {
    const caps = keys.map((key) => element("kbd", {}, KEY_NAMES[key] ?? key[0].toUpperCase() + key.slice(1)));
    dialog.querySelector("dl").append(element("dt", {}, ...caps), element("dd", {}, help));
  }
  dialog.addEventListener("click", () => dialog.close());
  // A clicked button gives up the focus, so that Space and Enter do not press it again.
  document.addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());
  document.addEventListener("keydown", (event) => {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    if (dialog.open && key === "?") return dialog.close();
    const isAltGraph = event.getModifierState?.("AltGraph"); // how some layouts type brackets
    if (event.metaKey || ((event.ctrlKey || event.altKey) && !isAltGraph)) return;
    if (document.querySelector("dialog[open]") || event.target.closest("input, select, textarea")) return;
    if (event.target.closest("button, a") && (key === " " || key === "Enter")) return;
    const binding = all.find(({ keys }) => keys.includes(key));
    if (!binding) return;
    event.preventDefault();
    if (!event.repeat || binding.repeats) binding.run(event);
  });
  return showHelp;
}
