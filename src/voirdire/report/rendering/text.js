// The buttons and keys of rendered texts. It listens on the document, so texts may come and go.
(() => {
  "use strict";
  const root = document.documentElement;
  root.classList.add("vt-scripted");

  function jump(answer) {
    answer?.focus({ preventScroll: true });
    answer?.scrollIntoView({ block: "start" });
  }

  // The answers of the nearest part of the page that has any, in turn. A prompt's earlier turns are none.
  function nextAnswer() {
    const focused = document.activeElement;
    const scope = focused?.closest("[data-vt-scope]") ?? document;
    const answers = [...scope.querySelectorAll(".vt-final")].filter(
      (answer) => answer.getClientRects().length && !answer.closest("[data-vt-skip]"),
    );
    return answers[(answers.indexOf(focused) + 1) % answers.length];
  }

  document.addEventListener("click", (event) => {
    const button = event.target.closest?.(".vt [data-vt]");
    if (!button) return;
    const text = button.closest(".vt");
    if (button.dataset.vt === "raw") text.classList.toggle("vt-flipped");
    else if (button.dataset.vt === "final") jump(text.querySelector(".vt-final"));
    else {
      const open = button.textContent === "Unfold all";
      for (const fold of text.querySelectorAll("details")) fold.open = open;
      button.textContent = open ? "Fold all" : "Unfold all";
    }
  });

  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest?.("input:not([data-vt-keys]), textarea, select")) return;
    const key = event.key?.toLowerCase();
    if (key === "r") {
      root.classList.toggle("vt-all-raw");
      for (const text of document.querySelectorAll(".vt-flipped")) text.classList.remove("vt-flipped");
    } else if (key === "f") jump(nextAnswer());
    else return;
    event.preventDefault();
  });
})();
