// Keys and buttons, bound so that they act only when the person meant them to.
import { byId, element } from "./common.js";

const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
const FIELDS = "input:not([type=checkbox]), select, textarea";
const DOUBLE_CLICK_MS = 500;

/** A pointer must move this far to make a drag. A hand that only clicks often slips by a few pixels. */
export const DRAG_PX = 10;

/** Make a button save something. The second half of a double click or tap is dropped. */
export function bindAnswer(button, run) {
  let lastMs = -Infinity;
  button.onclick = ({ detail, timeStamp }) => {
    const isRepeat = detail > 1 || timeStamp - lastMs < DOUBLE_CLICK_MS;
    lastMs = timeStamp;
    if (!isRepeat) run();
  };
}

/**
 * Bind keys, and list them in the help that "?" and the button #help open. They act while `isActive()`.
 * Each binding is {keys: [values of KeyboardEvent.key, letters in lower case], help, run(event), repeats, control}.
 * A held key acts once unless `repeats`. With `control`, the key also works with Ctrl or Cmd.
 */
export function bindKeys(bindings, isActive = () => true) {
  const dialog = byId("keys");
  const all = [...bindings, { keys: ["?"], help: "Show or hide this list", run: () => dialog.showModal() }];
  for (const { keys, help } of all) {
    const caps = keys.map((key) => element("kbd", {}, KEY_NAMES[key] ?? key[0].toUpperCase() + key.slice(1)));
    dialog.querySelector("dl").append(element("dt", {}, ...caps), element("dd", {}, help));
  }
  byId("help").onclick = () => dialog.showModal();
  dialog.onclick = () => dialog.close();

  const bindingFor = (event) => {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    if (dialog.open || event.target.closest(FIELDS) || !isActive()) return null;
    if (key === " " && event.target.matches("[type=checkbox]")) return null;
    const binding = all.find(({ keys }) => keys.includes(key));
    if (event.getModifierState("AltGraph")) return binding; // how some layouts type punctuation
    return event.altKey || ((event.ctrlKey || event.metaKey) && !binding?.control) ? null : binding;
  };
  document.addEventListener("keydown", (event) => {
    if (dialog.open && event.key === "?") return dialog.close();
    if (event.repeat && event.key === "Enter") return event.preventDefault(); // it would press a button again
    const binding = bindingFor(event);
    if (!binding) return;
    event.preventDefault();
    if (!event.repeat || binding.repeats) binding.run(event);
  });
  // Space is the player's even on a focused button, which browsers press when the key comes up. Enter presses it.
  document.addEventListener("keyup", (event) => event.key === " " && bindingFor(event) && event.preventDefault());
  handBackFocus();
}

/** Letters typed into a field are never shortcuts. The keys come back once the person has finished with it. */
function handBackFocus() {
  let usesPointer = false;
  document.addEventListener("pointerdown", () => { usesPointer = true; }, true);
  document.addEventListener("keydown", ({ key, target }) => {
    usesPointer = false;
    if (target.closest(FIELDS) && (key === "Escape" || (key === "Enter" && target.matches("select")))) target.blur();
  });
  document.addEventListener("change", ({ target }) => usesPointer && target.matches("select, [type=checkbox]") && target.blur());
  document.addEventListener("click", ({ target, detail }) => detail && target.closest("button, a")?.blur());
}
