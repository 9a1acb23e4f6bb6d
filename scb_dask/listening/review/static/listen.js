// Plays each segment and takes its answer. The page moves on once the annotation log has the answer.

import { Unreachable, byId, clock, element, get, onKeys, post, say } from "./common.js";
import { Player } from "./player.js";

const CLASS_KEYS = [..."1234567890abdefghijklmopqstvwyz"];
const [UNSURE_KEY, NOT_SPEECH_KEY, NEW_CLASS_KEY] = ["x", "n", "+"];
// A browser plays nothing before the first key or click.
const INVITATION = "Press Space to begin.";
const POLL_MILLISECONDS = 1500;
// A key that comes sooner in a segment that the previous answer started is a repeat of that answer's key.
const DEBOUNCE_SECONDS = 0.6;

const player = new Player(byId("audio"), byId("waveform"));
// What the server last said.
let sheet = null;
// Class names by index into CLASS_KEYS. A class keeps its button while the page is open, even with no answer left.
const classNames = new Map();
// The segment that is shown, or null at the end.
let current = null;
let wasHeard = false;
// Whether the previous answer started this playback, and not the listener.
let isAutoplay = false;
// When the segment was shown, and then when it began to play, in milliseconds.
let autoplayStart = 0;
let isSaving = false;
// A change that the server could not be reached for. It is sent again when the server is back.
let waiting = null;
// Why the table could not be read or reached, and why the last change was not saved.
let [outage, refusal] = ["", ""];
// This page's changes, for undo: { key, before, after }.
const changes = [];
// Counts the changes that were sent, to tell a poll's reply from before one.
let sent = 0;

const segmentOf = (key) => sheet.segments.find((segment) => segment.key === key);
const position = () => (current ? sheet.segments.indexOf(segmentOf(current.key)) : sheet.segments.length);

function nextUnanswered() {
  const after = position() + 1;
  const round = [...sheet.segments.slice(after), ...sheet.segments.slice(0, after)];
  return round.find((segment) => !segment.answer) ?? null;
}

function show(segment, followsAnswer = false) {
  current = segment;
  [wasHeard, isAutoplay, autoplayStart] = [false, followsAnswer, performance.now()];
  byId("naming").hidden = true;
  render();
  if (!segment) return player.stop();
  play().then(() => {
    const next = nextUnanswered();
    if (next) player.prepare(next);
  });
}

async function play(around = false) {
  const segment = current;
  if (!segment) return;
  say("unplayable", "");
  try {
    const began = await player.play(segment, around);
    if (segment !== current) return;
    if (began && byId("said").textContent === INVITATION) byId("said").textContent = "";
    if (!began && !navigator.userActivation?.hasBeenActive) byId("said").textContent = INVITATION;
    if (began && !wasHeard) autoplayStart = performance.now();
    wasHeard ||= began;
  } catch (error) {
    if (error instanceof Unreachable) outage = error.message;
    else say("unplayable", error.message);
    // It may have been heard in another player.
    wasHeard ||= !(error instanceof Unreachable);
    render();
  }
}

/** Send one change. Once the table has it, call `then`. */
async function save(change, then) {
  if (isSaving) return;
  [isSaving, waiting, refusal] = [true, null, ""];
  sent += 1;
  document.body.ariaBusy = true;
  try {
    const reply = await post("answer", change);
    [sheet, outage] = [reply.sheet, ""];
    if (reply.saved) then({ ...change, after: segmentOf(change.key).answer });
    else refusal = `Meanwhile the table got "${segmentOf(change.key).answer}" here, which was kept. Answer again to replace it.`;
  } catch (error) {
    if (error instanceof Unreachable) [outage, waiting] = [error.message, () => save(change, then)];
    else refusal = `Not saved. ${error.message}`;
  }
  document.body.ariaBusy = isSaving = false;
  render();
}

function answer(label) {
  if (!current || isSaving) return;
  if (isAutoplay && performance.now() < autoplayStart + 1000 * DEBOUNCE_SECONDS) {
    byId("said").textContent = "That key came too soon after the last answer, and was ignored. Listen, and then answer.";
    return;
  }
  if (!wasHeard && !player.hasStarted) {
    byId("said").textContent = "This segment had not played yet. Listen, and then answer.";
    return play();
  }
  const number = position() + 1;
  save({ key: current.key, before: segmentOf(current.key).answer, after: label }, (change) => {
    changes.push(change);
    byId("said").textContent = `Saved segment ${number} as ${change.after}.`;
    show(nextUnanswered(), true);
  });
}

function undo() {
  if (waiting) {
    waiting = null;
    return render();
  }
  const last = changes.at(-1);
  if (!last || isSaving) return;
  save({ key: last.key, before: last.after, after: last.before }, () => {
    changes.pop();
    byId("said").textContent = `Took back ${last.after}.`;
    show(segmentOf(last.key));
  }).then(() => {
    // Someone has changed that answer since, so it is no longer this page's to take back.
    if (changes.at(-1) === last && segmentOf(last.key)?.answer !== last.after) {
      changes.pop();
      render();
    }
  });
}

