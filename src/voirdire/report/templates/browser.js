// The case browser. Its data is what cases/payload.py packs. Users' text enters the page only as text nodes,
// or as the HTML that the renderer made of it.
(() => {
  "use strict";
  const dialog = document.querySelector(".browser");
  if (!dialog) return;
  const part = (selector) => dialog.querySelector(selector);
  const control = (name) => part(`[name="${name}"]`);
  const [rows, shown, kindMenu, search] = [part(".rows"), part(".shown"), control("kind"), control("search")];

  const ROW_HEIGHT = 62;
  const SPARE_ROWS = 6;
  const MOST_OPTIONS = 500;
  const MOST_SLICE_VALUES = 100;
  const MOST_OPEN_JUDGES = 4;
  const IDS = ["item", "system", "system_a", "system_b", "response_id", "criterion_id"];
  const UNSAFE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\u{e0000}-\u{e007f}]/gu;

  let data, loading, filters, drawn, typing;
  let selection = {};
  let matches = [];
  let at = 0;

  // Reading the data

  function load() {
    return (loading ??= (async () => {
      const packed = atob(document.getElementById("case-data").textContent);
      const bytes = new Uint8Array(packed.length);
      for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
      data = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
      for (const entry of data.entries) {
        entry.of = data.lists[entry.list];
        entry.case = data.cases[entry.case];
      }
      data.criteriaDiffer = new Set(data.entries.map(criterion)).size > 1;
      filters = makeFilters();
      const nouns = new Map(data.lists.map((list) => [list.kind, list.noun]));
      const options = [...nouns].map(([kind, noun]) => new Option(capital(`${noun}s`), kind));
      kindMenu.append(new Option("Every kind", ""), ...options);
    })());
  }

  const text = (number) => data.texts[number]?.[0];
  const field = (entry, name) => (Object.hasOwn(entry.case.fields, name) ? text(entry.case.fields[name]) : undefined);
  const systems = (entry) => ["system", "system_a", "system_b"].map((name) => field(entry, name)).filter(Boolean);
  const criterion = (entry) => field(entry, "criterion") ?? field(entry, "criterion_id");
  const spaced = (name) => name.replaceAll("_", " ");
  const capital = (name) => name[0].toUpperCase() + name.slice(1);
  const number = (n) => n.toLocaleString("en-US");
  const short = (value, most) => (value.length > most ? `${value.slice(0, most - 1)}…` : value);
  // A mean of trials or annotators comes with all its digits.
  const rounded = (value) => value.replace(/\d+\.\d{5,}(?![\de])/g, (digits) => Number(Number(digits).toPrecision(3)));
  const safe = (value) => String(value).replace(UNSAFE, "\ufffd");

  function make(tag, look, ...children) {
    const node = document.createElement(tag);
    if (look) node.className = look;
    node.append(...children.filter(Boolean).map((child) => (child instanceof Node ? child : safe(child))));
    return node;
  }

  function button(label, action) {
    const node = Object.assign(make("button", "", label), { type: "button" });
    node.addEventListener("click", action);
    return node;
  }

  // Choosing cases

  // Each filter has a name, and gives the values that a case has under it.
  function makeFilters() {
    const found = [
      { name: "Check", values: (entry) => [spaced(entry.of.check)] },
      { name: "Judge", values: (entry) => [entry.of.judge] },
      { name: "Kind of error", values: (entry) => [entry.error_kind] },
      { name: "System", values: systems },
      { name: "Criterion", values: (entry) => [criterion(entry)] },
    ];
    if (data.entries.some((entry) => entry.length)) found.push({ name: "Length", values: (entry) => [entry.length] });
    const columns = new Map();
    for (const { fields } of data.cases) {
      for (const [name, value] of Object.entries(fields)) columns.set(name, (columns.get(name) ?? new Set()).add(value));
    }
    for (const [name, values] of columns) {
      if (IDS.includes(name) || name === "criterion") continue;
      if (name === "category" || values.size <= MOST_SLICE_VALUES) {
        found.push({ name: capital(spaced(name)), values: (entry) => [field(entry, name)] });
      }
    }
    for (const filter of found) {
      filter.chosen = null;
      filter.menu = make("select");
      filter.menu.setAttribute("aria-label", filter.name);
      filter.label = make("label", "", filter.name, filter.menu);
      filter.menu.addEventListener("change", () => {
        filter.chosen = filter.options[filter.menu.selectedIndex - 1] ?? null;
        refresh();
      });
      part(".filters").append(filter.label);
    }
    return found;
  }

  const inList = (list, index) =>
    (!selection.kind || list.kind === selection.kind) && (!selection.lists || selection.lists.includes(index));
  const inCell = ([row, column, shared] = []) =>
    !selection.cell || (row === selection.cell[0] && (shared || column === selection.cell[1]));
  const passes = (entry, filter) => filter.chosen === null || filter.values(entry).includes(filter.chosen);

  function isSelected(entry) {
    const [column, value] = selection.where ?? [];
    const onSlice = !column || (field(entry, column) ?? entry[column]) === value;
    return inList(entry.of, entry.list) && inCell(entry.cell) && onSlice;
  }

  // The numbers of all the texts that a case shows.
  function textsOf(entry) {
    const views = [
      ...Object.values(entry.passages),
      ...Object.values(entry.changes ?? {}).map((change) => change.whole),
      ...[entry, ...entry.case.verdicts].map((holder) => holder.rationale),
      entry.second_rationale,
    ];
    return [...Object.values(entry.case.fields), ...views.filter(Boolean).map((view) => view[0])];
  }

  // Every word must occur somewhere in the case. Words in quotation marks count as one.
  function searcher() {
    const words = [...search.value.matchAll(/"([^"]+)"|\S+/g)].map((found) => {
      const literal = (found[1] ?? found[0]).trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
      return { pattern: new RegExp(literal.replace(/\s+/g, "\\s+"), "iu"), known: new Map() };
    });
    const holds = ({ pattern, known }, n) => known.get(n) ?? known.set(n, pattern.test(text(n))).get(n);
    return (entry) =>
      words.every(
        (word) =>
          (entry.texts ??= textsOf(entry)).some((n) => holds(word, n)) ||
          [entry.error, entry.labels, entry.note].some((own) => own && word.pattern.test(own)),
      );
  }

  function refresh(wanted = matches[at]) {
    const pool = data.entries.filter(isSelected).filter(searcher());
    matches = pool.filter((entry) => filters.every((filter) => passes(entry, filter)));
    for (const filter of filters) {
      fillMenu(filter, pool.filter((entry) => filters.every((other) => other === filter || passes(entry, other))));
    }
    part("[role=status]").textContent = status();
    showChips();
    control("download").disabled = !matches.length;
    rows.firstElementChild.style.height = `${matches.length * ROW_HEIGHT}px`;
    rows.scrollTop = 0;
    choose(Math.max(0, matches.indexOf(wanted)));
  }

  function fillMenu(filter, entries) {
    const counts = new Map();
    for (const entry of entries) {
      for (const value of new Set(filter.values(entry))) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    const commonest = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
    filter.options = commonest.slice(0, MOST_OPTIONS);
    if (filter.chosen !== null && !filter.options.includes(filter.chosen)) filter.options.unshift(filter.chosen);
    const option = (value) => new Option(`${safe(short(value, 90))} (${number(counts.get(value) ?? 0)})`);
    filter.menu.replaceChildren(new Option("All"), ...filter.options.map(option));
    if (commonest.length > MOST_OPTIONS) {
      const rest = new Option(`Search to find the other ${number(commonest.length - MOST_OPTIONS)}`);
      filter.menu.append(Object.assign(rest, { disabled: true }));
    }
    filter.menu.selectedIndex = filter.options.indexOf(filter.chosen) + 1;
    filter.label.classList.toggle("on", filter.chosen !== null);
    const tellsApart = counts.size > 1 || (counts.size === 1 && counts.get(commonest[0]) < entries.length);
    filter.label.hidden = !tellsApart && filter.chosen === null && document.activeElement !== filter.menu;
  }

  // How many cases match, and where those are that did not fit on the page.
  function status() {
    const lists = data.lists.filter(inList);
    const held = data.lists.map(() => 0);
    for (const entry of data.entries) if (inList(entry.of, entry.list) && inCell(entry.cell)) held[entry.list]++;
    const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
    const size = (list) => sum(list.counts.filter((count) => inCell(count.slice(1))).map((count) => count[4]));
    const [here, all] = [sum(held), sum(lists.map(size))];
    const nouns = new Set(lists.filter(size).map((list) => list.noun));
    const noun = `${nouns.size === 1 ? [...nouns][0] : "case"}${all === 1 ? "" : "s"}`;
    const of = matches.length < all ? `${number(matches.length)} of ` : "";
    if (here === all) return `${of}${number(all)} ${noun}.`;
    const cut = lists.filter((list) => held[data.lists.indexOf(list)] < size(list));
    const files = [...new Set(cut.map((list) => list.file))].join(" and ");
    const among = matches.length < here ? `This page holds only ${number(here)} of them, and the` : "The";
    return `${of}${number(all)} ${noun}. ${among} rest are in ${files}.`;
  }

  // What a link chose that no menu shows, each as a button that lifts it.
  function showChips() {
    const lift = (label, ...keys) =>
      button(`${label} ✕`, () => {
        for (const key of keys) delete selection[key];
        refresh();
        rows.focus();
      });
    const list = data.lists[selection.lists?.[0]];
    const chips = [
      list && lift(short([spaced(list.check), list.judge].filter(Boolean).join(", "), 50), "lists", "cell"),
      selection.cell && lift(selection.name, "cell"),
      selection.where && lift(short(selection.where.join(": "), 60), "where"),
    ];
    part(".chips").replaceChildren(...chips.filter(Boolean));
    const active = filters.filter((filter) => filter.chosen !== null).length;
    control("filters").textContent = active ? `Filters (${active})` : "Filters";
  }

  async function open(wanted) {
    if (!dialog.open) dialog.showModal();
    try {
      await load();
    } catch (error) {
      part("[role=status]").textContent = `The cases cannot be opened here (${error.message}). See the CSV files.`;
      return;
    }
    const entry = data.entries[wanted.entry];
    selection = entry ? { lists: [entry.list] } : wanted;
    const kinds = new Set(selection.lists?.map((index) => data.lists[index].kind));
    kindMenu.value = selection.kind ?? (kinds.size === 1 ? [...kinds][0] : "");
    search.value = "";
    for (const filter of filters) filter.chosen = (filter.name === "Kind of error" && wanted.error) || null;
    if (entry) dialog.classList.add("whole");
    refresh(entry ?? null);
    rows.focus();
  }

  // The list, of which only the rows in view exist

  function outcome(entry) {
    const second = entry.of.sides.length ? ` → ${entry.second_verdict ?? "none"}` : "";
    const verdict = (entry.verdict || second) && `${entry.verdict ?? "none"}${second}`;
    return rounded([verdict, entry.label && `label ${entry.label}`].filter(Boolean).join(", "));
  }

  function makeRow(entry, index) {
    const opening = text((entry.passages.prompt ?? Object.values(entry.passages)[0])?.[0]);
    const gist = data.criteriaDiffer ? (criterion(entry) ?? opening) : (opening ?? criterion(entry));
    // An id that the user gave tells an item's rollouts apart. A hash of the text would only take room.
    const rollout = field(entry, "response_id")?.length < 10 && `response ${field(entry, "response_id")}`;
    const ids = [field(entry, "item"), systems(entry).join(" vs "), rollout, entry.of.judge];
    const why = entry.of.kind === "probe" ? spaced(entry.of.check) : (entry.error_kind ?? entry.of.noun);
    const row = make(
      "div",
      "row",
      make("p", "", make("b", "", why), " ", outcome(entry)),
      make("p", "", short(ids.filter(Boolean).join(" · "), 160)),
      make("p", "", short(gist ?? "", 160)),
    );
    Object.assign(row, { id: `case-row-${index}`, onclick: () => choose(index) });
    row.style.top = `${index * ROW_HEIGHT}px`;
    const aria = { role: "option", "aria-selected": index === at, "aria-posinset": index + 1, "aria-setsize": matches.length };
    for (const [name, value] of Object.entries(aria)) row.setAttribute(name, value);
    return row;
  }

  function drawRows(anew) {
    const first = Math.max(0, Math.floor(rows.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    if (first === drawn && !anew) return;
    drawn = first;
    const inView = matches.slice(first, first + Math.ceil(rows.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    rows.firstElementChild.replaceChildren(...inView.map((entry, offset) => makeRow(entry, first + offset)));
  }

  function choose(index) {
    at = Math.max(0, Math.min(index, matches.length - 1));
    const top = at * ROW_HEIGHT;
    rows.scrollTop = Math.min(top, Math.max(rows.scrollTop, top + ROW_HEIGHT - rows.clientHeight));
    drawRows(true);
    rows.setAttribute("aria-activedescendant", `case-row-${at}`);
    if (shown.contains(document.activeElement)) shown.focus();
    shown.replaceChildren(...(matches.length ? detail(matches[at]) : [make("p", "aside", "No case matches.")]));
    shown.scrollTop = 0;
    part(".place").textContent = matches.length ? `${number(at + 1)} of ${number(matches.length)}` : "";
    control("previous").ariaDisabled = at === 0;
    control("next").ariaDisabled = at >= matches.length - 1;
    offerWhole();
  }

  // One case

  function body([textNumber, rendering]) {
    const [raw, renderings] = data.texts[textNumber];
    const node = make("div", "text");
    if (renderings[rendering]) node.innerHTML = renderings[rendering];
    else node.append(make("div", "vt", make("div", "vt-plain", raw)));
    node.tabIndex = 0;
    return node;
  }

  function passage(name, content) {
    const node = make("div", "passage", make("h6", "", capital(spaced(name))), content);
    node.classList.toggle("half", name === "response_a" || name === "response_b");
    node.toggleAttribute("data-vt-skip", !name.startsWith("response"));
    return node;
  }

  // A text that does not fit its box gets a button that opens it whole.
  function offerWhole() {
    for (const old of shown.querySelectorAll(".more")) old.remove();
    for (const box of shown.querySelectorAll(".text")) {
      if (box.scrollHeight <= box.clientHeight + 2 && !box.classList.contains("whole")) continue;
      const label = () => (box.classList.contains("whole") ? "Fold" : "Open whole");
      const more = button(label(), () => {
        box.classList.toggle("whole");
        more.textContent = label();
      });
      more.className = "more";
      box.previousElementSibling?.append(more);
    }
  }

  const tag = (name, value, look = "") => make("span", look, `${name} `, make("b", "", rounded(value)));
  const reasoning = (view) => view && passage("the judge's reasoning", body(view));

  function changed(runs, mark) {
    const run = ([words, isChanged, folded]) =>
      folded ? make("i", "fold", `${number(folded)} unchanged characters`) : make(isChanged ? mark : "span", "", words);
    const box = make("div", "text", ...(runs.length ? runs.map(run) : [make("i", "fold", "empty")]));
    return Object.assign(box, { tabIndex: 0, dir: "auto" });
  }

  function sides(entry) {
    const changes = Object.entries(entry.changes ?? {});
    const side = (index, verdict, rationale) =>
      make(
        "div",
        "",
        make("h5", "", entry.of.sides[index]),
        make(
          "p",
          "ruling",
          tag("Verdict", verdict ?? "none"),
          !index && entry.control_verdict && tag("Asked again", entry.control_verdict),
        ),
        ...changes.map(([name, change]) => passage(name, changed(change.sides[index], index ? "ins" : "del"))),
        reasoning(rationale),
      );
    return make("div", "sides", side(0, entry.verdict, entry.rationale), side(1, entry.second_verdict, entry.second_rationale));
  }

  // Each judge's verdicts on the case, this entry's judge first.
  function judges(entry) {
    const byJudge = new Map(entry.of.judge === null ? [] : [[entry.of.judge, []]]);
    for (const verdict of entry.case.verdicts) byJudge.set(verdict.judge, [...(byJudge.get(verdict.judge) ?? []), verdict]);
    const cards = [...byJudge].filter(([, verdicts]) => verdicts.length);
    if (!cards.length || (cards.length === 1 && entry.of.sides.length)) return null;
    const card = ([judge, verdicts], index) => {
      const node = make("div", "judge", make("h5", "", judge));
      node.classList.toggle("own", cards.length > 1 && judge === entry.of.judge);
      const trials = new Set(verdicts.map((verdict) => verdict.trial)).size > 1;
      for (const one of verdicts) {
        const when = [one.order && `${one.order[0]} shown first`, trials && `trial ${one.trial}`].filter(Boolean);
        const mark = one.wrong === undefined ? "" : one.wrong ? " ✗" : " ✓";
        const look = one.wrong === undefined ? "" : one.wrong ? "fail" : "pass";
        const verdict = tag(when.length ? `Verdict, ${when.join(", ")}:` : "Verdict", (one.verdict ?? "none") + mark, look);
        if (mark) verdict.title = one.wrong ? "Differs from the label" : "Matches the label";
        node.append(make("p", "ruling", verdict));
        if (one.error) node.append(passage("error", make("div", "text", one.error)));
        if (!one.rationale) continue;
        const isOpen = !index || cards.length <= MOST_OPEN_JUDGES;
        node.append(isOpen ? reasoning(one.rationale) : folded("Reasoning", () => body(one.rationale)));
      }
      return node;
    };
    const wordy = cards.some(([, verdicts]) => verdicts.some((verdict) => verdict.rationale));
    return make("div", wordy ? "judges wordy" : "judges", ...cards.map(card));
  }

  function folded(title, content) {
    const node = make("details", "", make("summary", "", title));
    node.addEventListener("toggle", () => node.append(content()), { once: true });
    return node;
  }

  function detail(entry) {
    const names = Object.keys(entry.case.fields).filter((name) => name !== "criterion");
    const ids = names.map((name) => make("span", "", `${spaced(name)} `, make("bdi", "", field(entry, name))));
    const why = [entry.of.sides.length && spaced(entry.of.check), entry.error_kind].filter(Boolean).join(", ");
    const labels = [entry.label && tag("Label", entry.label), entry.labels && tag("Annotators", entry.labels)];
    const passages = Object.entries(entry.passages).map(([name, view]) => passage(name, body(view)));
    const altered = Object.entries(entry.changes ?? {}).map(([name, change]) =>
      folded(`The altered ${spaced(name)}, whole`, () => body(change.whole)),
    );
    const isRaw = Object.values(entry.passages).some(([n, rendering]) => !data.texts[n][1][rendering]);
    return [
      make("h4", "", capital(entry.of.noun), why && `: ${why}`),
      make("p", "aside ids", ...ids),
      entry.note && make("p", "", entry.note),
      field(entry, "criterion") && make("p", "criterion", make("bdi", "", field(entry, "criterion"))),
      make("p", "ruling", ...labels),
      entry.of.sides.length && sides(entry),
      judges(entry),
      make("div", "passages", ...passages),
      ...altered,
      isRaw && make("p", "aside", "Shown raw, since the page had no room to format every text."),
    ].filter(Boolean);
  }

  // The selection as a file

  // As in table/writing.py: what a spreadsheet would run as a formula gets an apostrophe in front.
  function csvCell(value = "") {
    const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(value);
    const cell = /^'*([\t\r]|\s*[=+\-@])/.test(value) && !isNumber ? `'${value}` : value;
    return cell && `"${cell.replaceAll('"', '""')}"`;
  }

  function record(entry) {
    const first = entry.case.verdicts.find((one) => one.judge === entry.of.judge && one.rationale);
    return [
      ["case_kind", entry.of.noun],
      ["check", entry.of.check],
      ["judge", entry.of.judge ?? undefined],
      ...Object.keys(entry.case.fields).map((name) => [name, field(entry, name)]),
      ...Object.entries(entry.passages).map(([name, view]) => [name, text(view[0])]),
      ...["verdict", "label", "control_verdict", "second_verdict", "error_kind", "labels", "error"].map((name) => [name, entry[name]]),
      ["rationale", text((entry.of.kind === "agreement" ? first : entry)?.rationale?.[0])],
      ["second_rationale", text(entry.second_rationale?.[0])],
      ...Object.entries(entry.changes ?? {}).map(([name, change]) => [`altered_${name}`, text(change.whole[0])]),
    ].filter(([, value]) => value !== undefined);
  }

  function download() {
    const records = matches.map((entry) => new Map(record(entry)));
    const columns = [...new Set(records.flatMap((one) => [...one.keys()]))];
    const lines = [columns, ...records.map((one) => columns.map((name) => one.get(name)))];
    // The byte order mark tells Excel that the file is UTF-8.
    const pieces = ["\ufeff", ...lines.map((cells) => `${cells.map((cell) => csvCell(cell)).join(",")}\r\n`)];
    const href = URL.createObjectURL(new Blob(pieces, { type: "text/csv" }));
    Object.assign(make("a"), { href, download: "selected_cases.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  // A finding's examples hold excerpts, to be read with no script. Those that come into view get the whole.
  const examples = new IntersectionObserver(async (seen) => {
    for (const { target } of seen.filter((each) => each.isIntersecting)) {
      examples.unobserve(target);
      await load();
      const { passages } = data.entries[target.dataset.entry];
      for (const node of target.querySelectorAll("[data-column]")) {
        const view = passages[node.dataset.column];
        if (view && data.texts[view[0]][1][view[1]]) node.querySelector(".text").replaceWith(body(view));
      }
    }
  });
  for (const example of document.querySelectorAll("[data-entry]")) examples.observe(example);

  // Events

  document.addEventListener("click", (event) => {
    const link = event.target.closest?.("[data-cases]");
    if (!link) return;
    event.preventDefault();
    open(JSON.parse(link.dataset.cases));
  });
  rows.addEventListener("scroll", () => drawRows());
  addEventListener("resize", () => dialog.open && drawRows(true));
  kindMenu.addEventListener("change", () => {
    selection = { kind: kindMenu.value };
    for (const filter of filters) if (["Check", "Kind of error"].includes(filter.name)) filter.chosen = null;
    refresh();
  });
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => load().then(() => refresh()), 120);
  });
  const actions = {
    close: () => dialog.close(),
    download,
    filters: () => (control("filters").ariaExpanded = dialog.classList.toggle("filtering")),
    next: () => choose(at + 1),
    previous: () => choose(at - 1),
  };
  for (const [name, action] of Object.entries(actions)) control(name).addEventListener("click", action);
  dialog.addEventListener("close", () => dialog.classList.remove("whole"));

  dialog.addEventListener("keydown", (event) => {
    if (!filters || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    // In a text the arrows scroll it. In the list they move through the cases.
    const page = Math.max(1, Math.floor(rows.clientHeight / ROW_HEIGHT));
    const inRows = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const step = { j: 1, k: -1, ...(event.target === rows ? inRows : {}) }[key];
    if (event.target === search) {
      if (!["Enter", "Escape", "ArrowDown"].includes(key)) return;
      rows.focus();
    } else if (event.target.closest("select")) return;
    else if (step) choose(at + step);
    else if (key === "/") search.select(), search.focus();
    else if (key === "Enter" && event.target === rows) shown.focus();
    else if (key === "w") dialog.classList.toggle("whole"), offerWhole();
    else {
      // The renderer's own key looks for the final answer around the focus.
      if (key === "f" && !shown.contains(event.target)) shown.focus();
      return;
    }
    event.preventDefault();
  });
})();
