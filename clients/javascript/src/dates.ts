/** Dates and durations as the file takes them: in milliseconds, since 1970 on the clock of the column's zone. */
import { BadValue, InputError } from "./errors.js";
import type { Contract } from "./metadata.js";

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const ISO =
  /^(\d{4})-(\d\d)-(\d\d)(?:[T ]([01]\d|2[0-3])(?::([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?)?(Z|[+-][\d:]{2,8})?)?$/;
const OFFSET = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?::([0-5]\d))?)?$/;
const NOT_A_DATE = "but takes dates. Write them as 2024-12-31T23:59:00.";
const NOT_A_DURATION = "but takes durations. Give them in milliseconds.";

export function timeConverter(contract: Contract): (value: unknown) => number {
  const offsetAt = contract.zone === undefined ? undefined : offsetsOf(contract.zone);
  return (value) => {
    if (value === null || value === "" || value === "NaT") return Number.NaN;
    if (typeof value === "number" || typeof value === "bigint") return Number(value);
    if (contract.kind === "duration") throw new BadValue(NOT_A_DURATION);
    if (value instanceof Date && !Number.isNaN(value.getTime())) {
      if (offsetAt) return value.getTime() + offsetAt(value.getTime());
      throw new BadValue("which is an instant, but the model's dates have no zone. Give text, as 2024-12-31T23:59.");
    }
    if (typeof value !== "string") throw new BadValue(NOT_A_DATE);
    const { local, fraction, offset } = parseDate(value);
    requireZoneAsInTraining(contract, offset !== undefined);
    const shift = offset === undefined || !offsetAt ? 0 : offsetAt(local - offset) - offset;
    if (shift && contract.reads_clock) {
      throw new BadValue(`in another time zone than ${contract.zone}, whose local times the model reads. Convert it.`);
    }
    return withFraction(local + shift, fraction);
  };
}

/** `Date.parse` would read text without an offset on this machine's clock, and take 30 February for a day in March. */
function parseDate(text: string): { local: number; fraction: number; offset: number | undefined } {
  const [, year, month, day, hour = 0, minute = 0, second = 0, digits = "", zone] = ISO.exec(text) ?? [];
  const date = new Date(0);
  date.setUTCFullYear(+year, +month - 1, +day);
  const offset = zone === undefined ? undefined : parseOffset(zone);
  if (!+year || date.getUTCMonth() !== +month - 1 || Number.isNaN(offset)) throw new BadValue(NOT_A_DATE);
  const local = date.getTime() + +hour * HOUR + +minute * MINUTE + +second * SECOND;
  return { local, fraction: +digits.slice(0, 6).padEnd(6, "0") / 1000, offset };
}

/** NaN for other text. */
function parseOffset(text: string): number {
  if (text === "Z" || text === "") return 0;
  const [, sign, hours, minutes = 0, seconds = 0] = OFFSET.exec(text) ?? [];
  return (sign === "-" ? -1 : 1) * (+hours * HOUR + +minutes * MINUTE + +seconds * SECOND);
}

/** Rounding must not carry the last microsecond of the year 9999 into the next. */
function withFraction(whole: number, fraction: number): number {
  const next = whole + Math.floor(fraction) + 1;
  return whole + fraction < next ? whole + fraction : next - (Math.abs(next) * Number.EPSILON) / 2;
}

function requireZoneAsInTraining(contract: Contract, hasZone: boolean): void {
  if (!contract.reads_instant || contract.assumes_utc || hasZone === (contract.zone !== undefined)) return;
  throw new BadValue(
    hasZone
      ? "with a time zone, but the model converts, subtracts or compares dates that have none. Remove the zone."
      : `without a time zone, but the model takes instants, as it did in ${contract.zone}. Add the offset.`,
  );
}

/** From an instant to the zone's offset then. */
function offsetsOf(zone: string): (instant: number) => number {
  const fixed = zone === "UTC" ? 0 : parseOffset(zone);
  if (!Number.isNaN(fixed)) return () => fixed;
  try {
    const format = new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
    return (instant) => parseOffset(format.format(instant).split("GMT")[1]);
  } catch (cause) {
    throw new InputError(`This JavaScript runtime does not know the file's time zone '${zone}'.`, { cause });
  }
}
