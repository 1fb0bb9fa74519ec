"use strict";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
// The magnitude at which a bar fills its half of the track.
const FULL_BAR = { raw: 6, normalised: 1 };

for (const scene of document.querySelectorAll(".scene")) {
  const lattice = JSON.parse(scene.querySelector("script").textContent);
  const { steps, stepsPerUnit } = lattice;
  const [plane, point, readout, normalise] = [".plane", ".point", "output", "input"].map((part) =>
    scene.querySelector(part),
  );
  let position = [15, 5];

  const moveTo = (wanted) => {
    position = wanted.map((step) => Math.max(-steps, Math.min(steps, Math.round(step))));
    const [x, y] = position.map((step) => step / stepsPerUnit);
    point.setAttribute("cx", x);
    point.setAttribute("cy", y);
    readout.textContent = `x = ${x.toFixed(1)}, y = ${y.toFixed(1)}`;
    const form = normalise.checked ? "normalised" : "raw";
    const vector = lattice[form][(position[1] + steps) * (2 * steps + 1) + position[0] + steps];
    for (const row of scene.querySelectorAll("[data-term]")) {
      const value = vector[row.dataset.term];
      const length = 50 * Math.min(1, Math.abs(value) / FULL_BAR[form]);
      const bar = row.querySelector(".track span");
      bar.style.width = `${length}%`;
      bar.style.marginLeft = `${value < 0 ? 50 - length : 50}%`;
      row.querySelector(".value").textContent = value.toFixed(3);
    }
  };

  const follow = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(plane.getScreenCTM().inverse());
    moveTo([x * stepsPerUnit, -y * stepsPerUnit]);
  };

  plane.addEventListener("pointerdown", (event) => {
    plane.setPointerCapture(event.pointerId);
    follow(event);
  });
  plane.addEventListener("pointermove", (event) => {
    if (plane.hasPointerCapture(event.pointerId)) follow(event);
  });
  plane.addEventListener("keydown", (event) => {
    const arrow = ARROWS[event.key];
    if (!arrow) return;
    event.preventDefault();
    moveTo(position.map((step, axis) => step + arrow[axis] * (event.shiftKey ? 5 : 1)));
  });
  normalise.addEventListener("change", () => moveTo(position));
  moveTo(position);
}
