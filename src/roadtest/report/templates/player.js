// Plays the scenes in the element before this script, inside the element before that one.
((source) => {
  const scenes = JSON.parse(source.textContent);
  const [list, canvas, button, slider, clock, events, key] =
    ["select", "canvas", "button", "input", "output", ".events", ".key"]
      .map((name) => source.previousElementSibling.querySelector(name));
  const pen = canvas.getContext("2d");
  const surfaces = { road: "#dfe3e9", street: "#dfe3e9", drivable: "#dfe3e9", intersection: "#d0d5de", car_park: "#e8e4da" };
  const kinds = { vehicle: "#8792a3", pedestrian: "#9467bd", bicycle: "#17a2a8" };
  const colours = { ego: "#1f6fd0", blamed: "#d62728", other: "#d9a000", route: "#cfe6d2", red: "#d6272840" };
  const lines = {
    route: { colour: "#5c9c66", dash: [2, 4], name: "route's centre line" },
    human: { colour: "#1c2430", dash: [6, 4], name: "human" },
    planned: { colour: "#ff7f0e", dash: [], name: "plan" },
  };
  let scene, view, timer;

  const trace = (points) => {
    for (let at = 0; at < points.length; at += 2) pen[at ? "lineTo" : "moveTo"](points[at], points[at + 1]);
  };

  function paint(chains, { fill, stroke, width = 1, dash = [] }) {
    pen.beginPath();
    chains.forEach(trace);
    if (fill) { pen.fillStyle = fill; pen.fill("evenodd"); }
    if (!stroke) return;
    pen.strokeStyle = stroke;
    pen.lineWidth = width / view.scale;
    pen.setLineDash(dash.map((length) => length / view.scale));
    pen.stroke();
  }

  function box(pose, [length, width], style) {
    if (!pose) return;
    const [x, y] = [length / 2, width / 2];
    pen.save();
    pen.translate(pose[0], pose[1]);
    pen.rotate(pose[2]);
    paint([[x, y, -x, y, -x, -y, x, -y, x, y]], style);
    paint([[x / 2, 0, x, 0]], { stroke: "#fff" });
    pen.restore();
  }

  function draw() {
    const step = slider.valueAsNumber;
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    [canvas.width, canvas.height] = [width * ratio, height * ratio];
    view.scale = view.zoom * Math.min(width / view.width, height / view.height);
    pen.scale(ratio, ratio);
    pen.translate(width / 2, height / 2);
    pen.scale(view.scale, -view.scale);
    pen.translate(-view.x, -view.y);

    const lanes = scene.areas.filter((area) => !surfaces[area.layer]);
    scene.areas.forEach((area) => paint(area.rings, { fill: surfaces[area.layer] }));
    lanes.forEach((area) => paint(area.rings, { fill: area.onRoute && colours.route }));
    lanes.forEach((area) => paint(area.rings, { stroke: area.layer === "lane" ? "#fff" : "#ffffff70" }));
    scene.signals.forEach((signal) => paint(signal.rings, { fill: signal.red[step] && colours.red }));
    const plan = scene.plans[Math.floor(step / scene.planStride)];
    for (const [name, points] of Object.entries({ ...scene.lines, ...(plan && { planned: plan }) })) {
      paint([points], { stroke: lines[name].colour, dash: lines[name].dash, width: name === "planned" ? 3.5 : 1.6 });
    }
    paint([scene.ego.poses.flatMap((pose) => pose.slice(0, 2))], { stroke: colours.ego, width: 1.6 });
    const blamed = new Set(scene.events.map((event) => event.track));
    for (const object of scene.objects) {
      const fill = blamed.has(object.track) ? colours.blamed : kinds[object.kind] || colours.other;
      const ring = blamed.has(object.track) ? 4 : 1; // Or a cone would be a speck.
      box(object.poses[step], object.size, { fill, stroke: fill, width: ring });
    }
    box(scene.ego.poses[step], scene.ego.size, { fill: `${colours.ego}c0`, stroke: colours.ego });
    clock.value = `${(step * scene.stepS).toFixed(1)} s, step ${step}`;
    [...events.children].forEach((item, at) => item.classList.toggle("now", scene.events[at].step === step));
  }

  function pause() {
    timer = clearInterval(timer);
    button.textContent = "Play";
  }

  function show(step) {
    slider.value = step;
    draw();
  }

  function choose() {
    pause();
    scene = scenes[list.selectedIndex];
    const [xs, ys] = [0, 1].map((axis) => scene.ego.poses.map((pose) => pose[axis]));
    const [left, right, bottom, top] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    view = { x: (left + right) / 2, y: (bottom + top) / 2, width: right - left + 36, height: top - bottom + 24, zoom: 1 };
    slider.max = scene.ego.poses.length - 1;
    events.replaceChildren(...scene.events.map((event) => {
      const item = document.createElement("li");
      const jump = item.appendChild(document.createElement("button"));
      jump.textContent = `${(event.step * scene.stepS).toFixed(1)} s`;
      jump.addEventListener("click", () => { pause(); show(event.step); });
      item.append(event.text);
      item.classList.toggle("muted", event.muted);
      return item;
    }));
    show(scene.events.find((event) => !event.muted)?.step ?? 0);
  }

  button.addEventListener("click", () => {
    if (timer) return pause();
    if (slider.value === slider.max) show(0);
    button.textContent = "Pause";
    const next = () => (slider.value === slider.max ? pause() : show(slider.valueAsNumber + 1));
    timer = setInterval(next, 1000 * scene.stepS);
  });
  slider.addEventListener("input", () => { pause(); draw(); });
  list.addEventListener("change", choose);
  addEventListener("resize", draw);
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    view.zoom = Math.min(Math.max(view.zoom * (event.deltaY < 0 ? 1.2 : 1 / 1.2), 0.3), 20);
    draw();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons) {
      view.x -= event.movementX / view.scale;
      view.y += event.movementY / view.scale;
      return draw();
    }
    const x = view.x + (event.offsetX - canvas.clientWidth / 2) / view.scale;
    const y = view.y - (event.offsetY - canvas.clientHeight / 2) / view.scale;
    const under = scene.objects.find(({ poses, size }) => {
      const pose = poses[slider.valueAsNumber];
      return pose && Math.hypot(pose[0] - x, pose[1] - y) < Math.max(size[0] / 2, 0.6);
    });
    canvas.title = under ? `${under.kind} ${under.name}` : "";
  });

  const legend = [
    [colours.ego, "ego, as driven"], ...Object.values(lines).map((line) => [line.colour, line.name]),
    [colours.route, "route"], [colours.red, "red light"], [colours.blamed, "object met"],
    ...Object.entries(kinds).map(([name, colour]) => [colour, name]), [colours.other, "static"],
  ];
  for (const [colour, name] of legend) {
    const entry = key.appendChild(document.createElement("span"));
    entry.style.borderColor = colour;
    entry.textContent = name;
  }
  key.append("Drag to move; Ctrl and the wheel zoom.");
  list.append(...scenes.map((each) => new Option(`${each.title} · ${each.note}`)));
  list.selectedIndex = 0;
  choose();
})(document.currentScript.previousElementSibling);
