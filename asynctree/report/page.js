const nodes = [...document.querySelectorAll(".node")];

for (const copy of document.querySelectorAll("img[data-copy-of]")) {
  copy.src = document.getElementById(copy.dataset.copyOf).src;
}

const opens = {
  all: () => true,
  none: () => false,
  chosen: (node) => node.classList.contains("chosen"),
};
for (const button of document.querySelectorAll("button[data-open]")) {
  button.parentElement.hidden = false;
  button.addEventListener("click", () => {
    for (const node of nodes) node.open = opens[button.dataset.open](node);
  });
}

// Each key of a file tree gives the node to move to, if any.
const moves = {
  ArrowDown: (node, shown) => shown[shown.indexOf(node) + 1],
  ArrowUp: (node, shown) => shown[shown.indexOf(node) - 1],
  Home: (node, shown) => shown[0],
  End: (node, shown) => shown.at(-1),
  ArrowRight(node) {
    if (node.open) return node.querySelector(".node");
    node.open = true;
  },
  ArrowLeft(node) {
    if (!node.open) return node.parentElement.closest(".node");
    node.open = false;
  },
};
document.addEventListener("keydown", (event) => {
  const move = moves[event.key];
  if (!move || !event.target.matches("summary")) return;
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const shown = nodes.filter((node) => !node.parentElement.closest(".node:not([open])"));
  move(event.target.parentElement, shown)?.firstElementChild.focus();
});
