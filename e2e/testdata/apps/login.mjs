import express from "express";
import { weir } from "weir-limit/express";

express()
  .use(weir({ timeout: 20_000 }), express.json())
  .get("/orders", (req, res) => res.json(req.weir.plan))
  .post("/login", (req, res) => res.sendStatus(req.body.password === "right" ? 200 : 401))
  .listen(process.env.PORT, "127.0.0.1");
