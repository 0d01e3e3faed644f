// Whatever comes from a file or the service is shown through textContent, and never given to plotly.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function fillList(list, texts) {
  list.replaceChildren(...texts.map((text) => element("li", {}, text)));
}
