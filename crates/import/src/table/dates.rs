//! A column of dates or of numbers, as keys to sort by.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, NaiveDate, NaiveTime};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::wording::quoted;

use super::{Batch, cell};

const PLAIN_DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y", "%B %d %Y"];
/// With the day first, and with the month first.
const DOUBTFUL_DATES: [[&str; 3]; 2] =
    [["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"], ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"]];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Those of email, and of Twitter.
const WHOLE_TIMES: [&str; 2] = ["%a, %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y"];
/// Seconds since 1970 lie here from 1973 to 2286, and days, years and milliseconds do not.
pub const PLAUSIBLE_SECONDS: std::ops::Range<f64> = 1e8..1e10;

/// The time of day in what follows a date, and the text of its zone.
fn time_of_day(rest: &str) -> Option<(NaiveTime, &str)> {
    match rest.trim_start_matches([' ', 'T', ',']) {
        "" => Some((NaiveTime::MIN, "")),
        rest => TIMES.iter().find_map(|form| NaiveTime::parse_and_remainder(rest, form).ok()),
    }
}

/// The seconds since 1970 of a cell that has one of these forms, with or without a time.
fn seconds(text: &str, forms: &[&str]) -> Option<f64> {
    // A year of two digits could stand anywhere.
    let is_in_full = |date: &NaiveDate| chrono::Datelike::year(date) >= 1000;
    let mut dates = forms.iter().filter_map(|form| NaiveDate::parse_and_remainder(text, form).ok());
    let (date, rest) = dates.find(|(date, _)| is_in_full(date))?;
    let (time, zone) = time_of_day(rest)?;
    // Java writes the zone's name in brackets, after its offset.
    let east = match zone.split('[').next()?.trim() {
        "" | "UTC" | "GMT" => 0,
        zone => DateTime::parse_from_str(&format!("0 {zone}"), "%s %#z")
            .ok()?
            .offset()
            .local_minus_utc(),
    };
    Some(date.and_time(time).and_utc().timestamp_micros() as f64 / 1e6 - f64::from(east))
}

fn whole_time(text: &str) -> Option<f64> {
    let zoned = text.replace("GMT", "+0000");
    let time = WHOLE_TIMES.iter().find_map(|form| DateTime::parse_from_str(&zoned, form).ok());
    time.map(|time| time.timestamp() as f64)
}

/// `2024-03` stands for its first day.
fn start_of_month(text: &str) -> Option<f64> {
    let is_month = text.len() == 7 && (text.starts_with("19") || text.starts_with("20"));
    is_month.then(|| seconds(&format!("{text}-01"), &PLAIN_DATES[..1])).flatten()
}

/// A cell's time with the day first, and with the month first.
fn readings(text: &str) -> [Option<f64>; 2] {
    match seconds(text, &PLAIN_DATES).or_else(|| start_of_month(text)).or_else(|| whole_time(text))
    {
        Some(plain) => [Some(plain); 2],
        None => DOUBTFUL_DATES.map(|forms| seconds(text, &forms)),
    }
}

fn is_month(text: &str) -> bool {
    let date = NaiveDate::parse_from_str(&format!("1.{text}"), "%d.%m.%Y");
    date.is_ok_and(|date| (1900..2100).contains(&chrono::Datelike::year(&date)))
}

/// The seconds since 1970 of a date that can be read in only one way.
pub fn plain_date(text: &str) -> Option<f64> {
    let [day_first, month_first] = readings(text);
    day_first.xor(month_first).or(day_first.filter(|_| day_first == month_first))
}

/// It need not be one that can be read: its year may have two digits, or its zone a name such as `CET`.
pub fn is_date(cell: &[u8]) -> bool {
    const LONGEST_ZONE: usize = 32;
    let Ok(text) = str::from_utf8(cell) else { return false };
    let has_form = |form: &&str| {
        let Ok((_, rest)) = NaiveDate::parse_and_remainder(text, form) else { return false };
        // A version such as `1.10.12` is shorter.
        let shortest = if form.contains('.') { "01.10.12" } else { "1/1/12" };
        text.len() - rest.len() >= shortest.len()
            && time_of_day(rest)
                .is_some_and(|(_, zone)| zone.len() <= LONGEST_ZONE && !zone.trim().contains(' '))
    };
    readings(text) != [None; 2]
        || PLAIN_DATES.iter().chain(DOUBTFUL_DATES.as_flattened()).any(has_form)
}

pub struct SortKeys {
    /// Under each of the [`readings`] that has fitted every cell so far. NaN is a gap.
    keys: [Option<Buffer<f64>>; 2],
    /// The first cell that the two read differently.
    doubtful: Option<String>,
    are_dates: Option<bool>,
    /// Whether every number so far could be a month and a year, as `03.2024` could.
    may_be_months: bool,
    decimal_comma: Option<bool>,
}

impl SortKeys {
    pub fn new(spill: &Spill, decimal_comma: Option<bool>) -> Self {
        SortKeys {
            keys: [Some(spill.empty()), Some(spill.empty())],
            doubtful: None,
            are_dates: None,
            may_be_months: true,
            decimal_comma,
        }
    }

    pub fn push(&mut self, batch: &Batch, row: usize, column: usize) -> Result<()> {
        if batch.typed(row, column).is_some() {
            self.may_be_months = false;
            let key = batch.quantity(row, column, None)?;
            return self.keys.iter_mut().flatten().try_for_each(|keys| keys.push(key));
        }
        let text = batch.cell(row, column);
        // MySQL writes this for no date.
        let text = if text.starts_with(b"0000-00-00") { &[] } else { text };
        let number = cell::quantity(text, self.decimal_comma).ok();
        let found = match number {
            Some(_) => [number; 2],
            None => readings(cell::text(text)?),
        };
        let is_like_others = cell::is_missing(text)
            || *self.are_dates.get_or_insert(number.is_none()) == number.is_none();
        self.may_be_months &= cell::is_missing(text) || is_month(cell::text(text)?);
        for (keys, key) in self.keys.iter_mut().zip(found) {
            match (keys.as_mut(), key) {
                (Some(keys), Some(key)) => keys.push(key)?,
                _ => *keys = None,
            }
        }
        if self.doubtful.is_none() && number.is_none() && found[0] != found[1] {
            self.doubtful = Some(quoted(text));
        }
        ensure!(
            is_like_others && self.keys.iter().any(Option::is_some),
            "{} is no date or number like those above it; write dates as 2024-03-31",
            quoted(text)
        );
        Ok(())
    }

    pub fn finish(self) -> Result<Buffer<f64>> {
        ensure!(
            !self.may_be_months || self.are_dates.is_none(),
            "its values may be numbers or months; write dates as 2024-03-31"
        );
        let [day_first, month_first] = self.keys;
        if let Some(date) = self.doubtful.filter(|_| day_first.is_some() && month_first.is_some()) {
            anyhow::bail!(
                "{date} may have the day first or the month, and no other date shows which; write dates as 2024-03-31"
            );
        }
        day_first.or(month_first).context("no reading fits")
    }
}
