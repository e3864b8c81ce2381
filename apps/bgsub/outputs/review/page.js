"use strict";
// Names from the data reach the page only as text nodes and attributes, never as markup.

const CARDS = 120; // added at a time, so that thousands of events open at once
const LULL = 6 * 3600; // seconds
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const video = $("player").querySelector("video");
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const day = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", year: "numeric" });

const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;
const most = (items, value) => items.reduce((top, item) => Math.max(top, value(item)), -Infinity);
const path = (file) =>
  file.camera && file.camera !== file.name ? `${file.camera}/${file.name}` : file.name;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function minutes(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

const timeOf = (event) =>
  event.file.time === null
    ? minutes(event.start)
    : `${event.file.is_estimate ? "≈ " : ""}${clock.format(event.time * 1000)}`;
const lengthOf = (event) =>
  event.length < 60 ? `${Math.max(0.1, event.length).toFixed(1)} s` : minutes(event.length);
const dayOf = (event) => (event.file.time === null ? "" : day.format(event.time * 1000));
const placeOf = (event) => `${path(event.file)} at ${minutes(event.start)}`;
const describe = (event) =>
  `${timeOf(event)} ${dayOf(event)} · ${lengthOf(event)} · ${placeOf(event)}`;

for (const event of data.events) {
  event.file = data.files[event.file];
  event.time = (event.file.time ?? 0) + event.start;
}
const byTime = data.events.sort((a, b) => a.time - b.time);
const cameras = [...new Set(data.files.map((file) => file.camera))];
const topImportance = most(byTime, (event) => event.importance) || 1;
const isOneDay = !byTime.length || dayOf(byTime[0]) === dayOf(byTime.at(-1));
const weight = (event) => Math.sqrt(event.importance / topImportance);

function showTotals() {
  document.title = $("title").textContent = count(byTime.length, "event");
  const seconds = data.files.reduce((sum, { span }) => sum + (span ? span[1] - span[0] : 0), 0);
  const footage = seconds < 3600 ? `${minutes(seconds)} min` : `${(seconds / 3600).toFixed(1)} h`;
  $("totals").textContent =
    `${count(cameras.length, "camera")} · ${count(data.files.length, "file")} · ${footage} of footage`;
  const total = data.left_out.reduce((sum, [, n]) => sum + n, 0);
  const reasons = data.left_out.map(([reason, n]) => `${n.toLocaleString()} ${reason}`).join(", ");
  $("left-out").textContent =
    (total ? `${count(total, "track")} left out, and listed in tracks.csv: ${reasons}. ` : "") +
    (data.files.some((file) => file.is_estimate) ? "≈ marks a time estimated from its file." : "");
}

function showFiles(id, files, title, line) {
  $(id).hidden = !files.length;
  $(id).querySelector("summary").textContent = `${count(files.length, "file")} ${title}`;
  for (const file of files) $(id).querySelector("ul").append(element("li", {}, line(file)));
}

// From Unix time to a place between 0 and 1000, and back. Long lulls with no footage are squeezed.
function timeAxis(files) {
  const spans = files.map(({ time, span }) => [time + span[0], time + span[1] + 0.1]);
  const times = []; // the start and end of each stretch between lulls
  for (const [from, to] of spans.sort((a, b) => a[0] - b[0])) {
    if (!times.length || from - times.at(-1) > LULL) times.push(from, to);
    else times.push(Math.max(times.pop(), to));
  }
  const kept = times.reduce((sum, time, index) => sum + (index % 2 ? time : -time), 0);
  const places = [0];
  for (let index = 1; index < times.length; index++) {
    const lull = kept / Math.max(25, 2 * times.length);
    places.push(places.at(-1) + (index % 2 ? times[index] - times[index - 1] : lull));
  }
  const xs = places.map((place) => (1000 * place) / places.at(-1));
  const convert = (from, to) => (value) => {
    const at = Math.max(0, from.findLastIndex((knot, i) => knot <= value && i < from.length - 1));
    return to[at] + ((to[at + 1] - to[at]) * (value - from[at])) / (from[at + 1] - from[at]);
  };
  return { x: convert(times, xs), timeAt: convert(xs, times) };
}

// All cameras share one axis. Grey is footage, and a mark's height is its event's importance.
function showTimelines() {
  const filmed = data.files.filter((file) => file.span);
  $("timelines").hidden = !filmed.length;
  if (!filmed.length) return;
  const { x, timeAt } = timeAxis(filmed);
  const bar = (from, to, height) => `M${x(from)} 100v${-height}H${x(to)}V100z`;
  for (const camera of cameras) {
    const events = byTime.filter((event) => event.file.camera === camera && event.file.span);
    const spans = filmed
      .filter((file) => file.camera === camera)
      .map((file) => bar(file.time + file.span[0], file.time + file.span[1], 100));
    const marks = events.map((e) => bar(e.time, e.time + e.length, 20 + 65 * weight(e)));
    const cursor = shape("path", { class: "cursor" });
    const tip = shape("title", {});
    const line = shape(
      "svg",
      { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-label": `Events of ${camera}` },
      tip,
      shape("path", { class: "filmed", d: spans.join("") }),
      shape("path", { class: "marks", d: marks.join("") }),
      cursor,
    );
    const total = element("span", { className: "note" }, count(events.length, "event"));
    $("timelines").append(element("h2", {}, camera || "Camera", total), line);
    if (!events.length) continue;

    let chosen = 0;
    const choose = (index) => {
      chosen = Math.min(Math.max(index, 0), events.length - 1);
      const event = events[chosen];
      cursor.setAttribute("d", `M${x(event.time + event.length / 2)} -8v116`);
      tip.textContent = describe(event);
      line.setAttribute("aria-valuenow", chosen + 1);
      line.setAttribute("aria-valuetext", tip.textContent);
    };
    const point = ({ clientX }) => {
      const { left, width } = line.getBoundingClientRect();
      const time = timeAt((1000 * (clientX - left)) / width);
      const away = ({ time: start, length }) => Math.max(start - time, time - start - length);
      choose(events.reduce((best, e, i) => (away(e) < away(events[best]) ? i : best), 0));
    };
    const slider = { role: "slider", tabindex: 0, "aria-valuemin": 1, "aria-valuenow": 1 };
    for (const [name, value] of Object.entries({ ...slider, "aria-valuemax": events.length })) {
      line.setAttribute(name, value);
    }
    line.addEventListener("focus", () => choose(chosen));
    line.addEventListener("pointermove", point);
    line.addEventListener("click", (click) => (point(click), play(events, chosen)));
    line.addEventListener("keydown", (press) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[press.key];
      if (step) choose(chosen + step);
      else if (press.key === "Enter" || press.key === " ") play(events, chosen);
      else return;
      press.preventDefault();
    });
  }
  const label = (place) => {
    const time = timeAt(place) * 1000;
    const isNewDay = !place || day.format(time) !== day.format(timeAt(0) * 1000);
    return element("span", {}, (isNewDay ? `${day.format(time)} ` : "") + clock.format(time));
  };
  $("timelines").append(element("div", { className: "axis note" }, ...[0, 500, 1000].map(label)));
}

let listed = [];

function card(event, index) {
  const picture = element("img", { loading: "lazy", alt: "" });
  if (event.picture) picture.src = event.picture;
  const bar = element("i", { title: `Importance ${event.importance.toFixed(1)}` });
  bar.style.width = `${Math.max(2, 100 * weight(event))}%`;
  const button = element(
    "button",
    { title: describe(event), onclick: () => play(listed, index) },
    picture,
    bar,
    element("b", {}, timeOf(event)),
    isOneDay ? "" : element("span", {}, dayOf(event)),
    element("span", {}, lengthOf(event) + (event.tracks ? ` · ${count(event.tracks, "track")}` : "")),
    element("span", { className: "note" }, placeOf(event)),
  );
  return element("li", {}, button);
}

function showCards(least) {
  const list = $("events");
  for (let index = list.childElementCount; index < Math.min(least, listed.length); index++) {
    list.append(card(listed[index], index));
  }
  $("more").hidden = list.childElementCount >= listed.length;
}

function showEvents() {
  const camera = cameras[$("camera").selectedIndex - 1];
  listed = byTime.filter((event) => camera === undefined || event.file.camera === camera);
  if ($("order").value === "newest") listed.reverse();
  if ($("order").value === "importance") listed.sort((a, b) => b.importance - a.importance);
  $("events").replaceChildren();
  showCards(CARDS);
}

function focusCard(index) {
  showCards(index + 1);
  $("events").children[index]?.firstChild.focus();
}

function moveAmongCards(press) {
  const cards = [...$("events").children];
  const across = getComputedStyle($("events")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[press.key];
  if (!step || press.altKey) return;
  focusCard(cards.indexOf(press.target.parentNode) + step);
  press.preventDefault();
}

let playing = { events: [], index: 0, part: 0 };

function play(events, index, part = 0) {
  const event = events[index];
  if (!event) return;
  playing = { events, index, part };
  const parts = event.videos.length > 1 ? ` · part ${part + 1} of ${event.videos.length}` : "";
  $("caption").textContent = `${index + 1} of ${events.length} · ${describe(event)}${parts}`;
  $("problem").hidden = true;
  video.poster = event.picture ?? "";
  video.src = $("file").href = event.videos[part] ?? "";
  if (!$("player").open) $("player").showModal();
  video.play().catch(() => {}); // the error event reports a bad clip, and the controls remain
}

const skip = (step) => play(playing.events, playing.index + step);
const showMore = () => showCards($("events").childElementCount + CARDS);

video.onerror = () => ($("problem").hidden = false);
video.onended = () => {
  const { events, index, part } = playing;
  if (part + 1 < events[index].videos.length) play(events, index, part + 1);
};
$("previous").onclick = () => skip(-1);
$("next").onclick = () => skip(1);
$("close").onclick = () => $("player").close();
$("player").onclick = (click) => click.target === $("player") && $("player").close();
$("player").onkeydown = (press) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[press.key];
  if (step && press.target !== video) skip(step); // on the video, they seek
};
$("player").onclose = () => {
  video.pause();
  if (playing.events === listed) focusCard(playing.index);
};
$("events").onkeydown = moveAmongCards;
$("order").onchange = $("camera").onchange = showEvents;
$("more").onclick = showMore;
new IntersectionObserver(([more]) => more.isIntersecting && showMore(), {
  rootMargin: "800px",
}).observe($("more"));

for (const camera of cameras) $("camera").append(new Option(camera));
$("camera").parentNode.hidden = cameras.length < 2;
$("controls").hidden = !byTime.length;
showTotals();
showTimelines();
const failed = data.files.filter((file) => file.error !== null);
const empty = data.files.filter((file) => file.is_empty && file.error === null);
const fault = (file) => `${path(file)}: ${file.error.split(`${file.name}: `).at(-1)}`;
showFiles("failed", failed, "failed", fault);
showFiles("empty", empty, "with no event", path);
showEvents();
