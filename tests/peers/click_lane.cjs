// Opens a report, clicks a lane, and prints what was seen. Usage: click_lane.cjs CHROMIUM URL LANE
const { chromium } = require("playwright-core");

const [executablePath, url, lane] = process.argv.slice(2);

(async () => {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const page = await browser.newPage();
  const seen = { errors: [], requests: [] };
  page.on("console", (message) => seen.errors.push(message.text()));
  page.on("pageerror", (error) => seen.errors.push(String(error)));
  page.on("request", (request) => seen.requests.push(request.url()));
  const threads = () => page.locator("aside:visible").allInnerTexts();

  await page.goto(url);
  seen.before = await threads();
  await page.locator(".lane", { hasText: lane }).click();
  seen.opened = await threads();
  await page.locator("aside:visible").getByText("Close").click();
  seen.closed = await threads();

  await browser.close();
  console.log(JSON.stringify(seen));
})();
