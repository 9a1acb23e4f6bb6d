// Lists a run's recordings, draws one's timeline in lines like text, and plays any segment.
// What is shown is a function of the URL's query and of the run's version: `render` derives all else from those two.

import { amount, byId, clock, element, get, onKeys, say } from "./common.js";
import { Player } from "./player.js";

const LINE_SECONDS = [10, 15, 20, 30, 60];
const LEAST_PIXELS_PER_SECOND = 14;
const PIXELS_PER_LETTER = 7;
// A row may give any end, and the server plays no more than this of it.
const LONGEST_SECONDS = 60;
const POLL_INTERVAL_MS = 1500;
const NO_SELECTION = "Pick a segment to hear it.";

const player = new Player(byId("audio"), byId("waveform"));
let run = null;
let classes = [];
// The part of a recording that is drawn, and the selected segment.
let timeline = null;
let current = null;
// For each endpoint, the query whose reply is shown or awaited.
let queries = {};
let hasFailedRequest = false;

/** Names stand for recordings, segments and classes, because indices change when the run is replaced. */
const getState = () => Object.fromEntries(new URLSearchParams(location.search));
const findClassIndex = (name) => classes.findIndex((kind) => kind.name === name);

/** Empty values leave the URL. With `replace`, Back skips the present state. */
function setState(changes, replace = false) {
  const query = new URLSearchParams(Object.entries({ ...getState(), ...changes }).filter(([, value]) => value));
  if (`${query}` === location.search.slice(1)) return;
  history[replace ? "replaceState" : "pushState"]({ changed: Object.keys(changes).join() }, "", `?${query}`);
}

function navigate(changes, replace) {
  setState(changes, replace);
  return render();
}

/** Resolves to null if the reply is shown already, a later request superseded it, or the run was replaced. */
async function fetchIfChanged(name, values) {
  values = { ...values, version: run.version };
  const query = JSON.stringify(values);
  if (queries[name] === query) return null;
  queries[name] = query;
  const reply = await get(name, values).catch((error) => {
    delete queries[name];
    throw error;
  });
  if (reply === null) await refreshRun();
  return queries[name] === query ? reply : null;
}

const swatch = ({ colour }) => element("i", { className: "swatch", style: { background: colour } });
const percent = (share) => `${Math.round(100 * share)}%`;
const phrase = (...parts) => parts.filter(Boolean).join(" · ");
const remark = (segment) => segment.label in classes && segment.status !== "ok" && segment.status;
const labelOf = (segment) => classes[segment.label]?.name ?? segment.status;

