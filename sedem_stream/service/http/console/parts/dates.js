// A model stores a date as five columns. A person knows it as one.

const PARTS = ["weekday", "day of month", "month", "year", "hour"];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/** Returns the row with each date as `{$date}`, under its own name and in its first part's place. */
export function withDates(row) {
  const partsOf = (name) => PARTS.map((part) => `${name} (${part})`);
  const dated = Object.keys(row)
    .map((column) => column.match(/^(.*) \(weekday\)$/s)?.[1])
    .filter((name) => name !== undefined && partsOf(name).every((part) => part in row));
  const owners = new Map(dated.flatMap((name) => partsOf(name).map((part) => [part, name])));
  const cells = Object.entries(row).map(([column, cell]) => {
    const name = owners.get(column) ?? column;
    return [name, dated.includes(name) ? date(partsOf(name).map((part) => row[part])) : cell];
  });
  return Object.fromEntries(cells);
}

function date([, day, month, year, hour]) {
  if (year == null || !MONTHS.includes(month)) return null;
  const padded = (number, length = 2) => String(number).padStart(length, "0");
  const minutes = Math.round(60 * hour);
  const time = minutes ? `T${padded(Math.floor(minutes / 60))}:${padded(minutes % 60)}` : "";
  return { $date: `${padded(year, 4)}-${padded(MONTHS.indexOf(month) + 1)}-${padded(day)}${time}` };
}
