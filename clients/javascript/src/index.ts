/** What the entries for Node and for the browser both export. */
export { InputError, RejectedRowError } from "./errors.js";
export type { Label, Metadata } from "./metadata.js";
export type { LoadOptions, PredictOptions, Predictor, Row } from "./predictor.js";
export type { Classification, Explanation, Reason, Regression, Result, Value } from "./results.js";
export type { Column } from "./signature.js";
