// A model stores a date as five columns. A person knows it as one.

const PARTS = ["weekday", "day of month", "month", "year", "hour"];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/** Return the row with each date as one `{$date}` cell, in the place of the date's first part. */
export function withDates(row) {
  const partsOf = (name) => PARTS.map((part) => `${name} (${part})`);
  const dated = Object.keys(row)
    .map((column) => column.match(/^(.*) \(weekday\)$/s)?.[1])
    .filter((name) => name !== undefined && partsOf(name).every((part) => part in row));
  const dateOfPart = new Map(dated.flatMap((name) => partsOf(name).map((part) => [part, name])));
  const cells = Object.entries(row).map(([column, cell]) => {
    const name = dateOfPart.get(column) ?? column;
    return [name, dated.includes(name) ? date(partsOf(name).map((part) => row[part])) : cell];
  });
  return Object.fromEntries(cells);
}

function date([, day, month, year, hour]) {
  if (year == null || !MONTHS.includes(month)) return null;
  const padded = (number, length = 2) => String(number).padStart(length, "0");
  const minutes = Math.round(60 * hour);
  const time = minutes ? `T${padded(Math.floor(minutes / 60))}:${padded(minutes % 60)}` : "";
  const monthNumber = MONTHS.indexOf(month) + 1;
  return { $date: `${padded(year, 4)}-${padded(monthNumber)}-${padded(day)}${time}` };
}
