// Every page works without this. It reloads a page whose facts have changed, and adds two conveniences.
"use strict";

const { pulse, stamp, reloads } = document.body.dataset;
const show = (id, shown) => { document.getElementById(id).hidden = !shown; };

async function listen() {
  let wait = 3000;
  try {
    if (!document.hidden) {
      const answer = await (await fetch(pulse)).json();
      show("closed", false);
      document.querySelectorAll("progress").forEach((bar) => { if (answer.share) bar.value = answer.share; });
      if (answer.stamp !== stamp) {
        if (reloads) return location.reload();
        show("changed", true);
      }
      if (answer.busy) wait = 400;
    }
  } catch {
    show("closed", true);
  }
  setTimeout(listen, document.hidden ? 500 : wait);
}
if (pulse) setTimeout(listen, reloads ? 300 : 3000);

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
