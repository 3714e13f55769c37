//! Rows as a Markdown table.

use super::{Row, Spread, Target, number};

/// The whole table.
pub fn markdown(rows: &[Row]) -> String {
    let names = ["Path", "Figure", "logweir", "Peer", "Peer's", "Ratio", "Target", "Met"];
    head(&names) + &rows.iter().map(|row| line(&cells(row))).collect::<String>()
}

/// The first two lines of any table.
pub fn head(names: &[&str]) -> String {
    format!("| {} |\n{}|\n", names.join(" | "), "|---".repeat(names.len()))
}

/// A line of a table's body.
pub fn line(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

fn cells(row: &Row) -> [String; 8] {
    let (peer, theirs) = row.peer.clone().unwrap_or_default();
    let relation = if row.more_is_better { '≥' } else { '≤' };
    let target = row.target.map(|target| match target {
        Target::Value(bound) => format!("{relation} {}", number(bound)),
        Target::Ratio(bound) => format!("{relation} {}×", number(bound)),
    });
    let verdict = match row.is_met() {
        Some(true) => "yes",
        Some(false) => "**no**",
        None if target.is_some() => "unknown",
        None => "",
    };
    [
        row.path.clone(),
        row.unit.into(),
        row.ours.map(spread).unwrap_or_default(),
        peer,
        theirs.map(spread).unwrap_or_default(),
        row.ratio().map(|ratio| number(ratio) + "×").unwrap_or_default(),
        target.unwrap_or_default(),
        verdict.into(),
    ]
}

/// The median, and half of the range as a share of it.
fn spread(Spread { median, least, most }: Spread) -> String {
    let percent = 50.0 * (most - least) / median;
    if percent.is_finite() && percent >= 1.0 {
        format!("{} ±{percent:.0}%", number(median))
    } else {
        number(median)
    }
}
