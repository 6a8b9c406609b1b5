// A modal dialog. The browser keeps the focus inside it, closes it on Escape, and gives the focus back.

import { button, el } from "./dom.js";

export function openDialog(title) {
  const heading = el("h2", { id: "dialog-title", tabindex: -1, autofocus: "" }, title);
  const [body, footer] = [el("div", { class: "body" }), el("footer")];
  const dialog = el("dialog", { "aria-labelledby": heading.id, close: () => dialog.remove() }, el("header", {}, heading), body, footer);
  const replace = (node, content) => node.replaceChildren(...el("div", {}, content).childNodes);
  document.body.append(dialog);
  dialog.showModal();
  return {
    setBody: (...content) => replace(body, content),
    // The first button only closes it.
    setButtons(closeLabel, ...others) {
      const hadFocus = footer.contains(document.activeElement);
      replace(footer, [button(closeLabel, () => dialog.close()), others]);
      if (hadFocus) footer.firstChild.focus();
    },
  };
}
