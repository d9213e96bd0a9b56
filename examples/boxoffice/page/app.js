const price = 40;
const stateNames = { f: "free", m: "your pick", y: "your ticket", h: "held", s: "sold" };
const $ = (id) => document.getElementById(id);
const seats = [];
let selection = []; // ahead of the server's view while clicks are on their way
let requests = Promise.resolve();
let open = 0;
let deadline = 0;

for (const row of "ABCDEFGHIJKLMNOPQ") {
  $("hall").append(Object.assign(document.createElement("b"), { textContent: row }));
  for (let number = 1; number <= 30; number++) {
    const seat = Object.assign(document.createElement("button"), { id: row + number, onclick: () => toggle(seat.id) });
    seats.push(seat);
    $("hall").append(seat);
  }
}

const named = (state) => seats.filter((seat) => seat.dataset.state === state).map((seat) => seat.id);

// Requests go one at a time, so that they reach the instances in the order clicked.
function post(path, query, success = "") {
  open++;
  requests = requests.then(async () => {
    const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method: "POST" }).catch(() => null);
    $("message").textContent = response?.ok ? success : (await response?.text()) || "No answer. It is safe to try again.";
    if (--open === 0 && !response?.ok) selection = named("m");
  });
}

function toggle(name) {
  selection = selection.includes(name) ? selection.filter((other) => other !== name) : [...selection, name];
  post("pick", { seats: selection });
}

function drawOrder() {
  const picked = named("m");
  const seconds = Math.max(0, Math.ceil((deadline - performance.now()) / 1000));
  const total = picked.length * price * ($("coupon").checked ? 0.8 : 1);
  $("picked").textContent = picked.length ? `Seats ${picked.join(", ")}` : "Pick up to six seats.";
  $("countdown").textContent = picked.length ? `Held for ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}` : "";
  $("pay").textContent = picked.length ? `Pay €${total}` : "Pay";
  $("pay").disabled = picked.length === 0;
  $("tickets").textContent = named("y").length ? `Your tickets: ${named("y").join(", ")}` : "";
}

function listen() {
  const events = new EventSource("events");
  events.onmessage = ({ data }) => {
    const view = JSON.parse(data);
    seats.forEach((seat, i) => {
      seat.dataset.state = view.seats[i];
      seat.title = `${seat.id}, ${stateNames[view.seats[i]]}`;
    });
    if (open === 0) selection = named("m");
    deadline = performance.now() + view.leftMs;
    $("tally").textContent = `${named("f").length} of ${seats.length} seats free`;
    $("coupons").textContent = `(${view.coupons} left)`;
    drawOrder();
  };
  events.onerror = () => {
    events.close();
    setTimeout(listen, 500);
  };
}

$("pay").onclick = () => post("pay", { seats: named("m"), coupon: $("coupon").checked });
$("waitlist").onclick = () => post("waitlist", {}, "You are on the waitlist.");
setInterval(drawOrder, 250);
listen();