function move(step) {
  if (isSaving || waiting) return;
  refusal = "";
  const segment = sheet.segments[position() + step];
  if (segment || step > 0) show(segment ?? nextUnanswered());
}

function replay(around = false) {
  isAutoplay = false;
  return play(around);
}

function nameClass() {
  if (!current) return;
  isAutoplay = false;
  byId("naming").hidden = false;
  byId("name").value = "";
  byId("name").focus();
}

function stopNaming() {
  byId("name").blur();
  byId("naming").hidden = true;
}

function choice(key, label, onclick, colour) {
  const hint = key ? [element("kbd", {}, key.toUpperCase())] : [];
  const style = colour ? { "--colour": colour } : {};
  return element("button", { onclick, style, value: label }, ...hint, element("span", {}, label));
}

function renderClasses() {
  for (const { name, colour, shortcut_index: index } of sheet.classes) {
    if (classNames.get(index) === name) continue;
    classNames.set(index, name);
    const button = Object.assign(choice(CLASS_KEYS[index], name, () => answer(name), colour), { shortcutIndex: index });
    const buttons = [...byId("classes").children];
    // A restarted server may have another class at this index, if the labels have changed.
    const successor = buttons.find(({ shortcutIndex }) => shortcutIndex >= index) ?? null;
    byId("classes").insertBefore(button, successor);
    if (successor?.shortcutIndex === index) successor.remove();
  }
}

function renderNextStep() {
  const text = `${sheet.missing} ${sheet.afterwards && "Next:"}`.trim();
  if (byId("afterwards").textContent === `${text} ${sheet.afterwards}`) return;
  byId("afterwards").replaceChildren(text, " ", sheet.afterwards && element("code", {}, sheet.afterwards));
}

function render() {
  const unsent = waiting ? " Your last answer will be saved then. All the others are on disk." : "";
  say("trouble", outage ? outage + unsent : refusal);
  if (!sheet) return;
  say("notes", sheet.notes.join(" "));
  renderClasses();
  const answered = sheet.segments.filter((segment) => segment.answer).length;
  say("count", `${answered} of ${sheet.segments.length} answered`);
  Object.assign(byId("progress"), { max: sheet.segments.length, value: answered });
  byId("finished").hidden = Boolean(current);
  byId("question").hidden = !current;
  byId("undo").disabled = !changes.length && !waiting;
  byId("back").disabled = position() === 0;
  byId("skip").disabled = !current;
  if (!current) return renderNextStep();
  const side = current.channel ? ` · channel ${current.channel}` : "";
  say("where", `${current.name} · ${clock(current.start)}${side}`);
  say("position", `segment ${position() + 1}`);
  for (const button of document.querySelectorAll(".choices button")) {
    button.ariaPressed = button.value === segmentOf(current.key)?.answer;
  }
}

function begin() {
  document.title = `Listen · ${sheet.title}`;
  say("title", sheet.title);
  byId("name").maxLength = sheet.longest_name;
  byId("others").append(
    choice(UNSURE_KEY, sheet.unsure, () => answer(sheet.unsure)),
    choice(NOT_SPEECH_KEY, sheet.not_speech, () => answer(sheet.not_speech)),
    choice(NEW_CLASS_KEY, "new class…", nameClass),
  );
  const clicks = { play: replay, around: () => replay(true), undo, back: () => move(-1), skip: () => move(1), cancel: stopNaming };
  for (const [id, action] of Object.entries(clicks)) byId(id).onclick = () => action();
  byId("naming").onkeydown = (event) => {
    if (event.key === "Escape") stopNaming();
  };
  byId("naming").onsubmit = (event) => {
    event.preventDefault();
    stopNaming();
    if (byId("name").value.trim()) answer(byId("name").value);
  };
  const keys = new Map([
    [" ", clicks.play],
    ["r", clicks.play],
    ["c", clicks.around],
    ...["u", "backspace", "control+z"].map((key) => [key, undo]),
    ["arrowleft", clicks.back],
    ["arrowright", clicks.skip],
    ...[UNSURE_KEY, "?"].map((key) => [key, () => answer(sheet.unsure)]),
    [NOT_SPEECH_KEY, () => answer(sheet.not_speech)],
    ...[NEW_CLASS_KEY, "="].map((key) => [key, nameClass]),
  ]);
  onKeys((key) => {
    const name = classNames.get(CLASS_KEYS.indexOf(key));
    return name === undefined ? keys.get(key) : () => answer(name);
  });
  show(nextUnanswered());
}

/** Notices a server that has stopped or is back, and what a spreadsheet has saved. */
async function poll() {
  const [sentBefore, wasSaving, wasOut, isFirst] = [sent, isSaving, outage, !sheet];
  try {
    const latest = await get("sheet", { unless: sheet?.version ?? "" });
    outage = "";
    if (latest && !wasSaving && sent === sentBefore) sheet = latest;
    if (isFirst) begin();
    else if (waiting) waiting();
    else if (current ? !segmentOf(current.key) : nextUnanswered()) show(nextUnanswered());
    else if (wasOut && !wasHeard) play();
  } catch (error) {
    outage = error.message;
  }
  render();
  setTimeout(poll, POLL_MILLISECONDS);
}

poll();
