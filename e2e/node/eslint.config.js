import js from "@eslint/js";
import globals from "globals";

// ESLint runs at the root of the repository, so that it reaches the dashboard too.
export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["bench/middleware/*.js", "e2e/node/*.js", "**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["e2e/testdata/*.js", "internal/**/*.js"], languageOptions: { globals: globals.browser } },
];
