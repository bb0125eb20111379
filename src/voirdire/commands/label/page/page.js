"use strict";
// The user's text reaches the page only through textContent, so it is never read as markup.

const token = document.querySelector('meta[name="token"]').content;
const byId = (id) => document.getElementById(id);
let state = null;
let busy = false;

function element(tag, className, text) {
  const node = document.createElement(tag);
  node.className = className;
  if (text !== undefined) node.textContent = text;
  return node;
}

// The page moves on only when the server has answered, which it does once the label is on disk.
async function send(action) {
  if (busy) return;
  busy = true;
  try {
    const reply = await fetch("/state", {
      method: action ? "POST" : "GET",
      headers: { "X-Voirdire-Token": token, "Content-Type": "application/json" },
      body: action && JSON.stringify(action),
    });
    const body = await reply.json();
    if (reply.ok) show(body);
    else complain(`Not saved. ${body.error}`);
  } catch {
    complain("Not saved: the server does not answer. Your earlier labels are safe. Run the command again to go on.");
  } finally {
    busy = false;
  }
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

function show(next) {
  state = next;
  complain("");
  const { card, labelled, skipped, budget } = state;
  byId("who").textContent = `${state.annotator} → ${state.file}`;
  byId("count").textContent = `${labelled} of ${budget} labelled` + (skipped ? `, ${skipped} skipped` : "");
  Object.assign(byId("progress"), { max: budget, value: labelled + skipped });
  byId("undo").disabled = state.last === null;
  byId("skip").hidden = byId("ask").hidden = !card;
  byId("done").hidden = Boolean(card);
  byId("reopen").hidden = !skipped;
  byId("outcome").textContent = `${labelled} of ${budget} rows are labelled and saved in ${state.file}.`;
  byId("texts").replaceChildren(...(card?.sections ?? []).map(section));
  byId("choices").replaceChildren(...(card?.choices ?? []).map(choice));
  byId("question").textContent = card?.question ?? "";
  byId("criterion").textContent = card?.criterion ?? "";
  byId("typed").hidden = !card?.range;
  if (card?.range) {
    const [min, max] = card.range;
    Object.assign(byId("number"), { min, max, value: "", placeholder: `${min} to ${max}` });
  }
  byId(card?.range ? "number" : "main").focus();
  byId("main").scrollTop = 0;
}

function section({ title, side, turns }) {
  const box = element("section", side ? "text side" : "text");
  box.append(element("h2", "caption", title));
  for (const { role, text } of turns) {
    const turn = element("div", role ? "turn" : "");
    const body = element("p", text ? "body" : "body empty", text || "(empty)");
    body.dir = "auto";
    if (role) {
      turn.dataset.role = role;
      turn.append(element("h3", "role", role));
    }
    turn.append(body);
    box.append(turn);
  }
  return box;
}

function choice({ label, text, keys }) {
  const button = element("button", "choice", text);
  button.type = "button";
  button.dataset.label = label;
  if (keys[0] !== text) button.append(" ", element("kbd", "", keys[0].toUpperCase()));
  button.addEventListener("click", () => answer(label));
  return button;
}

const answer = (label) => send({ action: "label", place: state.place, label });
const skip = () => state?.card && send({ action: "skip", place: state.place });
const undo = () => state && state.last !== null && send({ action: "undo", place: state.last });

byId("skip").addEventListener("click", skip);
byId("undo").addEventListener("click", undo);
byId("reopen").addEventListener("click", () => send({ action: "reopen" }));
byId("typed").addEventListener("submit", (event) => {
  event.preventDefault();
  answer(byId("number").value);
});

document.addEventListener("keydown", (event) => {
  // A key that is held down must not label rows that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const picked = state?.card?.choices.find(({ keys }) => keys.includes(key));
  if (picked) answer(picked.label);
  else if (key === "s") skip();
  else if (key === "z") undo();
  else return;
  event.preventDefault();
});

send();
