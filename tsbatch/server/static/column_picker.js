// A form control for some of a table's columns. With none ticked, the service chooses.

import { element } from "./dom.js";

class ColumnPicker extends HTMLElement {
  #columns = [];
  #inferred = [];
  #chosen = new Set();
  #summary = element("summary");
  #list = element("div", { role: "group" });
  #menu = element("details", {}, this.#summary, this.#list);

  connectedCallback() {
    this.#list.ariaLabel = this.getAttribute("label");
    this.append(this.getAttribute("label"), this.#menu);
    this.#summary.onclick = () => this.#fill(); // not before, as a wide table has thousands
    for (const type of ["click", "focusin"]) {
      document.addEventListener(type, ({ target }) => (this.#menu.open &&= this.contains(target)));
    }
    this.#describe();
  }

  get chosen() {
    return [...this.#chosen];
  }

  offer(columns, inferred = []) {
    [this.#columns, this.#inferred] = [columns, inferred];
    this.#describe();
  }

  reset() {
    this.#chosen.clear();
    this.#menu.open = false;
    this.offer([]);
  }

  // A chosen column stays listed when another separator or sheet removes it, so that it can be unticked.
  #fill() {
    this.#list.replaceChildren();
    for (const name of new Set([...this.#columns, ...this.#chosen])) {
      const box = element("input", { type: "checkbox", checked: this.#chosen.has(name) });
      box.onchange = () => {
        if (box.checked) this.#chosen.add(name);
        else this.#chosen.delete(name);
        this.#inferred = [];
        this.#describe();
      };
      this.#list.append(element("label", {}, box, name));
    }
  }

  #describe() {
    const automatic = this.#inferred.length ? `Auto: ${this.#inferred.slice(0, 20).join(", ")}` : "Auto";
    this.#summary.textContent = this.#chosen.size ? this.chosen.join(", ") : automatic;
    this.#summary.classList.toggle("automatic", !this.#chosen.size);
  }
}

customElements.define("column-picker", ColumnPicker);
