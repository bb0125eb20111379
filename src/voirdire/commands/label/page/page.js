"use strict";
// The user's text reaches the page through textContent, or as HTML that the server's renderer has escaped.

const token = document.querySelector('meta[name="token"]').content;
const byId = (id) => document.getElementById(id);
const rendered = window.trustedTypes?.createPolicy("rendered", { createHTML: (html) => html });
// After a click, the buttons rest this long, as the next row's buttons lie under the same finger.
const REST_MS = 450;
// On a scale up to 10, a 0 this soon after a 1 is the rest of "10".
const TEN_MS = 600;
const LONG_CRITERION = 240;
const LINE_PIXELS = 48;

const changes = []; // what this tab has saved, for Undo: { place, was, now }
const undone = new Map(); // the answers that Undo removed, by place
let state = null;
let pending = null;
let resting = false;
let typedOne = null;

function element(tag, className, text) {
  const node = document.createElement(tag);
  node.className = className;
  if (text !== undefined) node.textContent = text;
  return node;
}

function fill(node, html) {
  node.innerHTML = rendered ? rendered.createHTML(html) : html;
  return node;
}

function say(id, message) {
  byId(id).textContent = message;
  byId(id).hidden = !message;
}

// Talking to the server

// One thing at a time: a key that is pressed before the next row is on show was not meant for that row.
function exclusively(task) {
  pending ??= task()
    .catch(() => {
      const safe = "Your earlier labels are safe. Run the command again to go on.";
      say("problem", `Not saved: the server does not answer. ${safe}`);
    })
    .finally(() => {
      pending = null;
    });
}

async function request(query, action) {
  const reply = await fetch(`/state${query}`, {
    method: action ? "POST" : "GET",
    headers: { "X-Voirdire-Token": token, "Content-Type": "application/json" },
    body: action && JSON.stringify(action),
  });
  return { status: reply.status, body: await reply.json() };
}

async function load(place) {
  const { status, body } = await request(place === null ? "" : `?place=${place}`);
  if (status === 200) show(body);
  else say("problem", body.error);
}

// The page moves on only when the server has answered, which it does once the label is on disk.
async function save(action, onSaved) {
  const { status, body } = await request("", action);
  if (status === 200) {
    onSaved?.();
    return show(body);
  }
  if (status === 409) {
    changes.length = 0;
    await load(action.place);
  }
  say("problem", `Not saved. ${body.error}`);
}

// An answer is a label, or "" for a skip. The server refuses it unless the row still holds `was`.
const answering = (place, was, label) =>
  label === null ? { action: "undo", place, was } : { action: label ? "label" : "skip", place, was, label };

function answer(label, place = state.place, was = state.answer) {
  exclusively(() =>
    save(answering(place, was, label), () => {
      changes.push({ place, was, now: label });
      undone.delete(place);
    }),
  );
}

function skip() {
  if (state?.card && state.answer === null) answer("");
}

function undo() {
  if (!state || state.last === null) return;
  const { place, was, now } = changes.at(-1) ?? { place: state.last, was: null, now: state.last_answer };
  exclusively(() =>
    save({ ...answering(place, now, was), stay: true }, () => {
      changes.pop();
      undone.set(place, now);
    }),
  );
}

const reopen = () => exclusively(() => save({ action: "reopen" }, () => changes.splice(0)));
const canGoForward = () => state.after !== null || (state.place !== null && state.next === null);
const back = () => state && state.before !== null && exclusively(() => load(state.before));
const forward = () => state && canGoForward() && exclusively(() => load(state.after));

// Drawing

function show(next) {
  const sameCriterion = state?.card?.criterion === next.card?.criterion;
  state = next;
  const { card, labelled, skipped, budget } = state;
  say("problem", "");
  say("notice", card ? notice() : "");
  byId("who").textContent = `${state.annotator} → ${state.file}`;
  byId("row").textContent = card ? `Row ${state.place + 1}` : "";
  byId("count").textContent = `${labelled} of ${budget} labelled` + (skipped ? `, ${skipped} skipped` : "");
  Object.assign(byId("progress"), { max: budget, value: labelled + skipped });
  byId("skip").hidden = byId("ask").hidden = !card;
  byId("done").hidden = Boolean(card);
  byId("reopen").hidden = !skipped;
  byId("outcome").textContent = `${labelled} of ${budget} rows are labelled and saved in ${state.file}.`;
  byId("texts").replaceChildren(...(card?.sections ?? []).map(section));
  byId("choices").replaceChildren(...(card?.choices ?? []).map(choice));
  byId("question").textContent = card?.question ?? "";
  byId("preview").textContent = card?.criterion.slice(0, LONG_CRITERION) ?? "";
  byId("ask").classList.toggle("long", card?.criterion.length > LONG_CRITERION);
  // A rubric stays folded only while it is the one that the annotator has read.
  if (!sameCriterion) {
    fill(byId("criterion"), card?.criterion_html ?? "");
    byId("ask").open = true;
    byId("criterion").scrollTop = 0;
  }
  byId("typed").hidden = !card?.range;
  if (card?.range) {
    const [low, high] = card.range;
    // A phone's keypad for decimals has no minus.
    const inputMode = low < 0 ? "text" : "decimal";
    Object.assign(byId("number"), { inputMode, value: "", placeholder: `${low} to ${high}` });
  }
  enable();
  // On a phone, focus would raise the keypad over a text that is not yet read.
  byId(card?.range && !matchMedia("(pointer: coarse)").matches ? "number" : "main").focus();
  byId("main").scrollTop = 0;
}

