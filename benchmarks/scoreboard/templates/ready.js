for (const place of document.querySelectorAll("[data-command]")) place.replaceWith(commandToCopy(place.textContent));
document.body.classList.add("ready");
