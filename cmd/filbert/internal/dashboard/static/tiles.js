import { el } from "./format.js";

const points = 60;

// tile gives a figure a number and a graph of its last minute, and returns
// the function that adds a sample. A sample of null is a failed one.
export function tile(figure, format) {
  const value = el("strong", "", "–"), canvas = el("canvas");
  const history = [];
  figure.append(value, canvas);
  return sample => {
    value.textContent = sample === null ? "–" : format(sample);
    history.push(sample ?? 0);
    if (history.length > points) history.shift();
    draw(canvas, history);
  };
}

function draw(canvas, history) {
  const width = canvas.width = canvas.clientWidth * devicePixelRatio;
  const height = canvas.height = canvas.clientHeight * devicePixelRatio;
  const top = Math.max(...history, 1) * 1.15;
  const pen = canvas.getContext("2d");
  history.forEach((sample, i) => pen.lineTo(width * i / Math.max(history.length - 1, 1), height * (1 - sample / top)));
  pen.strokeStyle = pen.fillStyle = getComputedStyle(canvas).color;
  pen.lineWidth = 1.5 * devicePixelRatio;
  pen.lineJoin = "round";
  pen.stroke();
  pen.lineTo(width, height);
  pen.lineTo(0, height);
  pen.globalAlpha = 0.12;
  pen.fill();
}
