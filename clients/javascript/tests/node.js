// Usage: node node.js FOLDER < cases.json
import { text } from "node:stream/consumers";
import { answersTo } from "./answers.js";

console.log(await answersTo(await text(process.stdin), process.argv[2]));
