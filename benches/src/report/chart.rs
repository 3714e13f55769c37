//! A bar for each target that is a ratio to a peer, as SVG.
//!
//! It has no background, and its colours show on white and on black, since a page's theme need
//! not be the one that the browser reports to an image.

use super::{Row, Target, number};

const INK: &str = "#76808b";
const MET: &str = "#2f8fd8";
const MISSED: &str = "#d9772b";

const WIDTH: f64 = 860.0;
const LABELS_WIDTH: f64 = 490.0;
const BARS_WIDTH: f64 = 310.0;
const LINE: f64 = 22.0;

/// How many times better than the peer logweir is, and should be.
struct Bar {
    label: String,
    lead: f64,
    wanted: f64,
}

impl Bar {
    fn of(row: &Row) -> Option<Self> {
        let Target::Ratio(bound) = row.target? else { return None };
        let lead = |ratio: f64| if row.more_is_better { ratio } else { ratio.recip() };
        let peer = row.peer.as_ref()?.0.split(',').next()?;
        let label = format!("{}: {}, against {peer}", row.path, row.unit).replace('`', "");
        Some(Self { label, lead: lead(row.ratio()?), wanted: lead(bound) })
    }
}

/// Draws the rows on a logarithmic scale, on which the peer is at 1.
pub fn svg(rows: &[Row]) -> String {
    let bars: Vec<_> = rows.iter().filter_map(Bar::of).collect();
    let powers = || bars.iter().flat_map(|bar| [bar.lead.log2(), bar.wanted.log2()]);
    let (low, high) = (powers().fold(-1.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let x = |lead: f64| (LABELS_WIDTH + BARS_WIDTH * (lead.log2() - low) / (high - low)).round();
    let bottom = LINE * (bars.len() + 1) as f64 + 8.0;

    let title = "Times better than the peer. The tick is the target.";
    let mut parts = vec![text(WIDTH / 2.0, 15.0, "middle", title)];
    for power in low as i32..=high as i32 {
        let (lead, opacity) = (2f64.powi(power), if power == 0 { 1.0 } else { 0.25 });
        let x = x(lead);
        parts.push(format!(r#"<path d="M{x} 26V{bottom}" stroke="{INK}" opacity="{opacity}"/>"#));
        parts.push(text(x, bottom + 14.0, "middle", &number(lead)));
    }
    for (index, Bar { label, lead, wanted }) in bars.iter().enumerate() {
        let y = LINE * (index + 1) as f64 + 19.0;
        let (start, end, tick) = (x(1.0), x(*lead), x(*wanted));
        let colour = if lead >= wanted { MET } else { MISSED };
        parts.extend([
            text(LABELS_WIDTH - 10.0, y + 4.0, "end", label),
            format!(r#"<path d="M{start} {y}H{end}" stroke="{colour}" stroke-width="12"/>"#),
            format!(r#"<path d="M{tick} {}v20" stroke="{INK}" stroke-width="3"/>"#, y - 10.0),
            text(start.max(end).max(tick) + 6.0, y + 4.0, "start", &(number(*lead) + "×")),
        ]);
    }
    let (height, parts) = (bottom + LINE, parts.join("\n"));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" viewBox=\"0 0 {WIDTH} {height}\" \
         font-family=\"sans-serif\" font-size=\"13\" fill=\"{INK}\">\n{parts}\n</svg>\n"
    )
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}
