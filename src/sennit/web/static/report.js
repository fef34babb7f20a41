const controls = document.querySelector("#filter");
controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", () => {
  const search = controls.search.value.toLowerCase();
  for (const row of document.querySelectorAll("#every tbody tr")) {
    const fits = row.cells[0].textContent.toLowerCase().includes(search);
    row.hidden = !fits || !["", row.dataset.state].includes(controls.state.value);
  }
});
