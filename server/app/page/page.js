// Clients choose the names, so text reaches the page only as text nodes and attributes.
"use strict";

const MOST_RANKS = 4096;
const KINDS = { running: "running", waiting: "waiting for batches", slow: "slow", dead: "dead", missing: "not connected",
                ended: "ended" };

/** @param {string} tag @param {string} style @param {...(Node|string)} children */
function element(tag, style, ...children) {
  const made = document.createElement(tag);
  if (style) made.className = style;
  made.append(...children);
  return made;
}

/** @param {number|string|undefined} number */
const count = (number) => Math.round(Number(number ?? 0)).toLocaleString("en");

/** @param {string} state */
const word = (state) => state.replace("STATE_", "").toLowerCase();

/** @param {number|string|undefined} bytes */
function size(bytes) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, Number(bytes ?? 0))) / 10));
  return `${(Number(bytes ?? 0) / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {object} job @param {number} rank @param {object[]} streams */
function kindOf(job, rank, streams) {
  const running = streams.filter((stream) => stream.state === "STATE_RUNNING");
  if (!streams.length) return "missing";
  if (job.deadRanks?.ranks?.includes(rank)) return "dead";
  if (job.slowRanks?.ranks?.includes(rank)) return "slow";
  if (running.length) return running.some((stream) => stream.waitingOn !== "WAITING_ON_TRAINER") ? "waiting" : "running";
  const hasFailed = (stream) => stream.state === "STATE_FAILED" || (job.state === "STATE_RUNNING" && stream.state !== "STATE_FINISHED");
  return streams.some(hasFailed) ? "dead" : "ended";
}

/** @param {object} job */
function grid(job) {
  const byRank = Array.from({ length: Math.min(job.worldSize, MOST_RANKS) }, () => []);
  for (const stream of job.streams ?? []) byRank[stream.rank]?.push(stream);
  const cells = byRank.map((streams, rank) => {
    const kind = kindOf(job, rank, streams);
    const cell = element("span", `rank ${kind}`);
    const place = streams.length ? ` on ${streams[0].host ?? streams[0].peer}, step ${count(streams[0].step)}` : "";
    cell.title = `rank ${rank}${place}: ${KINDS[kind]}`;
    return cell;
  });
  return element("div", "ranks", ...cells, job.worldSize > MOST_RANKS ? `and ${count(job.worldSize - MOST_RANKS)} more` : "");
}

/** @param {number[]} rates @param {number} interval */
function chart(rates, interval) {
  const [picture, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const peak = Math.max(0, ...rates);
  picture.setAttribute("viewBox", `0 -5 ${Math.max(1, rates.length - 1)} 107`);
  picture.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("points", rates.map((rate, i) => `${i},${100 - (100 * rate) / (peak || 1)}`).join(" "));
  picture.append(line);
  return element("div", "", picture, element("p", "faint", `peak ${count(peak)} samples/s in ${rates.length * interval} s`));
}

/** @param {object} job @param {number[]} rates @param {number} interval */
function card(job, rates, interval) {
  const about = [`dataset ${job.dataset}`, job.token && `token ${job.token}`, job.run && `run ${job.run}`,
                 `started ${job.startTime}`];
  const progress = [word(job.state), `${count(job.worldSize)} rank${job.worldSize > 1 ? "s" : ""}`,
                    `epoch ${job.epoch}, step ${count(job.step)} of ${Number(job.totalSteps) ? count(job.totalSteps) : "?"}`,
                    `${count(job.samplesPerSecond)} samples/s`, `${size(job.reservedBytes)} reserved`];
  const isTroubled = job.state === "STATE_FAILED" || job.deadRanks?.count;
  const text = element("div", "", element("h3", "", job.name ?? "unnamed job"),
                       element("p", isTroubled ? "trouble" : "", job.verdict), element("p", "", progress.join(" · ")),
                       element("p", "faint", about.filter(Boolean).join(" · ")),
                       ...(job.warnings ?? []).map((warning) => element("p", "faint", `warning: ${warning}`)));
  return element("article", "", text, chart(rates, interval), grid(job));
}

/** @param {object} dataset */
function row(dataset) {
  const notes = [dataset.error, dataset.reloadError, ...(dataset.warnings ?? [])].filter(Boolean).join(" ");
  const figures = dataset.schema ? [count(dataset.schema.samples), count(dataset.files), size(dataset.decodedBytes)] : ["", "", ""];
  const cells = [dataset.name, word(dataset.state), ...figures, notes].map((text) => element("td", "", text));
  return element("tr", dataset.state === "STATE_FAILED" ? "trouble" : "", ...cells);
}

async function refresh() {
  const daemon = document.getElementById("daemon");
  try {
    // Without any password that the address has, which fetch would refuse.
    const answer = await fetch(location.origin + location.pathname + "page.json");
    if (!answer.ok) throw new Error(await answer.text());
    const { status, catalog, rates, interval } = await answer.json();
    const jobs = (status.jobs ?? []).map((job, i) => ({ job, isOver: job.state !== "STATE_RUNNING", rates: rates[i] }));
    const cards = jobs.sort((a, b) => a.isOver - b.isOver).map((each) => card(each.job, each.rates, interval));
    document.getElementById("jobs").replaceChildren(...(cards.length ? cards : [element("p", "", "No streams.")]));
    document.getElementById("datasets").replaceChildren(...(catalog.datasets ?? []).map(row));
    daemon.className = "faint";
    daemon.textContent = `Memory: ${size(status.memoryBytes)}, with ${size(status.reservedBytes)} reserved and ` +
                         `${size(status.cachedBytes)} cached. As of ${new Date().toLocaleTimeString()}.`;
  } catch (error) {
    daemon.className = "trouble";
    daemon.textContent = `The daemon does not answer, so this is out of date: ${error.message}`;
  }
  setTimeout(refresh, 2000);
}

for (const [kind, text] of Object.entries(KINDS)) document.getElementById("legend").append(element("span", `rank ${kind}`), text);
refresh();