function textOn(colour) {
  const [red, green, blue] = Uint8Array.from(colour.match(/\w\w/g), (pair) => parseInt(pair, 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 115 ? "#000" : "#fff";
}

function markCurrent() {
  for (const button of document.querySelectorAll("#recordings button")) button.ariaCurrent = button.value === `${timeline?.id}`;
  for (const button of document.querySelectorAll("#moments button, .lane button")) {
    button.ariaCurrent = button.value === `${current?.key}`;
  }
  // The timeline is one stop for the Tab key. The arrow keys move within it.
  for (const button of document.querySelectorAll(".lane [tabindex='0']")) button.tabIndex = -1;
  const stop = document.querySelector(".lane [aria-current=true]") ?? document.querySelector(".lane button");
  if (stop) stop.tabIndex = 0;
  return stop;
}

/** Show `segment`, of the recording `name`, as the selected one. With no segment, clear the selection. */
function selectSegment(segment, name) {
  if (segment?.key !== current?.key || !segment) player.stop();
  current = segment ? { ...segment, name } : null;
  markCurrent();
  byId("play").disabled = byId("around").disabled = !segment;
  say("unplayable", "");
  if (!segment) {
    say("playing", NO_SELECTION);
    say("where", "");
    return;
  }
  const kind = classes[segment.label];
  const facts = phrase(segment.confidence !== null && `confidence ${percent(segment.confidence)}`, remark(segment));
  const detail = element("span", { className: "quiet" }, ` ${facts}`);
  byId("playing").replaceChildren(kind ? swatch(kind) : "", element("b", {}, labelOf(segment)), detail);
  say("where", phrase(name, clock(segment.start), segment.speaker, segment.channel && `channel ${segment.channel}`));
}

async function playCurrent(around = false) {
  if (!current) return;
  say("unplayable", "");
  // With the version in its key, neither the player's cache nor the server gives another run's audio.
  const segment = { ...current, key: `${current.key}.${run.version}` };
  await player.play(segment, around).catch((error) => say("unplayable", error.message));
}

function playSegment(segment, { name, path }, replace) {
  selectSegment(segment, name);
  playCurrent();
  return navigate({ recording: path, part: "", segment: segment.clip_id }, replace);
}

const openPart = (part, replace) => navigate({ recording: timeline.path, part: `${part + 1}`, segment: "" }, replace);

async function step(direction) {
  if (!timeline) return;
  const index = timeline.segments.findIndex((segment) => segment.key === current?.key);
  let segment = timeline.segments[index < 0 ? 0 : index + direction];
  const part = timeline.part + direction;
  // A series of arrow keys is one entry of the history.
  const replace = index >= 0;
  if (!segment && part >= 0 && part < timeline.parts) {
    await openPart(part, replace);
    segment = timeline.segments.at(direction > 0 ? 0 : -1);
  }
  if (!segment) return;
  playSegment(segment, timeline, replace);
  markCurrent()?.focus();
}

function createRecordingButton({ id, path, name, seconds, percents, duration, status }) {
  const total = seconds.reduce((sum, part) => sum + part, 0);
  const parts = [...classes, { name: "no label" }]
    .map((kind, index) => ({ ...kind, share: seconds[index] / total, text: percents[index] }))
    .filter(({ share }) => share);
  const bars = parts.map(({ colour, share }) =>
    element("i", colour ? { style: { background: colour, flex: share } } : { className: "unlabelled", style: { flex: share } }),
  );
  return element(
    "button",
    {
      value: id,
      title: parts.map(({ name, text }) => `${name} ${text}`).join(", "),
      onclick: () => navigate({ recording: path, part: "", segment: "" }),
    },
    element("span", { className: "row spread" }, element("span", {}, name), element("span", { className: "quiet" }, duration ?? status)),
    element("span", { className: "stack" }, ...bars),
  );
}

function getListArguments() {
  const { search = "", sort } = getState();
  const most = findClassIndex(sort);
  return { search, most: most < 0 ? "" : most };
}

function appendRecordings({ recordings, count }) {
  byId("recordings").append(...recordings.map(createRecordingButton));
  const listed = byId("recordings").children.length;
  byId("more").hidden = listed >= count;
  say("found", listed < count || !listed ? `${listed} of ${amount(count, "recording")}` : "");
  markCurrent();
}

async function renderRecordings() {
  const values = getListArguments();
  if (byId("search").value !== values.search) byId("search").value = values.search;
  byId("order").value = values.most;
  const reply = await fetchIfChanged("recordings", values);
  if (!reply) return;
  byId("recordings").replaceChildren();
  appendRecordings(reply);
}

async function showMoreRecordings() {
  const [query, first] = [queries.recordings, byId("recordings").children.length];
  const reply = await get("recordings", { ...getListArguments(), first, version: run.version });
  if (reply && query === queries.recordings && first === byId("recordings").children.length) appendRecordings(reply);
}

async function renderMoments() {
  const index = Math.max(findClassIndex(getState().moments), 0);
  const moments = await fetchIfChanged("strongest", { class: index });
  if (!moments) return;
  [...byId("kinds").children].forEach((button, buttonIndex) => (button.ariaPressed = buttonIndex === index));
  const buttons = moments.map((moment) =>
    element(
      "button",
      {
        value: moment.key,
        title: moment.name,
        style: { "--colour": classes[index].colour },
        onclick: () => playSegment(moment, moment),
      },
      element("span", {}, moment.name.split("/").at(-1)),
      element("span", { className: "quiet" }, phrase(clock(moment.start), remark(moment) || percent(moment.confidence))),
    ),
  );
  byId("moments").replaceChildren(...buttons);
  if (!buttons.length) byId("moments").append(element("p", { className: "quiet" }, "No segment has this label."));
  markCurrent();
}

async function renderTimeline() {
  const { recording, part = 1, segment: clipId = "" } = getState();
  // A segment that the inputs list twice has one clip id and two keys.
  const findSegment = () =>
    timeline?.segments.find((segment) => segment.clip_id === clipId && (current?.clip_id !== clipId || segment.key === current.key));
  if (findSegment()) {
    // It is drawn already. This drops the reply to any request for another timeline.
    delete queries.timeline;
  } else {
    const reply = await fetchIfChanged("timeline", { ...(recording && { path: recording }), part: part - 1, clip_id: clipId });
    if (!reply) return;
    timeline = reply;
    drawTimeline();
  }
  say("absent", recording && recording !== timeline.path ? `This run has no recording ${recording}.` : "");
  const segment = findSegment();
  if (segment && segment.key === current?.key) return;
  selectSegment(segment, timeline.name);
  if (segment) markCurrent()?.scrollIntoView({ block: "nearest" });
}

const render = () => run && Promise.all([renderTimeline(), renderRecordings(), renderMoments()]);

/** Ask which version of the run the server has. If it is another, discard all that came from the earlier one. */
async function refreshRun() {
  const latestRun = await get("run");
  say("trouble", latestRun.warning);
  if (latestRun.version === run?.version) return;
  [run, classes, timeline, queries] = [latestRun, latestRun.classes, null, {}];
  selectSegment(null);
  for (const id of ["recordings", "moments", "timeline"]) byId(id).replaceChildren();
  document.title = `Browse · ${run.title}`;
  say("title", run.title);
  const speech = `${run.duration} of speech${run.unlabelled_duration ? `, ${run.unlabelled_duration} with no label` : ""}`;
  say("size", phrase(amount(run.recordings, "recording"), amount(run.segments, "segment"), run.segments ? speech : "no speech"));
  const options = classes.map(({ name }, index) => new Option(`Most ${name} first`, index));
  byId("order").replaceChildren(byId("order").options[0], ...options);
  byId("kinds").replaceChildren(
    ...classes.map((kind) => element("button", { onclick: () => navigate({ moments: kind.name }) }, swatch(kind), kind.name)),
  );
  await render();
}

async function pollRun() {
  try {
    if (!document.hidden || !run) await refreshRun();
    // This repeats what failed while the server was stopped.
    if (hasFailedRequest) await render();
    hasFailedRequest = false;
  } catch (error) {
    showError(error);
  }
  setTimeout(pollRun, POLL_INTERVAL_MS);
}

function showError(error) {
  hasFailedRequest = true;
  say("trouble", error.message);
}

/** The part of a segment that lies in one line. */
function block(segment, from, to, lineSeconds, linePixels) {
  const kind = classes[segment.label];
  const description = `${labelOf(segment)} at ${clock(segment.start)}`;
  const style = { left: `${(100 * from) / lineSeconds}%`, width: `${(100 * (to - from)) / lineSeconds}%` };
  if (kind) Object.assign(style, { "--colour": kind.colour, "--text": textOn(kind.colour) });
  const letters = Math.floor((((to - from) / lineSeconds) * linePixels - 5) / PIXELS_PER_LETTER);
  const text = kind?.name.length <= letters ? kind.name : (kind?.name.slice(0, letters >= 3 ? 3 : 0) ?? "");
  return element(
    "button",
    {
      value: segment.key,
      className: kind ? (segment.status === "guess" ? "guess" : "") : "unlabelled",
      title: description,
      ariaLabel: description,
      tabIndex: -1,
      style,
      onclick: () => playSegment(segment, timeline),
    },
    text,
  );
}

function drawTimeline() {
  const timed = timeline.segments.filter((segment) => segment.end > segment.start);
  const linePixels = byId("timeline").clientWidth - 60;
  const fitting = LINE_SECONDS.findLast((seconds) => linePixels / seconds >= LEAST_PIXELS_PER_SECOND) ?? LINE_SECONDS[0];
  const lineSeconds = Math.min(fitting, Math.max(...timed.map((segment) => segment.end)));
  // Each line's lanes. Segments that overlap, as two channels' do, get lanes of their own.
  const lines = new Map();
  for (const segment of timed) {
    const end = Math.min(segment.end, segment.start + LONGEST_SECONDS);
    for (let line = Math.floor(segment.start / lineSeconds); line * lineSeconds < end; line += 1) {
      const [from, to] = [Math.max(segment.start - line * lineSeconds, 0), Math.min(end - line * lineSeconds, lineSeconds)];
      if (!lines.has(line)) lines.set(line, []);
      const lanes = lines.get(line);
      const overlap = Math.min(0.5, (to - from) / 2);
      let lane = lanes.find(({ channel, reached }) => channel === segment.channel && reached <= from + overlap);
      if (!lane) lanes.push((lane = { channel: segment.channel, blocks: [] }));
      lane.blocks.push(block(segment, from, to, lineSeconds, linePixels));
      lane.reached = to;
    }
  }
  const cells = [...lines].flatMap(([line, lanes]) =>
    lanes
      .toSorted((one, other) => one.channel - other.channel)
      .flatMap(({ channel, blocks }, index) => [
        element("span", { className: "quiet" }, phrase(!index && clock(line * lineSeconds), channel && `ch ${channel}`)),
        element("div", { className: "lane" }, ...blocks),
      ]),
  );
  byId("timeline").replaceChildren(...cells);
  say("recording", timeline.parts > 1 ? `${timeline.name}, part ${timeline.part + 1} of ${timeline.parts}` : timeline.name);
  const key = [
    document.querySelector(".lane .guess") && "A thin block's label is no better than a guess.",
    document.querySelector(".lane .unlabelled") && "A hatched block has no label.",
    !timed.length && `Nothing to play: ${timeline.segments[0].status}.`,
  ];
  say("key", key.filter(Boolean).join(" "));
  byId("parts").hidden = timeline.parts === 1;
  byId("earlier").disabled = timeline.part === 0;
  byId("later").disabled = timeline.part === timeline.parts - 1;
  markCurrent();
}

addEventListener("unhandledrejection", (event) => showError(event.reason));
addEventListener("popstate", render);
addEventListener("resize", () => timeline && drawTimeline());
// Typing a search is one entry of the history.
byId("search").oninput = () => navigate({ search: byId("search").value }, history.state?.changed === "search");
byId("order").onchange = () => navigate({ sort: classes[byId("order").value]?.name });
byId("more").onclick = showMoreRecordings;
byId("earlier").onclick = () => openPart(timeline.part - 1);
byId("later").onclick = () => openPart(timeline.part + 1);
byId("play").onclick = () => playCurrent();
byId("around").onclick = () => playCurrent(true);
const keys = new Map([
  [" ", () => playCurrent()],
  ["r", () => playCurrent()],
  ["c", () => playCurrent(true)],
  ["arrowleft", () => step(-1)],
  ["arrowright", () => step(1)],
]);
onKeys((key) => keys.get(key));
pollRun();
