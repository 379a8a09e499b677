//! How tables and numbers are written.

use crate::results::Ratio;
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Style};
use thousands::Separable;

/// A label and its cells. `None` was not measured.
pub type Row = (String, Vec<Option<String>>);

/// Leaves out the rows without a figure, and the whole section if that is all of them.
pub fn section(title: &str, header: &[&str], rows: impl IntoIterator<Item = Row>) -> String {
    let mut table = Builder::from_iter([header.iter().copied()]);
    for (label, cells) in rows.into_iter().filter(|(_, cells)| cells.iter().any(Option::is_some)) {
        table.push_record(
            [label].into_iter().chain(cells.into_iter().map(Option::unwrap_or_default)),
        );
    }
    if table.count_records() == 1 {
        return String::new();
    }
    let mut table = table.build();
    table.with(Style::markdown()).modify(Columns::new(1..), Alignment::right());
    format!("### {title}\n\n{table}\n\n")
}

pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}").separate_with_commas()
}

pub fn times(value: f64) -> String {
    format!("{}x", number(value))
}

pub fn with_spread(Ratio { middle, low, high }: Ratio) -> String {
    format!("{} ({}–{})", times(middle), number(low), number(high))
}