function notice() {
  const name = (label) => state.card.choices.find((each) => each.label === label)?.text ?? label;
  const was = undone.get(state.place);
  const undid = was === undefined ? "" : was ? `Undone: you had labelled this row ${name(was)}. ` : "Skip undone. ";
  if (state.answer === null) return undid && `${undid}It has no label now.`;
  if (state.answer === "") return `${undid}You skipped this row.`;
  return `${undid}Your label is ${name(state.answer)}. Another answer replaces it.`;
}

function enable() {
  for (const button of byId("choices").children) button.disabled = resting;
  byId("skip").disabled = resting || state.answer !== null;
  byId("undo").disabled = resting || state.last === null;
  byId("back").disabled = state.before === null;
  byId("forward").disabled = !canGoForward();
}

function section({ title, side, graded, html }) {
  const box = element("section", side ? "text side" : "text");
  box.toggleAttribute("data-vt-skip", !graded);
  box.append(element("h2", "caption", title), fill(element("div", "body"), html));
  return box;
}

function choice({ label, text, keys }) {
  const button = element("button", "choice", text);
  button.type = "button";
  button.dataset.label = label;
  if (label === state.answer) button.setAttribute("aria-pressed", "true");
  if (keys[0] !== text) button.append(" ", element("kbd", "", keys[0].toUpperCase()));
  button.addEventListener("click", once(() => answer(label)));
  return button;
}

// The mouse, fingers and keys

// A double click or tap acts once. Not every device counts clicks, hence the rest as well.
function once(act) {
  return async (event) => {
    if (event.detail > 1 || resting || pending) return;
    act();
    resting = true;
    await pending;
    setTimeout(() => {
      resting = false;
      enable();
    }, REST_MS);
  };
}

byId("skip").addEventListener("click", once(skip));
byId("undo").addEventListener("click", once(undo));
byId("reopen").addEventListener("click", once(reopen));
byId("back").addEventListener("click", back);
byId("forward").addEventListener("click", forward);
byId("typed").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = byId("number").value.trim();
  if (typed) answer(typed);
});

// The texts scroll wherever the pointer and the focus are, except over a rubric that scrolls itself.
document.querySelector("footer").addEventListener(
  "wheel",
  (event) => {
    const rubric = event.target.closest("#criterion");
    if (event.ctrlKey || (rubric && rubric.scrollHeight > rubric.clientHeight)) return;
    byId("main").scrollBy(0, event.deltaY * (event.deltaMode ? LINE_PIXELS / 3 : 1));
  },
  { passive: true },
);

function scrollByKey(event) {
  const page = 0.9 * byId("main").clientHeight;
  const steps = { ArrowDown: LINE_PIXELS, ArrowUp: -LINE_PIXELS, PageDown: page, PageUp: -page };
  if (event.target === byId("number")) steps[" "] = event.shiftKey ? -page : page;
  if (!(event.key in steps) || event.target.closest("main, #criterion")) return false;
  byId("main").scrollBy(0, steps[event.key]);
  return true;
}

// In a response that is not an agent's run, the final answer is its end.
let endsShown = 0;
function showEnd() {
  const responses = document.querySelectorAll(".text:not([data-vt-skip])");
  if (!responses.length || [...responses].some((each) => each.querySelector(".vt-final"))) return false;
  responses[endsShown++ % responses.length].scrollIntoView({ block: "end" });
  return true;
}

async function finishTen({ place }) {
  await pending;
  if (changes.at(-1)?.place !== place) return;
  exclusively(() => save(answering(place, "1", "10"), () => (changes.at(-1).now = "10")));
}

document.addEventListener("keydown", (event) => {
  if (!state || event.ctrlKey || event.metaKey || event.altKey) return;
  if (scrollByKey(event)) return event.preventDefault();
  const key = event.key.toLowerCase();
  // A key that is held down must not label rows that nobody has read, nor type their scores.
  if (event.repeat) return void ((key === "enter" || /^\d$/.test(key)) && event.preventDefault());
  const isEditing = event.target === byId("number") && byId("number").value !== "";
  const picked = state.card?.choices.find(({ keys }) => keys.includes(key));
  const one = typedOne;
  const mayBeTen = key === "1" && !pending && state.card?.choices.at(-1)?.label === "10";
  typedOne = mayBeTen ? { place: state.place, time: event.timeStamp } : null;
  if (key === "0" && one && event.timeStamp - one.time < TEN_MS) finishTen(one);
  else if (picked) answer(picked.label);
  else if (key === "s") skip();
  else if (key === "z") undo();
  else if (key === "arrowleft" && !isEditing) back();
  else if (key === "arrowright" && !isEditing) forward();
  else if (state.card?.range && /^[-\d.]$/.test(key)) return byId("number").focus();
  else if (key !== "f" || !showEnd()) return;
  event.preventDefault();
});

exclusively(() => load(null));
