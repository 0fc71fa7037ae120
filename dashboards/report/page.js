// Wires the page together: opens cards, follows links, and gets ready for paper.

const CARDS_AT_FIRST = 3;
const all = (selector) => [...document.querySelectorAll(selector)];

// A card's chart waits until the card is opened or printed, since fifty would make the page slow.
function drawCharts(cards, width) {
  for (const card of cards) {
    const drawChart = card.matches(".tree") ? drawTimeline : drawSpend;
    drawChart(card, width ?? card.querySelector(".chart").clientWidth);
  }
}

const drawOpenCharts = () => drawCharts(all("#over-time, .tree:not(.folded)"));

// An anchor in a cell stands for its row, which may be folded away in a card that is closed.
function goTo(hash) {
  const target = document.getElementById(hash.slice(1));
  const [row, card] = ["tr", ".tree"].map((selector) => target?.closest(selector));
  for (const marked of all(".marked")) marked.classList.remove("marked");
  if (!row && !card) return;
  card?.classList.remove("folded");
  if (row) {
    Table.all.get(row.closest(".table"))?.reveal(row);
    row.classList.add("marked");
  }
  if (card) drawCharts([card]);
  (row ?? card).scrollIntoView({ block: row ? "center" : "start" });
  focusOn(row ?? card);
}

// The row that a link stands in goes into the history first, so that Back returns to it.
function follow(link) {
  const origin = link.closest("tr")?.querySelector("[id]");
  if (origin) history.replaceState(null, "", `#${origin.id}`);
  history.pushState(null, "", link.hash);
  goTo(link.hash);
}

function startCard(card) {
  card.querySelector(".close").addEventListener("click", () => {
    card.classList.add("folded");
    goTo(`#${card.id}-row`);
  });
  card.querySelector(".hint").hidden = !canDrag;
  for (const button of card.querySelectorAll(".zoom button")) {
    button.addEventListener("click", () => zoom(card.querySelector(".timeline"), button.dataset));
  }
}

function prepareForPaper() {
  for (const details of all("details.printed")) details.open = true;
  drawCharts(all("#over-time, .tree"), PRINT_WIDTH);
}

function startResizing() {
  const paper = matchMedia("print");
  let width = innerWidth;
  // A phone's height changes as it scrolls, which is no reason to lose the zoom.
  addEventListener("resize", () => {
    if (!paper.matches && width !== innerWidth) drawOpenCharts();
    width = innerWidth;
  });
  addEventListener("beforeprint", prepareForPaper);
  addEventListener("afterprint", drawOpenCharts);
}

all(".table").forEach((box) => new Table(box));
all(".tree").forEach(startCard);
all(".tree").slice(0, CARDS_AT_FIRST).forEach((card) => card.classList.remove("folded"));
document.querySelector("#over-time select")?.addEventListener("change", () => drawCharts(all("#over-time")));
document.querySelector("main").addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#tree-'], a[href^='#finding-']");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  follow(link);
});
addEventListener("hashchange", () => goTo(location.hash));
startResizing();
drawOpenCharts();
goTo(location.hash);
document.body.classList.add("ready");
