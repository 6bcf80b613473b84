// An Express app behind Weir. Run `npm ci && npm run build` in clients/node, and then `npm install` here.

import express from "express";
import { weir } from "weir-limit/express";

const app = express();
app.use(weir()); // asks WEIR_URL, or else http://127.0.0.1:8080

app.get("/", (req, res) => {
  res.json(`Hello, ${req.weir.tenant ?? "stranger"}. You are on the ${req.weir.plan} plan.`);
});

app.get("/search", (req, res) => {
  const found = ["dam", "lock", "sluice", "weir"].filter((word) => word.includes(req.query.q ?? ""));
  req.weir.setCost({ api: 1 + found.length }); // in place of the 5 that the policy charged
  res.json(found);
});

app.listen(process.env.PORT ?? 3000, "127.0.0.1");
