// Sorts, filters and shortens the tables. A row that is not shown is only folded, so it still prints.

const collator = new Intl.Collator("en", { numeric: true });
// Programs show an id with dashes, and a trace id has none.
const searchable = (text) => text.toLowerCase().replaceAll("-", "");

class Table {
  static all = new WeakMap();

  constructor(box) {
    Table.all.set(box, this);
    this.box = box;
    this.body = box.querySelector("tbody");
    this.original = [...this.body.rows];
    this.filter = box.querySelector("input");
    this.more = box.querySelector(".more");
    this.limit = Number(box.dataset.limit);
    for (const button of box.querySelectorAll("th button")) {
      const head = button.parentNode;
      button.addEventListener("click", () => this.sortBy(head));
      for (const row of this.original) row.cells[head.cellIndex].dataset.label = button.textContent;
    }
    this.filter?.addEventListener("input", () => this.show());
    this.more.addEventListener("click", () => this.showAll());
    this.show();
  }

  matching() {
    const words = searchable(this.filter?.value ?? "").split(/\s+/).filter(Boolean);
    const text = (row) => searchable([...row.cells].map((c) => `${c.textContent} ${c.dataset.words ?? ""}`).join(" "));
    return [...this.body.rows].filter((row) => words.every((word) => text(row).includes(word)));
  }

  show() {
    const matching = this.matching();
    const shown = new Set(matching.slice(0, this.limit));
    for (const row of this.original) row.classList.toggle("folded", !shown.has(row));
    const filtered = matching.length < this.original.length;
    this.box.classList.toggle("filtered", filtered);
    this.more.hidden = shown.size === matching.length;
    this.box.querySelector(".count").textContent = [
      filtered && `The filter “${this.filter.value}” keeps ${matching.length} of ${this.original.length} rows.`,
      !this.more.hidden && `Showing ${shown.size} of ${matching.length} rows.`,
    ].filter(Boolean).join(" ");
  }

  // The button goes away, so the focus moves to the first row that it revealed.
  showAll() {
    const first = this.matching()[this.limit];
    this.limit = Infinity;
    this.show();
    focusOn(first);
  }

  reveal(row) {
    if (!row.matches(".folded")) return;
    if (!this.matching().includes(row)) this.filter.value = "";
    this.limit = Infinity;
    this.show();
  }

  // A third click gives back the first order, which for agents is the order of the tree.
  sortBy(head) {
    const turns = head.matches(".number") ? ["descending", "ascending"] : ["ascending", "descending"];
    const order = turns[turns.indexOf(head.ariaSort) + 1];
    for (const other of head.parentNode.cells) other.ariaSort = null;
    head.ariaSort = order ?? null;
    this.box.classList.toggle("sorted", Boolean(order));
    const sign = order === "ascending" ? 1 : -1;
    this.body.append(...(order ? sorted(this.original, head.cellIndex, sign) : this.original));
    this.show();
  }
}

function focusOn(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

// A number's cell carries its exact value. One without a value goes last, whichever the order.
function sorted(rows, column, sign) {
  return [...rows].sort((one, other) => {
    const [a, b] = [one.cells[column], other.cells[column]];
    const [x, y] = [a.dataset.value, b.dataset.value];
    if (x === undefined) return sign * collator.compare(a.textContent, b.textContent);
    return x && y ? sign * (x - y) : !x - !y;
  });
}
