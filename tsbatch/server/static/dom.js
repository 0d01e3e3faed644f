// A user's text is shown as text, and never given to plotly,
// which would read markup in it.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function fillList(list, texts) {
  list.replaceChildren(...texts.map((text) => element("li", {}, text)));
}
